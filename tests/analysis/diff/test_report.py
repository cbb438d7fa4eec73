"""The HTML report holds all that it shows, and takes no markup from a file."""

import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch

from explorer.analysis.diff.report.template import fill
from explorer.core.resources import resource
from explorer.gui.widgets import tokens
from tests.analysis.diff.comparing import compare

KEY = '<script>alert(1)</script>.<img src="x">.weight'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


@pytest.fixture
def page(ckpt):
    compare({KEY: torch.randn(8, 8), "note": "<b>"}, {KEY: torch.randn(8, 8), "note": "</table><i>"})
    ckpt("diff", "a.pt", "b.pt", "--html", "report.html", status=1)
    return Page("report.html")


def test_keys_and_values_stay_text(page):
    assert KEY in page.texts
    assert not {"script", "i", "link"} & {tag for tag, _ in page.tags}


def test_the_pictures_are_inside_the_page(page):
    sources = [attributes["src"][:15] for tag, attributes in page.tags if tag == "img"]
    assert sources == ["data:image/png;"] * 6


def test_the_map_reads_out_each_layer(page):
    assert any(text.startswith(KEY.removesuffix(".weight") + " · ") for text in page.texts)


def test_the_report_has_the_windows_colours():
    light, dark = re.findall(r":root \{(.*?)\}", resource("report.css").read_text())
    for rule, colours in ((light, tokens.LIGHT), (dark, tokens.DARK)):
        assert dict(re.findall(r"--(\w+): (#\w+)", rule)).items() <= colours._asdict().items()


def test_a_report_is_not_overwritten_unasked(page, ckpt):
    assert "exists already" in ckpt("diff", "a.pt", "b.pt", "--html", "report.html", status=2).err


def test_a_long_table_says_how_many_rows_it_leaves_out(monkeypatch):
    monkeypatch.setattr("explorer.analysis.diff.report.page._MAX_ROWS", 2)
    weights = {f"w{number}": torch.ones(2) for number in range(5)}
    compare(weights, weights, html="report.html")
    assert "and 3 more, which the JSON lists." in Page("report.html").texts


def test_a_fragment_escapes_text():
    assert fill("item", text='<i a="$b">\x1b') == "<li>&lt;i a=&quot;$b&quot;&gt;\\x1b"


def test_a_fragment_takes_other_fragments_as_markup():
    assert fill("list", items=fill("item", text="a & b")) == "<ul><li>a &amp; b</ul>"
