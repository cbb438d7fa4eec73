"""The table of matches, under counts that can be clicked and a filter."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QLineEdit

from explorer.core.messages import tr
from explorer.documents.rows import text_filter
from explorer.gui.fit.outline import FitNode, Outline, group_of
from explorer.gui.fit.tree import MatchTree
from explorer.gui.tasks import memory
from explorer.gui.widgets import controls, layouts
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import Count, CountChips
from explorer.output.planning.fit_rows import CERTAINTY_LABELS, STATUS_LABELS

_GROUPS: dict[str, str] = dict([*STATUS_LABELS.items(), *CERTAINTY_LABELS.items()])
_IN_THE_WAY = ("open", "missing", "misshapen")


class Matches(Card):
    # The current row is another, or there is none.
    moved = Signal()

    def __init__(self) -> None:
        super().__init__("")
        self._roots: list[FitNode] = []
        self.tree = MatchTree()
        self.chips = CountChips[str](tr("Show only these layers"))
        self.filter = QLineEdit(placeholderText=tr("Filter layers   Ctrl+F"), clearButtonEnabled=True)
        self.filter.setAccessibleName(tr("Filter layers"))
        self.filter.setFixedWidth(
            self.fontMetrics().horizontalAdvance(self.filter.placeholderText()) * 3 // 2
        )
        controls.action(self, "", self.filter.setFocus, QKeySequence.StandardKey.Find)
        self.body.addLayout(layouts.row((self.chips, 1), self.filter))
        self.body.addWidget(self.tree, 1)
        self.chips.chosen.connect(self._show_roots)
        self.filter.textChanged.connect(lambda query: self.tree.set_filter(text_filter(query)))
        self.tree.current_changed.connect(self.moved)
        self.tree.rows_changed.connect(self.moved)

    def clear(self) -> None:
        memory.release(self._roots)
        self._roots = []
        self.tree.clear()
        self.chips.show_counts([])
        self.moved.emit()

    def show_outline(self, outline: Outline) -> None:
        """It goes to the first question, unless the current row still has one."""
        current = self.tree.current()
        memory.release(self._roots, self.tree.roots, self.tree.rows)
        self._roots = outline.roots
        self.tree.measure(outline.roots)
        self.chips.show_counts(
            _count(group, number) for group in _GROUPS if (number := outline.counts[group])
        )
        self._show_roots()
        asked = [root.path for root in self.tree.roots if root.question]
        if asked and not (current and current.path.startswith(tuple(asked))):
            self.tree.reveal(asked[0])

    def _show_roots(self) -> None:
        group = self.chips.current
        self.tree.show_tree([root for root in self._roots if group in (None, group_of(root.row))])


def _count(group: str, number: int) -> Count:
    # TRANSLATORS: a number of layers, and a word such as "missing" or "inferred".
    words = tr("{count:,} {status}", count=number, status=_GROUPS[group])
    return Count(group, words, number, "warning" if group in _IN_THE_WAY else "")
