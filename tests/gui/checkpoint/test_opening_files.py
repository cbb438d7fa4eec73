"""A file opens in a tab, or the tab says why it does not."""

import argparse
from pathlib import Path

import pytest
import torch
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel

from explorer.core.resources import resource
from tests.gui.actions import select
from tests.support import (
    CORPUS,
    corpus,
    needs_corpus,
)

SAMPLE = resource("samples/epoch_2.pth")


def click_sample(user):
    samples = user.window.welcome.samples
    samples.itemClicked.emit(samples.item(0))


def test_a_sample_opens_from_the_welcome_page_and_enters_the_title_only_when_filled(user):
    window = user.window
    assert window.welcome.isVisible()
    click_sample(user)
    assert window.tab.ready or "epoch_2" not in window.windowTitle()
    user.wait(lambda: "epoch_2.pth" in window.windowTitle())
    assert "30.3 k parameters" in window.tab.header.facts.text()


def test_a_closed_file_opens_again_from_the_recent_ones(user):
    window = user.window
    user.open(SAMPLE)
    user.pick("File", "Close Tab")
    assert window.welcome.recent.item(0).text().startswith("epoch_2.pth")
    window.welcome.recent.itemActivated.emit(window.welcome.recent.item(0))
    user.wait(lambda: window.tab.ready)


def test_a_bad_file_shows_its_cause_in_its_tab(user):
    Path("empty.pth").touch()
    tab = user.window.tabs.open_checkpoint(Path("empty.pth"))
    user.wait(lambda: "is empty" in tab.banner.message.text())
    assert "empty.pth" not in user.window.windowTitle()
    assert not user.window.commands.export.isEnabled()


def test_a_file_rewritten_while_open_offers_a_reload_that_keeps_the_edits(user):
    torch.save({"w": torch.ones(3), "epoch": 1}, "in.pt")
    tab = user.open("in.pt")
    user.type_into(select(user, tab, "epoch").value.field, "7")
    torch.save({"w": torch.ones(500), "epoch": 2}, "in.pt")
    select(user, tab, "w")
    user.wait(lambda: "since it was opened" in tab.banner.message.text())
    user.press(tab.banner, "Reload")
    user.wait(lambda: tab.document.checkpoint["w"].shape == (500,))
    assert tab.document.checkpoint["epoch"] == 7


def test_text_from_a_file_stays_text(user):
    markup = "<img src=x><b>&amp;"
    torch.save({markup: torch.ones(2), "args": argparse.Namespace(note=markup)}, "<i>&x.pt")
    tab = user.open("<i>&x.pt")
    inspector = select(user, tab, markup)
    shown = [label for label in user.window.findChildren(QLabel) if "<" in label.text()]
    assert inspector.title in shown
    assert {label.textFormat() for label in shown} == {Qt.TextFormat.PlainText}
    tips = [inspector.title.toolTip(), tab.tensors.tree.model().index(0, 0).data(Qt.ItemDataRole.ToolTipRole)]
    assert all("&lt;img" in tip for tip in tips)
    assert user.window.tabs.tabText(0) == "<i>&&x.pt"


@needs_corpus
@pytest.mark.parametrize("entry", corpus("torch-zip", "torch-legacy", "paddle")[::3])
def test_real_files_can_be_walked_through(entry, user):
    tab = user.open(CORPUS / entry["file"])
    tree = tab.tensors.tree
    user.press(tab.tensors, "Expand all")
    user.wait(lambda: not tree.busy)
    for number in range(0, len(tree.rows), len(tree.rows) // 25 + 1):
        user.click_row(tree, number)
        tab.tensors.keys.row_actions().menu().close()
    for page in ("Optimizer", "Health"):
        user.pick("View", page)
        user.window.grab()
    user.wait(lambda: not tab.health_monitor.running)
    assert not tab.banner.isVisible()
    assert user.window.minimumSizeHint().width() <= 1272
