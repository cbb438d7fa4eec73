"""The tab of a run."""

import shutil
from pathlib import Path

import pytest

from explorer.analysis.history import run_history
from explorer.core.resources import resource
from tests.analysis.history.trained import JUMP, trained_run
from tests.analysis.runs import basicsr_run


def test_a_run_that_cannot_be_listed_is_not_called_whole(user):
    shutil.copytree(resource("samples"), "run")
    tab = user.window.tabs.open_run(Path("run").absolute())
    user.wait(lambda: "sound" in tab.headline.subtitle.text() and not tab.busy)
    shutil.rmtree("run")
    user.pick("File", "Reload")
    user.wait(lambda: "sound" not in tab.headline.subtitle.text())


@pytest.fixture
def tab(user):
    basicsr_run(100, 200, 300)
    tab = user.window.tabs.open_run(Path.cwd())
    user.wait(lambda: tab.ready and not tab.busy)
    return tab


def test_the_table_marks_the_checkpoint_to_resume_from(user, tab):
    remarks = [cell.strip() for cell in user.cells(tab.table, 5)]
    assert remarks == ["", "", "▶ auto-resume takes this   ✔ sound"]


def test_the_filter_goes_by_file_names(user, tab):
    user.type_into(user.window.commands.filter, "NET_G_200")
    assert user.cells(tab.table, 0) == ["200"]


@pytest.fixture
def diverged(user):
    trained_run(jump=JUMP, nan_at=8)
    tab = user.open("run")
    user.wait(lambda: tab.ready and not tab.busy)
    return tab


def test_the_checkpoint_to_resume_is_one_click_from_a_diverged_run(user, diverged):
    assert diverged.headline.title.text() == "Diverged at epoch 4, in backbone"
    user.press(diverged, "Open epoch 3 to resume")
    user.wait(
        lambda: [one.path.name for one in user.window.tabs.checkpoint_tabs() if one.ready] == ["epoch_3.pth"]
    )


def test_the_charts_have_every_group_and_the_table_has_a_nan_loss(user, diverged):
    assert [series.name for series in diverged.charts.rates.made.series] == ["group 0", "group 1"]
    assert user.cells(diverged.table, 4)[-1] == "NaN"


def test_an_average_starts_with_the_checkpoints_before_the_divergence(user, diverged):
    assert [path.stem for path in diverged.to_average()] == ["epoch_1", "epoch_2", "epoch_3"]


def test_a_large_run_is_diagnosed_on_request(user, monkeypatch):
    monkeypatch.setattr(run_history, "_CHEAP_BYTES", 0)
    trained_run(epochs=3)
    tab = user.open("run")
    user.wait(lambda: tab.ready and not tab.busy)
    assert tab.headline.title.text() == "3 checkpoints"
    user.press(tab, "Diagnose")
    user.wait(lambda: tab.headline.title.text().startswith("No divergence") and not tab.busy)
