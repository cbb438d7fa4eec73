"""The ready choices: a tick for each of the settings that people most often want."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QWidget

from explorer.core import text
from explorer.core.messages import tr
from explorer.documents.optimizer.choices import Choice, Choices
from explorer.edits.draft import Edit
from explorer.edits.rates import SetBackboneRate, SetLayerDecay, SetMultiplier, layer_decay
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.fields import Field
from explorer.gui.widgets.table_model import RIGHT
from explorer.gui.widgets.tokens import SMALL, WIDE
from explorer.training.optimizers.base import Optimizer
from explorer.training.values.parsing import rate

_WIDTH_IN_DIGITS = 8


class ChoiceRow(QWidget):
    """The tick shows what the optimizer has, so a click only asks for the edit."""

    # With the multiplier.
    wanted = Signal(str)
    refused = Signal(str)

    def __init__(self, title: str, usual: str, check: Callable[[str], object] | None = None) -> None:
        """Without `check`, the multiplier is always the `usual` one."""
        super().__init__()
        self.choice = Choice("")
        self.tick = QCheckBox(title)
        self.field = controls.configured(Field(check or float), accessibleName=title, alignment=RIGHT)
        self.field.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * _WIDTH_IN_DIGITS)
        self.field.show_text(usual)
        self.detail = labels.ElidedLabel(tone="muted", scale=SMALL)
        self.detail.setContentsMargins(WIDE, 0, 0, 0)
        layouts.row((layouts.column(self.tick, self.detail, spacing=0), 1), self.field, on=self)
        self.field.setVisible(check is not None)
        self.tick.clicked.connect(self._ticked)
        self.field.entered.connect(self.wanted)
        self.field.refused.connect(self.refused)

    def show_choice(self, choice: Choice) -> None:
        self.choice = choice
        self.tick.setChecked(choice.value is not None)
        self.detail.setText(labels.one_line(choice.detail))
        self.tick.setAccessibleDescription(self.detail.text())
        for control in (self.tick, self.field):
            control.setEnabled(choice.selector is not None)
        if choice.value is not None and not self.field.pending:
            self.field.show_text(text.number(choice.value))

    def _ticked(self, on: bool) -> None:
        self.tick.setChecked(not on)
        if not on:
            self.wanted.emit("1")
        elif self.field.pending:
            self.field.enter()
        else:
            self.wanted.emit(self.field.text())


class ChoicesCard(Card):
    # A list, to be made and undone together.
    edits_wanted = Signal(object)
    refused = Signal(str)

    def __init__(self) -> None:
        self.no_decay = ChoiceRow(tr("No decay on norms and biases"), "0")
        self.backbone = ChoiceRow(
            tr("Backbone at lr ×"), "0.1", lambda typed: rate(typed, tr("A multiplier"))
        )
        self.layer_decay = ChoiceRow(tr("Layer-wise decay"), "0.75", layer_decay)
        self._rows = (self.no_decay, self.backbone, self.layer_decay)
        super().__init__(tr("Ready choices"), *self._rows, None)
        self._path, self._saves_groups = "", True
        for row in self._rows:
            row.wanted.connect(self._make_edits)
            row.refused.connect(self.refused)
            row.show_choice(Choice(""))

    def show_choices(self, optimizer: Optimizer, choices: Choices) -> None:
        self._path, self._saves_groups = optimizer.path, optimizer.saves_groups
        for row, choice in zip(self._rows, choices, strict=True):
            row.show_choice(choice)

    def _make_edits(self, value: str) -> None:
        row = self.sender()
        assert isinstance(row, ChoiceRow)
        if self._saves_groups:
            self.edits_wanted.emit([self._edit(row, value)])
            return
        # Such a file holds none of them. The answer is code, which must have all that are ticked.
        row.tick.setChecked(value != "1")
        if value != "1":
            row.field.show_text(value)
        if edits := [self._edit(one, one.field.text()) for one in self._rows if one.tick.isChecked()]:
            self.edits_wanted.emit(edits)

    def _edit(self, row: ChoiceRow, value: str) -> Edit:
        assert row.choice.selector is not None
        if row is self.no_decay:
            return SetMultiplier("decay", row.choice.selector, value, self._path)
        if row is self.backbone:
            return SetBackboneRate(row.choice.selector, value, self._path)
        return SetLayerDecay(value, self._path)
