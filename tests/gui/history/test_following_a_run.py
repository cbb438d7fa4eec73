"""The History tab follows a run's folder, and says what it has read."""

from pathlib import Path

import pytest
import torch
from PySide6.QtCore import Qt

from explorer.gui.tasks import watcher
from tests.analysis.runs import basicsr_run
from tests.formats.folders.deepspeed.saves import small_run
from tests.gui.actions import compared


@pytest.fixture
def tab(user, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_MILLISECONDS", 30)
    basicsr_run(500, 9000)
    tab = user.open(".")
    user.wait(lambda: "9000.state, which is sound" in tab.headline.subtitle.text() and not tab.busy)
    return tab


def test_a_run_folder_follows_training(user, tab):
    Path("training_states/10000.state").write_bytes(b"PK\x03\x04")
    user.wait(
        lambda: "The latest that is sound is 9000.state" in tab.headline.subtitle.text() and not tab.busy
    )
    assert user.cells(tab.table, 0) == ["500", "9,000", "10,000"]
    assert tab.charts.metrics.made.series[0].values == [5, 90]


def test_two_clicks_choose_what_to_compare(user, tab):
    for number in (0, 1):
        user.click_row(tab.table, number, held=Qt.KeyboardModifier.ControlModifier)
    user.press(tab, "Compare")
    assert compared(user).header.headline.title.text() == "Only head changed"


def test_a_history_gives_no_tick_to_what_it_read_in_part(user):
    Path("run").mkdir()
    for step in (1, 2):
        saved = {"model": {"fc.weight": torch.ones(2, 2)}, "seen": {torch.ones(2): 1}, "step": step}
        torch.save(saved, f"run/step_{step}.pth")
    tab = user.window.tabs.open_run(Path("run").absolute())
    user.wait(lambda: "Not read: " in tab.headline.subtitle.text() and not tab.busy)
    assert user.cells(tab.table, 3)[-1].endswith("○ partly read")


def test_a_run_of_deepspeed_follows_its_latest_and_opens_its_tags(user, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_MILLISECONDS", 30)
    for steps in (1, 2):
        small_run(ranks=1, steps=steps)
    tab = user.open("run")
    user.wait(lambda: "global_step2, which is sound" in tab.headline.subtitle.text())
    assert tab.rule.text().startswith("DeepSpeed")
    Path("run/latest").write_text("global_step1")
    user.wait(
        lambda: "global_step1, which is not the latest" in tab.headline.subtitle.text() and not tab.busy
    )
    user.click_row(tab.table, 0)
    user.press(tab, "Open")
    user.wait(
        lambda: [one.path.name for one in user.window.tabs.checkpoint_tabs() if one.ready] == ["global_step1"]
    )
