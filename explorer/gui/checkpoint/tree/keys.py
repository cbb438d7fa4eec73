"""The card with a checkpoint's keys, and the ways to show them."""

from __future__ import annotations

from enum import StrEnum
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, Signal

from explorer.core.messages import sentences, tr, tr_count
from explorer.documents.entries import Entry
from explorer.documents.loading import CheckpointContents
from explorer.documents.outline import Losses
from explorer.documents.rows import text_filter, trail
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.checkpoint.tree.badges import badges_of
from explorer.gui.checkpoint.tree.columns import key_columns, size_columns, statistics_columns
from explorer.gui.widgets import labels
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import Chip, ChipRow
from explorer.gui.widgets.flow import Flow
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tokens import GAP, WIDE
from explorer.gui.widgets.tree_view import TreeView

if TYPE_CHECKING:
    from explorer.gui.checkpoint.tree.menu import RowActions

_DIGITS_WITH_STATISTICS = 90


class View(StrEnum):
    FOLDED = "folded"
    TREE = "tree"
    FLAT = "flat"


# TRANSLATORS: ways to show the keys. The first shows a model's repeated blocks as one.
_VIEWS = {View.FOLDED: tr("Blocks folded"), View.TREE: tr("Tree"), View.FLAT: tr("Flat")}


class KeysCard(Card):
    edit_wanted = Signal(object)
    save_tensor_wanted = Signal(str)
    compare_wanted = Signal(str, str)

    def __init__(self, contents: CheckpointContents, statistics: StatisticsCache) -> None:
        self._contents = contents
        self._statistics = statistics
        self._is_filtered = False
        self.views: ChipRow[View] = ChipRow(tr("View of the keys"))
        self.statistics = Chip(tr("Statistics"), self._show_rows, checkable=True)
        self._expand = Chip(tr("Expand all"), self._expand_or_collapse)
        self._is_expanded = False
        self._status = labels.Label(tone="muted", wrap=True)
        self.tree: TreeView[Entry] = TreeView(tr("Keys"), self._columns())
        tools = Flow(self.views, Flow(self.statistics, self._expand), spacing=WIDE)
        super().__init__("", (self.tree, 1), self._status, tools, margin=GAP)
        self.setFocusProxy(self.tree)

        self.tree.detail = lambda entry: entry.detail
        self.tree.badges = lambda entry: badges_of(entry, self._contents.outline, statistics)
        self.tree.is_struck = lambda entry: entry.dropped
        self.views.chosen.connect(self._show_rows)
        statistics.changed.connect(self.tree.viewport().update)
        self.tree.rows_changed.connect(self._rows_moved)
        self.tree.verticalScrollBar().valueChanged.connect(self._rows_moved)
        self.tree.customContextMenuRequested.connect(self._open_menu)
        self._offer_views()
        self.tree.show_tree(self._roots(), contents.outline.opened)

    def show_contents(self, contents: CheckpointContents) -> None:
        self._contents = contents
        self._offer_views()
        self._show_rows()

    def set_filter(self, query: str) -> None:
        self._is_filtered = bool(query.strip())
        self.tree.roots = self._roots()
        self.tree.set_filter(text_filter(query, self._contents.checkpoint))

    def reveal(self, path: str) -> None:
        if self.views.current == View.FOLDED and not self._is_filtered and self._is_folded_away(path):
            self.views.choose(View.TREE)
            self.tree.roots = self._roots()
        self.tree.reveal(path)

    def _is_folded_away(self, path: str) -> bool:
        """One block's own module is. Its tensors are still there, each under its role."""
        way = trail(self._contents.outline.roots, path)
        return bool(way) and way[-1].is_module and not trail(self._contents.outline.folded, path)

    def toggle_flat(self) -> None:
        self.views.choose(next(iter(self.views.chips)) if self.views.current == View.FLAT else View.FLAT)
        self._show_rows()

    def _offer_views(self) -> None:
        outline = self._contents.outline
        can_fold = outline.folded is not outline.roots
        self.views.show_choices(
            {view: title for view, title in _VIEWS.items() if can_fold or view != View.FOLDED}
        )

    def _roots(self) -> list[Entry]:
        """A filter finds single tensors, and so shows the blocks one by one."""
        outline = self._contents.outline
        if self.views.current == View.FLAT:
            return outline.listed
        return (
            outline.folded if self.views.current == View.FOLDED and not self._is_filtered else outline.roots
        )

    def _columns(self) -> list[Column]:
        keys = key_columns(self.views.current == View.FLAT)
        if self.statistics.isChecked():
            return keys + statistics_columns(self._statistics)
        return keys + size_columns(self._contents.outline.has_devices)

    def _show_rows(self) -> None:
        if self.statistics.isChecked():
            self._rows_moved()
            self._statistics.scan(self._contents.outline.flat)
        else:
            self._statistics.stop()
        self._expand.setEnabled(self.views.current != View.FLAT)
        self.tree.set_columns(self._columns())
        # So many columns would leave the names no room, so the card widens while they are shown.
        digits = _DIGITS_WITH_STATISTICS if self.statistics.isChecked() else 0
        self.tree.setMinimumWidth(digits * self.fontMetrics().horizontalAdvance("0"))
        self.tree.show_tree(self._roots())

    def _expand_or_collapse(self) -> None:
        self._is_expanded = not self._is_expanded
        self._expand.show_text(tr("Collapse all") if self._is_expanded else tr("Expand all"))
        self.tree.set_open(self.tree.roots, self._is_expanded, deep=True)

    def _rows_moved(self) -> None:
        self._statistics.prefer([self.tree.rows[number] for number in self.tree.visible_rows()])
        shown = tr_count("{count:,} row matches.", "{count:,} rows match.", len(self.tree.rows))
        status = sentences(shown if self._is_filtered else None, _dropped(self._contents.outline.losses))
        self._status.setText(status)
        self._status.setVisible(bool(status))

    def _open_menu(self, point: QPoint) -> None:
        if self.tree.chosen():
            self.row_actions().menu().popup(self.tree.viewport().mapToGlobal(point))

    def row_actions(self) -> RowActions:
        """For the selected rows, of which there must be one."""
        # The window's first paint must not wait for the menu's edits and dialogs to load.
        from explorer.gui.checkpoint.tree.menu import MenuHandlers, RowActions

        handlers = MenuHandlers(self.edit_wanted.emit, self.save_tensor_wanted.emit, self.compare_wanted.emit)
        return RowActions(self, self._contents.checkpoint, self.tree.chosen(), handlers)


def _dropped(losses: Losses) -> str:
    others = losses.tensors - losses.of_optimizers
    if others and losses.of_optimizers:
        return tr_count(
            "Saving leaves out {count:,} tensor, and {state:,} more of optimizer state.",
            "Saving leaves out {count:,} tensors, and {state:,} more of optimizer state.",
            others,
            state=losses.of_optimizers,
        )
    if not losses.tensors:
        return ""
    return tr_count(
        "Saving leaves out {count:,} tensor.", "Saving leaves out {count:,} tensors.", losses.tensors
    )
