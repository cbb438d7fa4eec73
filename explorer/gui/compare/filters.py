"""The controls that say what counts as a change, and which rows to show."""

from collections.abc import Callable

from explorer.analysis.diff.labels import SETTINGS
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.documents.rows import text_filter
from explorer.gui.compare.outline import DiffNode
from explorer.gui.widgets.fields import Field
from explorer.training.values.parsing import rate

RowTest = Callable[[DiffNode], bool]

_WIDTH_IN_DIGITS = 8


def row_test(query: str, counted: str | None, *checkpoints: Checkpoint) -> RowTest | None:
    """For the rows that match `query` and belong to the chosen count. None stands for all rows."""
    matches = text_filter(query, *checkpoints)
    if counted is None:
        return matches

    def fits(node: DiffNode) -> bool:
        belongs = node.pair.status == counted if node.pair else node.is_setting and counted == SETTINGS
        return belongs and (matches is None or matches(node))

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
