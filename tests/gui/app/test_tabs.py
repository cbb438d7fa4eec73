"""Opening, closing and quitting."""

import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from PySide6.QtWidgets import QApplication

from explorer.documents import loading, run_folders
from explorer.edits.settings import SetValue
from tests.gui.actions import drop, select
from tests.gui.inputs import EARLIER, SAMPLE, trainer_folder


@pytest.fixture
def slow_disk(monkeypatch):
    """It tells whether a folder is a run only once the event is set."""
    answer = threading.Event()
    is_run = run_folders.is_run
    monkeypatch.setattr(run_folders, "is_run", lambda folder: answer.wait(20) and is_run(folder))
    yield answer
    answer.set()


def names(user):
    return [tab.name for tab in user.window.tabs.all()]


def test_the_window_goes_on_while_a_slow_disk_tells_what_a_folder_is(user, slow_disk):
    user.window.tabs.open(Path(trainer_folder()))
    user.open(SAMPLE)
    assert names(user) == ["epoch_2.pth"]
    slow_disk.set()
    user.wait(lambda: names(user) == ["epoch_2.pth", "run"])


def test_the_cursor_is_busy_only_until_a_slow_disk_has_answered(user, slow_disk):
    user.window.tabs.open(Path(trainer_folder()))
    assert QApplication.overrideCursor() is not None
    slow_disk.set()
    user.wait(lambda: QApplication.overrideCursor() is None)


def test_what_is_dropped_together_keeps_its_order_on_a_slow_disk(user, slow_disk):
    drop(user, trainer_folder(), shutil.copy(SAMPLE, "sample.pth"))
    slow_disk.set()
    user.wait(lambda: len(names(user)) == 3)
    assert names(user)[:2] == ["run", "sample.pth"]


def test_a_run_that_is_dropped_with_a_file_is_not_compared(user):
    drop(user, SAMPLE.parent, SAMPLE)
    user.wait(lambda: names(user))
    assert names(user) == ["samples/", "epoch_2.pth"]


def test_a_file_that_is_open_already_comes_to_the_front(user):
    first = user.open(SAMPLE)
    user.open(EARLIER)
    assert user.open(SAMPLE) is first


def test_a_file_that_was_loaded_early_is_shown_at_once(user):
    early = loading.load_early([SAMPLE])
    early[SAMPLE].future.result()
    user.window.tabs.open(SAMPLE, early=early)
    assert user.window.tab.ready


def test_the_window_starts_without_the_code_that_edits_plots_or_exports():
    script = "import sys, explorer.gui.app.application, explorer.gui.checkpoint.tab; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    late = {"explorer.edits.draft", "explorer.output.write.engine", "numpy", "pyqtgraph"}
    assert late.intersection(loaded) == set()


def test_discarding_closes_a_tab_with_edits(user):
    user.open(SAMPLE).apply(SetValue("epoch", 7))
    user.answer("Discard")
    user.pick("File", "Close Tab")
    assert names(user) == []


def test_the_window_closes_once_the_loss_of_edits_is_accepted(user):
    user.open(SAMPLE).apply(SetValue("epoch", 7))
    user.answer("Quit")
    user.pick("File", "Quit")
    assert not user.window.isVisible()


def test_tabs_are_named_for_their_runs_and_several_dropped_files_can_be_averaged(user):
    paths = [Path(run, "model.pth") for run in ("base", "tuned", "wide")]
    for path in paths:
        path.parent.mkdir()
        shutil.copy(SAMPLE, path)
    drop(user, *paths)
    assert [user.window.tabs.tabText(number) for number in range(3)] == ["base", "tuned", "wide"]
    user.press(user.window.drop_offer, "Average them…")
    user.wait(QApplication.activeModalWidget)
    assert QApplication.activeModalWidget().windowTitle() == "Average checkpoints"
    QApplication.activeModalWidget().close()


def test_the_headline_follows_a_drop_from_the_edit_menu(user):
    tab = user.open(SAMPLE)
    assert "253 kB" in tab.header.facts.text()
    select(user, tab, "optimizer")
    user.pick("Edit", "Drop")
    assert "about 132 kB once saved" in tab.header.facts.text()
