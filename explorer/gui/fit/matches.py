"""The table of matches, under counts that can be clicked and a filter."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QLineEdit, QPushButton, QWidget

from explorer.core.messages import tr
from explorer.documents.rows import text_filter
from explorer.gui.fit.outline import FitNode, Outline, group_of
from explorer.gui.fit.tree import MatchTree
from explorer.gui.tasks import memory
from explorer.gui.widgets import controls, layouts
from explorer.output.planning.fit_rows import CERTAINTY_LABELS, STATUS_LABELS

_GROUPS: dict[str, str] = dict([*STATUS_LABELS.items(), *CERTAINTY_LABELS.items()])
_IN_THE_WAY = ("open", "missing", "misshapen")


class Matches(QWidget):
    # The current row is another, or there is none.
    moved = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._roots: list[FitNode] = []
        self.tree = MatchTree()
        self.chips = {group: self._chip(group) for group in _GROUPS}
        self.filter = QLineEdit(placeholderText=tr("Filter layers   Ctrl+F"), clearButtonEnabled=True)
        self.filter.setAccessibleName(tr("Filter layers"))
        self.filter.setFixedWidth(240)
        controls.action(self, "", self.filter.setFocus, QKeySequence.StandardKey.Find)
        above = layouts.row(*self.chips.values(), None, self.filter, spacing=6)
        layouts.column(above, (self.tree, 1), on=self)
        self.filter.textChanged.connect(lambda query: self.tree.set_filter(text_filter(query)))
        self.tree.current_changed.connect(self.moved)
        self.tree.rows_changed.connect(self.moved)

    def _chip(self, group: str) -> QPushButton:
        chip = controls.button("", partial(self._narrow, group))
        tone = "warning" if group in _IN_THE_WAY else ""
        tip = tr("Show only these layers.")
        return controls.configured(chip, checkable=True, chip=True, tone=tone, visible=False, toolTip=tip)

    def clear(self) -> None:
        memory.release(self._roots)
        self._roots = []
        self.tree.clear()
        for chip in self.chips.values():
            chip.hide()
        self.moved.emit()

    def show_outline(self, outline: Outline) -> None:
        """It goes to the first question, unless the current row still has one."""
        current = self.tree.current()
        memory.release(self._roots, self.tree.roots, self.tree.rows)
        self._roots = outline.roots
        self.tree.measure(outline.roots)
        for group, chip in self.chips.items():
            count = outline.counts[group]
            # TRANSLATORS: a number of layers, and a word such as "missing" or "inferred".
            chip.setText(tr("{count:,} {status}", count=count, status=_GROUPS[group]))
            chip.setVisible(count > 0)
            chip.setChecked(chip.isChecked() and count > 0)
        self._show_roots()
        asked = [root.path for root in self.tree.roots if root.question]
        if asked and not (current and current.path.startswith(tuple(asked))):
            self.tree.reveal(asked[0])

    def _narrow(self, group: str) -> None:
        for other, chip in self.chips.items():
            chip.setChecked(chip.isChecked() and other == group)
        self._show_roots()

    def _show_roots(self) -> None:
        groups = [group for group, chip in self.chips.items() if chip.isChecked()]
        self.tree.show_tree([root for root in self._roots if not groups or group_of(root.row) in groups])
