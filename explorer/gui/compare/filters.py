"""The controls that say what counts as a change, and which rows to show."""

from collections.abc import Callable

from PySide6.QtWidgets import QComboBox

from explorer.analysis.diff.comparison import STATUSES
from explorer.analysis.diff.labels import STATUS_LABELS
from explorer.core.messages import tr
from explorer.gui.compare.outline import DiffNode
from explorer.gui.widgets.fields import Field
from explorer.training.values.parsing import rate

RowTest = Callable[[DiffNode], bool]

_ANY, _DIFFERENT = "any", "different"
_WIDTH_IN_DIGITS = 8


class StatusFilter(QComboBox):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName(tr("Status to show"))
        self.addItem(tr("Show all"), _ANY)
        self.addItem(tr("Different"), _DIFFERENT)
        for status in STATUSES:
            self.addItem(STATUS_LABELS[status].capitalize(), status)

    def narrowed(self, wanted: RowTest | None) -> RowTest | None:
        """The rows that are `wanted` and have the chosen status. None stands for all rows."""
        chosen = self.currentData()
        if chosen == _ANY:
            return wanted

        def fits(node: DiffNode) -> bool:
            has_status = node.differs if chosen == _DIFFERENT else not node.children and node.status == chosen
            return has_status and (wanted is None or wanted(node))

        return fits


class ToleranceField(Field):
    def __init__(self, name: str) -> None:
        super().__init__(lambda typed: _tolerance(typed, name))
        self._name = name
        self.setAccessibleName(name)
        self.setPlaceholderText("0")
        self.setFixedWidth(self.fontMetrics().horizontalAdvance("0") * _WIDTH_IN_DIGITS)
        self.setToolTip(tr("An element counts as changed when |B − A| > atol + rtol × |A|."))

    @property
    def tolerance(self) -> float:
        """Only once its text has been entered."""
        return _tolerance(self.text(), self._name)


def _tolerance(typed: str, name: str) -> float:
    return rate(typed.strip() or 0, name)
