"""A table over a list of Python objects, with cells that can be edited and refused."""

from collections.abc import Sequence
from typing import Generic, TypeVar

from PySide6.QtCore import (
    QItemSelection,
    QItemSelectionModel,
    Qt,
    Signal,
)
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QTableView,
)

from explorer.gui.widgets import theme
from explorer.gui.widgets.bars import BarCell
from explorer.gui.widgets.cell_editor import CellEditor
from explorer.gui.widgets.controls import copy, own_viewport
from explorer.gui.widgets.fields import Field
from explorer.gui.widgets.labels import one_line
from explorer.gui.widgets.table_model import Column, RowsModel
from explorer.gui.widgets.tokens import MARGIN

T = TypeVar("T")
_CELL_PADDING = 12


class Table(QTableView, Generic[T]):
    # The cell's editor may still be open, so a receiver leaves the rows alone until a later turn.
    entered = Signal(object, int, str)
    selected = Signal()
    refused = Signal(str)

    def __init__(self, name: str, columns: Sequence[Column]) -> None:
        super().__init__()
        own_viewport(self)
        self.setAccessibleName(name)
        self.source = RowsModel(columns, self)
        self.setModel(self.source)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(theme.line_height(self.font()) + MARGIN)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setMinimumSectionSize(30)
        editor = CellEditor(self)
        editor.entered.connect(self.entered)
        editor.refused.connect(self.refused)
        self.setItemDelegate(editor)
        self._bars = BarCell(self)
        self.selectionModel().selectionChanged.connect(lambda: self.selected.emit())
        self._size_columns()

    @property
    def rows(self) -> Sequence[T]:
        return self.source.rows

    def show_rows(
        self, rows: Sequence[T], columns: Sequence[Column] | None = None, keep: bool = False
    ) -> None:
        """With `keep`, the selection and scroll position stay where they were."""
        focused = self.window().focusWidget()
        if isinstance(focused, Field) and self.isAncestorOf(focused):
            # A cell's editor goes with the rows, and would pass the focus on to another widget.
            self.setFocus()
        selection = self.selected_ranges() if keep else []
        scrolled = self.verticalScrollBar().value()
        row, column = self.currentIndex().row(), self.currentIndex().column()
        self.source.replace(rows, columns)
        if columns:
            self._size_columns()
        if keep and 0 <= row < len(rows):
            self.selectionModel().setCurrentIndex(
                self.source.index(row, column), QItemSelectionModel.SelectionFlag.NoUpdate
            )
        self.select_ranges(
            [(top, min(bottom, len(rows) - 1)) for top, bottom in selection if top < len(rows)]
        )
        self.verticalScrollBar().setValue(scrolled if keep else 0)

    def selected_ranges(self) -> list[tuple[int, int]]:
        """The first and the last row of each selected block."""
        selection = self.selectionModel().selection()
        blocks = map(selection.at, range(selection.count()))
        return [(block.top(), block.bottom()) for block in blocks]

    def select_ranges(self, ranges: list[tuple[int, int]]) -> None:
        selection = QItemSelection()
        for top, bottom in ranges:
            selection.select(
                self.source.index(top, 0), self.source.index(bottom, len(self.source.columns) - 1)
            )
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)

    def chosen(self) -> list[T]:
        numbers = {number for top, bottom in self.selected_ranges() for number in range(top, bottom + 1)}
        return [self.rows[number] for number in sorted(numbers)]

    def current(self) -> T | None:
        number = self.currentIndex().row()
        return self.rows[number] if 0 <= number < len(self.rows) else None

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.matches(QKeySequence.StandardKey.Copy):
            copy("\n".join(map(self._as_line, self.chosen())))
        else:
            super().keyPressEvent(event)

    def _as_line(self, item: T) -> str:
        return "\t".join(one_line(column.text(item)) for column in self.source.columns)

    def _size_columns(self) -> None:
        header = self.horizontalHeader()
        digit = self.fontMetrics().horizontalAdvance("0")
        for number, column in enumerate(self.source.columns):
            self.setItemDelegateForColumn(number, self._bars if column.bar else None)  # type: ignore[arg-type]
            if column.width:
                header.setSectionResizeMode(number, QHeaderView.ResizeMode.Interactive)
                header.resizeSection(number, column.width * digit + _CELL_PADDING)
            else:
                header.setSectionResizeMode(number, QHeaderView.ResizeMode.Stretch)
