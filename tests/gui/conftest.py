import gc
import math
from pathlib import Path

import pytest
from PySide6.QtCore import QSettings, Qt, QTimer
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QFileDialog, QLineEdit, QMessageBox

from explorer.gui.app.application import make_application
from explorer.gui.app.window import MainWindow
from explorer.gui.checkpoint.tab import CheckpointTab
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from tests.gui.leaks import Leaks

LEFT = Qt.MouseButton.LeftButton


class User:
    """Does what a person would, through the real widgets."""

    def __init__(self, window, qtbot, monkeypatch):
        self.window, self.qtbot, self._monkeypatch = window, qtbot, monkeypatch
        self._in_dialog = False

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=20_000)

    def settle(self):
        """Waits for edits to be applied and shown, unless that has to wait for a dialog to return."""
        if self._in_dialog:
            return
        QApplication.processEvents()
        self.wait(lambda: not any(tab.busy for tab in self.window.findChildren(CheckpointTab)))

    def open(self, path):
        self.choose_file(path)
        self.pick("File", "Open…")
        self.wait(lambda: self.window.tab.ready)
        return self.window.tab

    def choose_file(self, *paths):
        """Answers the next file dialogs."""
        names = [str(Path(path).absolute()) for path in paths]
        answers = {
            "getOpenFileNames": (names, ""),
            "getOpenFileName": (names[0], ""),
            "getSaveFileName": (names[0], ""),
        }
        for method, answer in {**answers, "getExistingDirectory": str(Path(names[-1]).parent)}.items():
            self._monkeypatch.setattr(QFileDialog, method, lambda *_, answer=answer, **__: answer)

    def pick(self, *titles, menu=None, settle=True):
        menu = menu or self.window.menuBar()
        for title in titles:
            (action,) = [one for one in menu.actions() if one.text().replace("&", "").startswith(title)]
            assert action.isEnabled()
            menu = action.menu()
        action.trigger()
        if settle:
            self.settle()

    def press(self, owner, title):
        def matching():
            buttons = owner.findChildren(QAbstractButton)
            return [one for one in buttons if one.text() == title and one.isVisibleTo(owner)]

        self.wait(matching)
        (button,) = matching()
        assert button.isEnabled()
        button.click()
        self.settle()

    def in_next_dialog(self, act, kind=QDialog):
        def look():
            if not isinstance(dialog := QApplication.activeModalWidget(), kind):
                QTimer.singleShot(10, self.window, look)
                return
            self._in_dialog = True
            try:
                act(dialog)
            except BaseException:
                dialog.close()
                raise
            finally:
                self._in_dialog = False

        QTimer.singleShot(0, self.window, look)

    def answer(self, title):
        """Returns a list that will hold the question."""
        asked = []

        def reply(box):
            asked.append(box.text())
            self.press(box, title)

        self.in_next_dialog(reply, QMessageBox)
        return asked

    def click_row(self, view, number, column=0):
        index = view.model().index(number, column)
        view.scrollTo(index)
        self.qtbot.mouseClick(view.viewport(), LEFT, pos=view.visualRect(index).center())

    def type_into(self, field, text, enter=True):
        field.setFocus()
        field.selectAll()
        self.qtbot.keyClicks(field, text)
        if enter:
            self.qtbot.keyClick(field, Qt.Key.Key_Return)
            self.settle()

    def edit_cell(self, view, number, column, text, select=True, enter=True):
        if select:
            self.click_row(view, number, column)
        view.edit(view.model().index(number, column))
        (field,) = [one for one in view.findChildren(QLineEdit) if one.isVisible()]
        self.type_into(field, text, enter)
        return field

    def finish_jobs(self):
        self.wait(
            lambda: (
                self.window.jobs.rows() and not any(one.progress for one in self.window.findChildren(Latest))
            )
        )
        self.wait(lambda: not any(row.cancel.isVisibleTo(row) for row in self.window.jobs.rows()))
        return [row.status.text() for row in self.window.jobs.rows()]

    @staticmethod
    def cells(view, column):
        return [view.model().index(number, column).data() for number in range(view.model().rowCount())]


@pytest.fixture(scope="session")
def qapp():
    return make_application()


@pytest.fixture(autouse=True)
def leaks(qapp, request, tmp_path):
    """Fails the test if a tab, a checkpoint, a task, a thread or a file outlives the closing of its tabs."""
    # As in the product: Qt objects are never collected on a worker thread.
    gc.disable()
    # With torch, Paddle and earlier tests out of its sight, the window collects as in a process of its own.
    gc.freeze()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gc, "freeze", lambda: None)
        patch.setattr(gc, "unfreeze", lambda: None)
        patch.setattr(memory, "_SMALL_HEAP", math.inf)
        watched = Leaks(tmp_path, request.node.funcargs)
        yield watched
        watched.require_none()


@pytest.fixture
def user(leaks, qtbot, monkeypatch, tmp_path_factory):
    QSettings.setPath(
        QSettings.Format.NativeFormat, QSettings.Scope.UserScope, str(tmp_path_factory.mktemp("settings"))
    )
    window = MainWindow()
    window.resize(1280, 720)
    window.show()
    window.activateWindow()
    yield User(window, qtbot, monkeypatch)
    # The window and its finished jobs stay meanwhile, so that what they hold on to is found.
    while window.tab:
        window.remove_tab(window.tab)
    window.jobs.queue.close()
    try:
        leaks.require_none()
    finally:
        memory.discard(window)
