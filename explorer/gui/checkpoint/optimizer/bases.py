"""The fields for the base lr and the base decay, which move every group at once."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from explorer.core import text
from explorer.core.messages import tr
from explorer.edits.decay import SetBaseDecay
from explorer.edits.draft import Edit
from explorer.edits.edited import Edited
from explorer.edits.rates import SetBaseRate
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.fields import Field
from explorer.gui.widgets.table_model import RIGHT
from explorer.training.groups.multipliers import Bases, peak_rate
from explorer.training.optimizers.base import Optimizer
from explorer.training.schedulers.base import with_nested
from explorer.training.schedulers.discovery import driving
from explorer.training.values.parsing import rate

_WIDTH_IN_DIGITS = 13


class BaseFields(QWidget):
    edit_wanted = Signal(object)
    refused = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self._optimizer_path = ""
        self.lr_now = self._field(
            tr("Base lr now"), tr("The base lr"), lambda typed, path: SetBaseRate(typed, "now", path)
        )
        self.peak_lr = self._field(
            tr("Peak lr"), tr("The peak lr"), lambda typed, path: SetBaseRate(typed, "peak", path)
        )
        self.decay = self._field(tr("Base decay"), tr("The base decay"), SetBaseDecay)
        self.peak_lr.setToolTip(tr("The rate that the script gave. Changing it scales the whole schedule."))
        self.peak_lr.setPlaceholderText(tr("not saved"))
        layouts.row(
            labels.Label(tr("Base lr now")),
            self.lr_now,
            labels.Label(tr("Peak lr")),
            self.peak_lr,
            labels.Label(tr("Base decay")),
            self.decay,
            on=self,
        )

    def _field(self, name: str, noun: str, make_edit: Callable[[str, str], Edit]) -> Field:
        """`noun` starts the sentence that refuses a value."""
        field = Field(lambda typed: rate(typed, noun))
        controls.configured(field, accessibleName=name, alignment=RIGHT)
        field.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * _WIDTH_IN_DIGITS)
        field.entered.connect(lambda typed: self.edit_wanted.emit(make_edit(typed, self._optimizer_path)))
        field.refused.connect(self.refused)
        return field

    def show_optimizer(self, edited: Edited, optimizer: Optimizer, bases: Bases) -> None:
        self._optimizer_path = optimizer.path
        schedulers = with_nested(driving(edited.checkpoint, optimizer))
        peak = peak_rate(edited.checkpoint, optimizer, bases.rates, schedulers)
        for field, value in ((self.lr_now, bases.lr), (self.peak_lr, peak), (self.decay, bases.decay)):
            field.show_text("" if value is None else text.number(value, 6))
        for field in (self.lr_now, self.decay):
            field.setPlaceholderText(tr("none") if optimizer.saves_groups else tr("not saved"))
        for field, multipliers in ((self.lr_now, bases.rates), (self.decay, bases.decays)):
            field.setToolTip(
                tr(
                    "Taken from {source}. Changing it moves every group, and keeps the multipliers.",
                    source=multipliers.source,
                )
            )
