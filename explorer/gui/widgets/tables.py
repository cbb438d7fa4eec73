"""A table over a list of Python objects, with cells that can be edited and refused."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from PySide6.QtCore import (
    QAbstractItemModel,
    QAbstractTableModel,
    QEvent,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QObject,
    QPersistentModelIndex,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QFocusEvent, QFont, QKeyEvent, QKeySequence
from PySide6.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
    QWidget,
)

from explorer.gui.tasks import memory
from explorer.gui.widgets import theme
from explorer.gui.widgets.bars import SHARE, BarCell
from explorer.gui.widgets.controls import copy, own_viewport
from explorer.gui.widgets.fields import Field, leaves
from explorer.gui.widgets.labels import one_line, tip
from explorer.gui.widgets.tokens import MARGIN

T = TypeVar("T")
Index = QModelIndex | QPersistentModelIndex
Role = Qt.ItemDataRole
ROOT = QModelIndex()
LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
_ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)
_TAB_KEYS = (Qt.Key.Key_Tab, Qt.Key.Key_Backtab)
_CELL_PADDING = 12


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


class _CellEditor(QStyledItemDelegate):
    """Only passes the text on: the rows change when their owner replaces them."""

    entered = Signal(object, int, str)
    refused = Signal(str)

    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        model = index.model()
        if isinstance(model, RowsModel) and model.columns[index.column()].prose:
            option.textElideMode = Qt.TextElideMode.ElideRight

    def createEditor(self, parent: QWidget, option: QStyleOptionViewItem, index: Index) -> QWidget:
        model = index.model()
        assert isinstance(model, RowsModel)
        item, number = model.rows[index.row()], index.column()
        column = model.columns[number]
        field = Field(lambda typed: column.check(item, typed) if column.check else None, parent)
        field.setAlignment(RIGHT if column.right else LEFT)
        field.entered.connect(lambda typed: self.entered.emit(item, number, typed))
        field.refused.connect(self.refused)
        return field

    def setEditorData(self, editor: QWidget, index: Index) -> None:
        assert isinstance(editor, Field)
        editor.show_text(index.data(Role.EditRole))

    def setModelData(self, editor: QWidget, model: QAbstractItemModel, index: Index) -> None:
        assert isinstance(editor, Field)
        editor.enter()

    def destroyEditor(self, editor: QWidget, index: Index) -> None:
        assert isinstance(editor, Field)
        editor.revert()
        memory.discard(editor)

    def eventFilter(self, editor: QObject, event: QEvent) -> bool:
        """Keeps the editor open while its text is refused, or the user is in a menu."""
        if not isinstance(editor, Field):
            return super().eventFilter(editor, event)
        if isinstance(event, QFocusEvent) and event.lostFocus() and (editor.problem or not leaves(event)):
            return False
        is_press = event.type() == QEvent.Type.KeyPress
        if is_press and isinstance(event, QKeyEvent) and self._take_key(editor, event.key()):
            return True
        return super().eventFilter(editor, event)

    def _take_key(self, editor: Field, key: int) -> bool:
        """True if Qt is not to see the key."""
        if key == Qt.Key.Key_Escape:
            editor.revert()
        elif key in _TAB_KEYS:
            return not editor.enter()
        elif key in _ENTER_KEYS:
            if editor.enter():
                # Qt would close it in a later turn, by when the new rows may have come.
                self.closeEditor.emit(editor, QStyledItemDelegate.EndEditHint.NoHint)
            return True
        return False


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
        editor = _CellEditor(self)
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
