"""The card with an overview's lists: what the model is, its metrics and its config."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSizePolicy

from explorer.core.messages import tr
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import ChipRow
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tables import Table
from explorer.gui.widgets.theme import line_height
from explorer.gui.widgets.tokens import GAP, TIGHT

if TYPE_CHECKING:
    from explorer.documents.overview.description import Detail

_ROWS_SHOWN = 4
_WIDEST_NAME = 22


def _columns(details: list[Detail]) -> list[Column]:
    letters = max((len(detail.name.encode()) for detail in details), default=0)
    return [
        Column(tr("Name"), lambda row: row.name, min(letters + 1, _WIDEST_NAME), mark=lambda row: "muted"),
        Column(tr("Value"), lambda row: row.value),
    ]


class DetailsCard(Card):
    path_wanted = Signal(str)

    def __init__(self) -> None:
        self._lists: dict[str, list[Detail]] = {}
        self.titles: ChipRow[str] = ChipRow(tr("Details"))
        self.table: Table[Detail] = Table(tr("Details"), _columns([]))
        super().__init__("", self.titles, (self.table, 1), margin=GAP)
        self.body.setSpacing(TIGHT)
        self.title.setContentsMargins(TIGHT, TIGHT, 0, 0)
        row = line_height(self.font()) + TIGHT
        self.table.horizontalHeader().hide()
        self.table.verticalHeader().setMinimumSectionSize(row)
        self.table.verticalHeader().setDefaultSectionSize(row)
        self.least_height = (_ROWS_SHOWN + 1) * row + 4 * GAP
        self.table.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.titles.chosen.connect(self._show_list)
        self.table.activated.connect(self._show_in_tree)

    def show_lists(self, lists: dict[str, list[Detail]]) -> None:
        self._lists = lists
        self.titles.show_choices({title: title for title in lists})
        self.titles.setVisible(len(lists) > 1)
        self.show_title(next(iter(lists)) if len(lists) == 1 else "")
        self._show_list()

    def _show_list(self) -> None:
        details = self._lists.get(self.titles.current or "", [])
        self.table.show_rows(details, _columns(details))

    def _show_in_tree(self) -> None:
        if (detail := self.table.current()) and detail.path:
            self.path_wanted.emit(detail.path)
