"""The columns of a table or a tree, and the model that shows a list of Python objects in them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QObject,
    QPersistentModelIndex,
    Qt,
)
from PySide6.QtGui import QColor, QFont

from explorer.gui.widgets import theme
from explorer.gui.widgets.bars import SHARE
from explorer.gui.widgets.labels import one_line, tip

Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
ROOT = QModelIndex()
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class Column(NamedTuple):
    title: str
    text: Callable[[Any], str]
    # In widths of a digit; 0 stretches.
    width: int = 0
    right: bool = False
    tooltip: Callable[[Any], str] | None = None
    # The name of a theme colour; such a cell is bold too.
    mark: Callable[[Any], str | None] | None = None
    # The text to start editing from, or None if this row's cell is fixed.
    typed: Callable[[Any], str | None] | None = None
    # Raises CheckpointError for what cannot be entered.
    check: Callable[[Any, str], object] | None = None
    # Sentences lose their end when cut short, and names their middle.
    prose: bool = False
    # For trees: how to sort.
    order: Callable[[Any], Any] | None = None
    # How full the bar beside the text is, from 0 to 1.
    bar: Callable[[Any], float] | None = None
    # For trees: a sort outlasts a change of columns if the column in its place has the same key.
    key: str = ""


class RowsModel(QAbstractTableModel):
    def __init__(self, columns: Sequence[Column], parent: QObject) -> None:
        super().__init__(parent)
        self.columns = list(columns)
        self.rows: Sequence[Any] = []

    def replace(self, rows: Sequence[Any], columns: Sequence[Column] | None = None) -> None:
        self.beginResetModel()
        self.rows = rows
        self.columns = list(columns or self.columns)
        self.endResetModel()

    def rowCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.rows)

    def columnCount(self, parent: Index = ROOT) -> int:
        return 0 if parent.isValid() else len(self.columns)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal or section >= len(self.columns):
            return None
        if role == Role.TextAlignmentRole:
            return RIGHT if self.columns[section].right else LEFT
        return self.columns[section].title if role == Role.DisplayRole else None

    def flags(self, index: Index) -> Qt.ItemFlag:
        if not index.isValid():
            return Qt.ItemFlag.NoItemFlags
        typed = self.columns[index.column()].typed
        editable = typed is not None and typed(self.rows[index.row()]) is not None
        flags = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
        return flags | Qt.ItemFlag.ItemIsEditable if editable else flags

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if not index.isValid():
            return None
        item, column = self.rows[index.row()], self.columns[index.column()]
        if role == Role.DisplayRole:
            return one_line(column.text(item))
        if role == Role.TextAlignmentRole:
            return RIGHT if column.right else LEFT
        if role == Role.ToolTipRole:
            return tip((column.tooltip or column.text)(item))
        if role == Role.EditRole and column.typed:
            return column.typed(item)
        if role == SHARE and column.bar:
            return column.bar(item)
        if role in (Role.ForegroundRole, Role.FontRole) and column.mark:
            return _marking(column.mark(item), role)
        return None


def _marking(mark: str | None, role: int) -> QColor | QFont | None:
    if not mark:
        return None
    if role == Role.ForegroundRole:
        return theme.named_colour(mark)
    font = QFont()
    font.setBold(mark != "muted")
    return font
