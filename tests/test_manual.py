"""The manual's examples run, its links lead somewhere, and it names every option."""

import re
import shlex
import shutil

import pytest

from explorer.cli.main import ckpt as commands
from explorer.cli.main import run
from explorer.core.resources import resource
from tests.support import PROJECT

PAGES = [*sorted(PROJECT.glob("README*.md")), *sorted((PROJECT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def sample_commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [
        shlex.split(line, comments=True)[1:] for line in lines if re.match(r"ckpt \w+ (epoch_|\. )", line)
    ]


@pytest.mark.parametrize("page", [*filter(sample_commands, PAGES)], ids=lambda page: page.name)
def test_the_commands_work_on_the_samples(page, capsys):
    shutil.copytree(resource("samples"), ".", dirs_exist_ok=True)
    for words in sample_commands(page):
        assert run(words) == (words[0] == "diff"), capsys.readouterr().err


def test_the_python_example_works_on_the_samples():
    shutil.copytree(resource("samples"), ".", dirs_exist_ok=True)
    (example,) = blocks(PROJECT / "docs" / "reference.md", "python")
    exec(example, names := {})
    assert names["weight"].shape == (10, 48)
    assert names["report"].written[0].exists()


@each_page
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if heading else []
        assert not heading or heading in [one.lower().replace(" ", "-") for one in headings]


def test_the_reference_names_every_option():
    options = {
        name
        for command in commands.commands.values()
        for parameter in command.params
        for name in (*parameter.opts, *parameter.secondary_opts)
        if name.startswith("--")
    }
    documented = set(re.findall(r"--[a-z][a-z\d-]+", (PROJECT / "docs" / "reference.md").read_text()))
    assert options == documented - {"--diff", "--new-window"}
