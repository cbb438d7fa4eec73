"""Undo and redo for a dialog whose whole state is its options."""

from dataclasses import replace

from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QWidget

from explorer.core.messages import sentences, tr
from explorer.gui.export.choices import Choices
from explorer.gui.widgets import controls, layouts
from explorer.gui.widgets.tokens import TIGHT
from explorer.output.options import ExportOptions


class History(QWidget):
    def __init__(self, choices: Choices) -> None:
        super().__init__()
        self._choices = choices
        self._earlier: list[ExportOptions] = []
        self._undone: list[ExportOptions] = []
        self._on_trial: ExportOptions | None = None
        self._refusal = ""
        self.undo = controls.button(tr("Undo"), lambda: self._step(self._earlier, self._undone))
        self.redo = controls.button(tr("Redo"), lambda: self._step(self._undone, self._earlier))
        self.undo.setShortcut(QKeySequence("Ctrl+Z"))
        self.redo.setShortcut(QKeySequence("Ctrl+Shift+Z"))
        layouts.row(self.undo, self.redo, on=self, spacing=TIGHT)
        self._enable()

    @property
    def has_corrections(self) -> bool:
        pairs = self._choices.options.pair
        return bool(pairs) and any(options.pair != pairs for options in self._earlier)

    def change(self, options: ExportOptions) -> None:
        current = self._choices.options
        if options != current:
            self._earlier.append(current)
            self._undone.clear()
            if replace(options, pair=current.pair, heads=current.heads) == current:
                self._on_trial = options
        self._show(options)

    def take_back(self, refusal: str) -> bool:
        """Undoes an answer that may have been mistyped, so that the matches stay in view. False if none."""
        is_at_fault = self._on_trial == self._choices.options
        self.end_trial()
        if is_at_fault:
            self._refusal = sentences(tr("That answer was not taken."), refusal)
            self._show(self._earlier.pop())
        return is_at_fault

    def end_trial(self) -> str:
        """Call it once the options are planned. It says why an answer was taken back, if one was."""
        refusal, self._refusal, self._on_trial = self._refusal, "", None
        return refusal

    def _step(self, taken_from: list[ExportOptions], left_in: list[ExportOptions]) -> None:
        left_in.append(self._choices.options)
        self._show(taken_from.pop())

    def _show(self, options: ExportOptions) -> None:
        self._enable()
        self._choices.take(options)

    def _enable(self) -> None:
        self.undo.setEnabled(bool(self._earlier))
        self.redo.setEnabled(bool(self._undone))
