"""What any desktop program is expected to do."""

import sys
from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QFileOpenEvent
from PySide6.QtWidgets import (
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QHeaderView,
    QLabel,
    QLineEdit,
    QPlainTextEdit,
    QWidget,
)

from explorer.core.resources import resource
from explorer.desktop import registration
from explorer.documents import loading
from explorer.documents.comparison import ComparisonInput
from explorer.gui.app import application

SAMPLE, EARLIER = (resource(f"samples/epoch_{epoch}.pth") for epoch in (2, 1))


def test_a_dragged_divider_is_where_the_next_tab_has_it(user):
    splitter = user.open(SAMPLE).tensors.splitter
    splitter.moveSplitter(420, 1)
    assert abs(user.open(EARLIER).tensors.splitter.sizes()[0] - splitter.sizes()[0]) <= 2
    assert splitter.sizes()[0] < 500


def test_every_field_and_table_has_an_accessible_name(user):
    tab = user.open(SAMPLE)
    tab.reveal("model/module.classifier.weight")
    user.wait(lambda: tab.tensors.inspector.numbers)
    tab.tensors.inspector.pictures.tabs.setCurrentIndex(2)
    user.wait(lambda: tab.tensors.inspector.pictures.values.made)
    assert tab.optimizer
    assert tab.health
    tab.export()
    user.window.tabs.compare(ComparisonInput(EARLIER), ComparisonInput(SAMPLE))
    user.window.tabs.open_run(SAMPLE.parent)
    labelled = {label.buddy() for label in user.window.findChildren(QLabel)}
    kinds = (QLineEdit, QComboBox, QAbstractItemView, QPlainTextEdit, QAbstractSpinBox)
    controls = [
        one
        for one in user.window.findChildren(QWidget)
        if isinstance(one, kinds)
        and not isinstance(one, QHeaderView)
        and not isinstance(one.parent(), kinds)
        and not isinstance(one.window().parent(), QComboBox)
    ]
    assert len(controls) > 30
    assert not [(one, one.parent()) for one in controls if not one.accessibleName() and one not in labelled]


def test_a_fault_in_a_worker_opens_one_dialog_with_details_to_copy(user, monkeypatch):
    monkeypatch.setattr(sys, "excepthook", application._show_crash)
    monkeypatch.setattr(loading, "summarize", lambda checkpoint: 1 / 0)
    tab = user.window.tabs.open_checkpoint(SAMPLE)
    user.wait(QApplication.activeModalWidget)
    dialog = QApplication.activeModalWidget()
    user.press(dialog, "Copy")
    user.press(dialog, "Close")
    assert "ZeroDivisionError" in QApplication.clipboard().text()
    monkeypatch.undo()
    user.press(tab.banner, "Try again")
    user.wait(lambda: tab.ready)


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
