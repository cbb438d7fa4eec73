"""The tree of matches. It shares its width out by what the columns hold, as names differ so in length."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractItemView, QHeaderView

from explorer.core.messages import tr
from explorer.gui.fit import columns
from explorer.gui.fit.outline import FitNode
from explorer.gui.widgets.tree_painter import INDENT
from explorer.gui.widgets.tree_view import TreeView

_MEASURED_ROWS = 100
_MEASURED_LETTERS = 120
_PADDING = 18
_BADGE_PADDING = 20
# In widths of a digit.
_LEAST_REASON, _MOST_FACT = 20, 19


class MatchTree(TreeView[FitNode]):
    # The user has gone to another row with the keyboard.
    key_moved = Signal()

    def __init__(self) -> None:
        super().__init__(tr("Matches"), columns.COLUMNS)
        self.badges, self.detail = columns.badges, columns.remark
        # Of each column but the reason, which takes the rest.
        self._wanted_widths: list[int] = []
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Interactive)
        self.horizontalHeader().setStretchLastSection(True)
        self.measure([])

    def measure(self, roots: list[FitNode]) -> None:
        metrics = self.fontMetrics()
        digit = metrics.horizontalAdvance("0")
        nodes = [node for root in roots[:_MEASURED_ROWS] for node in (root, *root.children[-1:])]
        self._wanted_widths = []
        for column in columns.COLUMNS[:-1]:
            texts = [column.title, *(column.text(node)[:_MEASURED_LETTERS] for node in nodes)]
            width = max(map(metrics.horizontalAdvance, texts)) + _PADDING
            self._wanted_widths.append(min(width, _MOST_FACT * digit) if column.width else width)
        self._wanted_widths[0] = max([self._wanted_widths[0], *map(self._name_width, nodes)])
        self._share_width()

    def _name_width(self, node: FitNode) -> int:
        """With its arrow or its indent, its badge and its remark."""
        beside = [words for words, _ in self.badges(node)] + [self.detail(node)]
        width = self.fontMetrics().horizontalAdvance
        name = width(columns.source_name(node)[:_MEASURED_LETTERS]) + INDENT * (2 if node.block else 1)
        return name + sum(width(words) + _BADGE_PADDING for words in beside if words) + _PADDING

    def keyPressEvent(self, event: QKeyEvent) -> None:
        before = self.current()
        super().keyPressEvent(event)
        if self.current() is not before:
            self.key_moved.emit()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._share_width()

    def _share_width(self) -> None:
        """Where room is short, the two columns of names give way."""
        wanted = list(zip(columns.COLUMNS, self._wanted_widths, strict=False))
        reason = _LEAST_REASON * self.fontMetrics().horizontalAdvance("0")
        room = self.viewport().width() - reason - sum(width for column, width in wanted if column.width)
        share = min(1, max(room, reason) / sum(width for column, width in wanted if not column.width))
        for number, (column, width) in enumerate(wanted):
            self.setColumnWidth(number, width if column.width else int(width * share))
        self.setColumnWidth(len(wanted), reason)
