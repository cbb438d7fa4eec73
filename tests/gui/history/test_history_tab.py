"""The tab of a run."""

import shutil
from pathlib import Path

import pytest

from explorer.core.resources import resource
from tests.analysis.runs import basicsr_run


def test_a_run_that_cannot_be_listed_is_not_called_whole(user):
    shutil.copytree(resource("samples"), "run")
    tab = user.window.tabs.open_run(Path("run").absolute())
    user.wait(lambda: "sound" in tab.verdict.text() and not tab.busy)
    shutil.rmtree("run")
    user.pick("File", "Reload")
    user.wait(lambda: "sound" not in tab.verdict.text())


@pytest.fixture
def tab(user):
    basicsr_run(100, 200, 300)
    tab = user.window.tabs.open_run(Path.cwd())
    user.wait(lambda: tab.ready and not tab.busy)
    return tab


def test_the_table_marks_the_checkpoint_to_resume_from(user, tab):
    remarks = [cell.strip() for cell in user.cells(tab.table, 5)]
    assert remarks == ["", "", "▶ auto-resume takes this   ✔ sound"]


def test_a_third_click_starts_a_new_pair(user, tab):
    for row in range(3):
        user.click_row(tab.table, row)
    assert [saved.step for saved in tab.table.chosen()] == [300]


def test_the_filter_goes_by_file_names(user, tab):
    user.type_into(user.window.commands.filter, "NET_G_200")
    assert user.cells(tab.table, 0) == ["200"]


def test_one_layer_can_be_chosen_for_the_drift(user, tab):
    box = tab.charts.which_layer
    box.setCurrentText("head")
    box.activated.emit(box.currentIndex())
    user.wait(lambda: not tab.busy)
    assert len(tab.charts.drift.made.series) == 1
