"""What any desktop program is expected to do."""

import sys
from pathlib import Path

import pytest
from PySide6.QtCore import QUrl
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import (
    QApplication,
    QDialog,
)

from explorer import __version__
from explorer.desktop import registration
from explorer.documents import loading
from explorer.gui.app import application
from tests.gui.inputs import SAMPLE


@pytest.fixture
def faulted_tab(user, monkeypatch):
    """Its first load has met a fault of ours, whose dialog is open."""
    with monkeypatch.context() as patch:
        patch.setattr(sys, "excepthook", application._show_crash)
        patch.setattr(loading, "summarize", lambda checkpoint: 1 / 0)
        application._show_once.cache_clear()
        tab = user.window.tabs.open_checkpoint(SAMPLE)
        user.wait(QApplication.activeModalWidget)
    return tab


def test_a_fault_in_a_worker_opens_a_dialog_with_details_to_copy(user, faulted_tab):
    dialog = QApplication.activeModalWidget()
    user.press(dialog, "Copy")
    user.press(dialog, "Close")
    assert "ZeroDivisionError" in QApplication.clipboard().text()


def test_a_load_that_met_a_fault_can_be_tried_again(user, faulted_tab):
    user.press(QApplication.activeModalWidget(), "Close")
    user.press(faulted_tab.banner, "Try again")
    user.wait(lambda: faulted_tab.ready)


def test_about_gives_the_version(user):
    user.pick("Help", "About")
    box = QApplication.activeModalWidget()
    assert __version__ in box.text()
    user.press(box, "OK")


def test_the_open_event_of_macos_opens_a_tab(user):
    event = QFileOpenEvent(QUrl.fromLocalFile(str(SAMPLE)))
    assert application.FinderOpens(user.window).eventFilter(QApplication.instance(), event)
    user.wait(lambda: user.window.windowTitle().startswith("epoch_2.pth"))


def test_the_menu_registers_the_file_types_and_undoes_that(user, monkeypatch):
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(Path(name).absolute()))
    for answer, registered in (("Register", True), ("Unregister", False)):
        user.answer(answer)
        user.pick("Tools", "Open Checkpoints on Double-click")
        user.wait(lambda: any(box.isVisible() for box in user.window.findChildren(QDialog)))
        assert registration.is_registered() == registered
        QApplication.activeModalWidget().close()
