import gc
from pathlib import Path

import pytest
from PySide6.QtCore import QSettings, Qt, QTimer
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog, QLineEdit, QMessageBox

from explorer.gui.application import make_application
from explorer.gui.window import MainWindow

LEFT = Qt.MouseButton.LeftButton


class User:
    """Does what a person would, through the real widgets."""

    def __init__(self, window, qtbot, monkeypatch):
        self.window, self.qtbot, self._monkeypatch = window, qtbot, monkeypatch

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=20_000)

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

    def pick(self, *titles, menu=None):
        menu = menu or self.window.menuBar()
        for title in titles:
            (action,) = [one for one in menu.actions() if one.text().replace("&", "").startswith(title)]
            assert action.isEnabled()
            menu = action.menu()
        action.trigger()

    def press(self, owner, title):
        def matching():
            buttons = owner.findChildren(QAbstractButton)
            return [one for one in buttons if one.text() == title and one.isVisibleTo(owner)]

        self.wait(matching)
        (button,) = matching()
        assert button.isEnabled()
        button.click()

    def in_next_dialog(self, act):
        def look():
            if (dialog := QApplication.activeModalWidget()) is None:
                QTimer.singleShot(10, self.window, look)
                return
            try:
                act(dialog)
            except BaseException:
                dialog.close()
                raise

        QTimer.singleShot(0, self.window, look)

    def answer(self, title):
        """Returns a list that will hold the question."""
        asked = []

        def reply(box):
            assert isinstance(box, QMessageBox)
            asked.append(box.text())
            self.press(box, title)

        self.in_next_dialog(reply)
        return asked

    def click_row(self, view, number, column=0):
        index = view.model().index(number, column)
        view.scrollTo(index)
        self.qtbot.mouseClick(view.viewport(), LEFT, pos=view.visualRect(index).center())

    def type_into(self, field, text):
        field.selectAll()
        self.qtbot.keyClicks(field, text)
        self.qtbot.keyClick(field, Qt.Key.Key_Return)
        # Committing the field and applying its text are each a queued event.
        for _ in range(3):
            QApplication.processEvents()

    def edit_cell(self, view, number, column, text, select=True):
        if select:
            self.click_row(view, number, column)
        view.edit(view.model().index(number, column))
        (field,) = [one for one in view.findChildren(QLineEdit) if one.isVisible()]
        self.type_into(field, text)
        return field

    def finish_jobs(self):
        self.wait(lambda: not any(row.cancel.isVisibleTo(row) for row in self.window.jobs.rows()))
        return [row.status.text() for row in self.window.jobs.rows()]

    @staticmethod
    def cells(view, column):
        return [view.model().index(number, column).data() for number in range(view.model().rowCount())]


@pytest.fixture(scope="session")
def qapp():
    return make_application()


@pytest.fixture
def user(qapp, qtbot, monkeypatch, tmp_path_factory):
    QSettings.setPath(
        QSettings.Format.NativeFormat, QSettings.Scope.UserScope, str(tmp_path_factory.mktemp("settings"))
    )
    # As in the product: Qt objects are never collected on a worker thread.
    gc.disable()
    window = MainWindow()
    window.resize(1280, 720)
    window.show()
    yield User(window, qtbot, monkeypatch)
    window.jobs.queue.close()
    window.deleteLater()
    qtbot.wait(20)
    gc.collect(0)
