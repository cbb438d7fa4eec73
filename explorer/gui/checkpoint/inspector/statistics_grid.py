"""The row of a tensor's statistics above its pictures."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QGridLayout, QWidget

from explorer.core import text
from explorer.core.messages import tr, tr_count
from explorer.gui.widgets import controls, labels, tokens

if TYPE_CHECKING:
    from explorer.analysis.measures.statistics import Statistics

# By the field of `Statistics`. The zeros are counted apart, as that takes a second pass.
_TITLES = {
    "min": tr("min"),
    "max": tr("max"),
    "mean": tr("mean"),
    "std": tr("std"),
    "zeros": tr("zeros"),
    "nan": "NaN",
    "inf": "Inf",
}
_OF_FINITE_VALUES = ("min", "max", "mean", "std")
_FAULTS = ("nan", "inf")
_NO_VALUE = "–"


class StatisticsGrid(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.labels = {field: labels.Label(bold=True) for field in _TITLES}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, tokens.TIGHT, 0, tokens.TIGHT)
        grid.setVerticalSpacing(0)
        grid.setHorizontalSpacing(tokens.MARGIN)
        for column, (field, title) in enumerate(_TITLES.items()):
            grid.addWidget(labels.Label(title, tone="muted", scale=tokens.SMALL), 0, column)
            grid.addWidget(self.labels[field], 1, column)

    def show_waiting(self) -> None:
        for label in self.labels.values():
            label.setText("…")

    def show_statistics(self, statistics: "Statistics | None") -> None:
        for field in _OF_FINITE_VALUES:
            self._show(field, getattr(statistics, field) if statistics and statistics.finite else None)
        for field in _FAULTS:
            count = getattr(statistics, field) if statistics else None
            self._show(field, count)
            controls.set_look(self.labels[field], "tone", "error" if count else "")

    def show_zeros(self, zeros: int | None, elements: int) -> None:
        label = self.labels["zeros"]
        if zeros is None or not elements:
            label.setText(_NO_VALUE)
        else:
            label.setText(f"{text.number(100 * zeros / elements, 3)}%")
        label.setToolTip("" if zeros is None else tr_count("{count:,} zero", "{count:,} zeros", zeros))

    def _show(self, field: str, value: float | None) -> None:
        label = self.labels[field]
        if value is None:
            label.setText(_NO_VALUE)
            label.setToolTip("")
        else:
            label.setText(f"{value:,}" if type(value) is int else text.number(value, 4))
            label.setToolTip(repr(value))
