"""Does what a person would, through the real widgets."""

from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QFileDialog, QLineEdit, QMessageBox

from explorer.gui.tasks.background import Latest

LEFT = Qt.MouseButton.LeftButton


class User:
    def __init__(self, window, qtbot, monkeypatch):
        self.window, self.qtbot, self._monkeypatch = window, qtbot, monkeypatch
        self._in_dialog = False
        # The kind of each dialog that is to come, and what to do in it.
        self._expected = []

    def wait(self, condition):
        self.qtbot.waitUntil(lambda: bool(condition()), timeout=20_000)

    def settle(self):
        """Waits for edits to be applied and shown, unless that has to wait for a dialog to close."""

        def is_settled():
            if any(tab.busy for tab in self.window.tabs.checkpoint_tabs()):
                return False
            return not self._in_dialog and self._expected_dialog() is None

        if not self._in_dialog:
            QApplication.processEvents()
            self.wait(is_settled)

    def open(self, path):
        self.choose_file(path)
        self.pick("File", "Open…")
        self.wait(
            lambda: (tab := self.window.tab) and tab.description == str(Path(path).absolute()) and tab.ready
        )
        return self.window.tab

    def choose_file(self, *paths):
        """Answers the next file dialogs. One that asks for a folder gets that of the last path."""
        names = [str(Path(path).absolute()) for path in paths]

        def selected(dialog):
            is_for_folder = dialog.fileMode() == QFileDialog.FileMode.Directory
            return [str(Path(names[-1]).parent)] if is_for_folder else names

        self._monkeypatch.setattr(QFileDialog, "selectedFiles", selected)
        self._monkeypatch.setattr(
            QFileDialog, "open", lambda dialog: dialog.done(QDialog.DialogCode.Accepted)
        )

    def pick(self, *titles, menu=None, settle=True):
        menu = menu or self.window.menuBar()
        for title in titles:
            (action,) = [one for one in menu.actions() if one.text().replace("&", "").startswith(title)]
            assert action.isEnabled()
            menu = action.menu()
        action.trigger()
        self._attend()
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
        self._expected.append((kind, act))
        QTimer.singleShot(0, self.window, self._look_out)

    def _look_out(self):
        self._attend()
        if self._expected:
            QTimer.singleShot(10, self.window, self._look_out)

    def _expected_dialog(self):
        dialog = QApplication.activeModalWidget()
        return dialog if self._expected and isinstance(dialog, self._expected[0][0]) else None

    def _attend(self):
        dialog = self._expected_dialog()
        if dialog is None or self._in_dialog:
            return
        _, act = self._expected.pop(0)
        self._in_dialog = True
        try:
            act(dialog)
        except BaseException:
            dialog.close()
            raise
        finally:
            self._in_dialog = False

    def answer(self, title):
        """Returns a list that will hold the question."""
        asked = []

        def reply(box):
            asked.append(box.text())
            self.press(box, title)

        self.in_next_dialog(reply, QMessageBox)
        return asked

    def click_row(self, view, number, column=0, held=Qt.KeyboardModifier.NoModifier):
        index = view.model().index(number, column)
        view.scrollTo(index)
        self.qtbot.mouseClick(view.viewport(), LEFT, held, pos=view.visualRect(index).center())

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
        self.wait(self.window.jobs.rows)
        self.wait(lambda: not any(work.progress for work in self.window.findChildren(Latest)))
        self.wait(lambda: not any(row.cancel.isVisibleTo(row) for row in self.window.jobs.rows()))
        return [row.status.text() for row in self.window.jobs.rows()]

    @staticmethod
    def cells(view, column):
        return [view.model().index(number, column).data() for number in range(view.model().rowCount())]
