"""Undo and redo for a dialog whose whole state is its options."""

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QWidget

from explorer.core.messages import tr
from explorer.gui.export.details import Details
from explorer.gui.widgets import controls, layouts
from explorer.output.options import ExportOptions


class History(QWidget):
    def __init__(self, details: Details) -> None:
        super().__init__()
        self._details = details
        self._earlier: list[ExportOptions] = []
        self._undone: list[ExportOptions] = []
        self.undo = controls.button(tr("Undo"), lambda: self._step(self._earlier, self._undone))
        self.redo = controls.button(tr("Redo"), lambda: self._step(self._undone, self._earlier))
        self.undo.setShortcut(QKeySequence("Ctrl+Z"))
        self.redo.setShortcut(QKeySequence("Ctrl+Shift+Z"))
        layouts.row(self.undo, self.redo, on=self, spacing=4)
        self._enable()

    def change(self, options: ExportOptions) -> None:
        current = self._details.last_valid()
        if options != current:
            self._earlier.append(current)
            self._undone.clear()
        self._show(options)

    def _step(self, taken_from: list[ExportOptions], left_in: list[ExportOptions]) -> None:
        left_in.append(self._details.last_valid())
        self._show(taken_from.pop())

    def _show(self, options: ExportOptions) -> None:
        self._enable()
        self._details.show_options(options)

    def _enable(self) -> None:
        self.undo.setEnabled(bool(self._earlier))
        self.redo.setEnabled(bool(self._undone))
