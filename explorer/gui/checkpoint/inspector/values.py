"""A tensor's exact values in a table that reads only what is in view."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QObject, Qt, QTimer, Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QHeaderView, QSpinBox, QTableView, QWidget

from explorer.analysis.measures.matrices import MatrixView, exact_text
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.shapes import Array
from explorer.gui.checkpoint.inspector.slicing import last_index
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, labels, layouts, tokens
from explorer.gui.widgets.table_model import RIGHT, ROOT, Index, Role

# A page's row and column among the pages.
Place = tuple[int, int]

# Values are read in square pages with so many rows.
_PAGE = 64
_KEPT_PAGES = 16
# Qt keeps a few bytes for every row, so a longer axis is shown so many rows at a time.
_MAX_ROWS = 1_000_000
_MAX_COPIED = 100_000


class _ValuesModel(QAbstractTableModel):
    failed = Signal(CheckpointError)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.matrix: MatrixView | None = None
        self.origin = (0, 0)
        self._pages: dict[Place, Array] = {}
        self._wanted: set[Place] = set()
        self._reading = Latest(self, self.failed.emit)
        # One read for all the cells of a paint.
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._fetch)

    def show_matrix(self, matrix: MatrixView, origin: tuple[int, int]) -> None:
        self.beginResetModel()
        self.matrix, self.origin = matrix, origin
        self._pages, self._wanted = {}, set()
        self._reading.cancel()
        self.endResetModel()

    def _length(self, axis: int, parent: Index) -> int:
        if self.matrix is None or parent.isValid():
            return 0
        return min(self.matrix.shape[axis] - self.origin[axis], _MAX_ROWS)

    def rowCount(self, parent: Index = ROOT) -> int:
        return self._length(0, parent)

    def columnCount(self, parent: Index = ROOT) -> int:
        return self._length(1, parent)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if role != Role.DisplayRole or self.matrix is None:
            return None
        axis = 1 if orientation == Qt.Orientation.Horizontal else 0
        return str(section + self.origin[axis])

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if role == Role.TextAlignmentRole:
            return RIGHT
        if role != Role.DisplayRole or not index.isValid():
            return None
        row, column = index.row() + self.origin[0], index.column() + self.origin[1]
        place = row // _PAGE, column // _PAGE
        if place not in self._pages:
            self._wanted.add(place)
            self._soon.start()
            return "…"
        return exact_text(self._pages[place][row % _PAGE, column % _PAGE])

    def _fetch(self) -> None:
        matrix, places, self._wanted = self.matrix, self._wanted, set()
        assert matrix is not None

        def work(progress: Progress) -> "dict[Place, Array]":
            return {
                (row, column): _read(matrix, _page_span(row), _page_span(column)) for row, column in places
            }

        self._reading.start(work, self._keep)

    def _keep(self, pages: "dict[Place, Array]") -> None:
        self._pages = dict(list(self._pages.items())[-_KEPT_PAGES:]) | pages
        self.dataChanged.emit(self.index(0, 0), self.index(self.rowCount() - 1, self.columnCount() - 1))


def _page_span(number: int) -> range:
    return range(number * _PAGE, (number + 1) * _PAGE)


def _read(matrix: MatrixView, rows: range, columns: range) -> Array:
    """The spans may reach past the matrix's end."""
    height, width = matrix.shape
    return matrix.read(
        (slice(rows.start, min(rows.stop, height)), slice(columns.start, min(columns.stop, width)))
    )


def _table_view(model: _ValuesModel) -> QTableView:
    view = controls.configured(
        QTableView(), accessibleName=tr("Values"), wordWrap=False, tabKeyNavigation=False
    )
    view.setModel(model)
    view.setSelectionMode(QTableView.SelectionMode.ContiguousSelection)
    view.setCornerButtonEnabled(False)
    view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
    font = view.fontMetrics()
    view.verticalHeader().setDefaultSectionSize(font.height() + tokens.GAP)
    view.horizontalHeader().setDefaultSectionSize(font.horizontalAdvance("-0.00012345678e") + tokens.MARGIN)
    for header in (view.verticalHeader(), view.horizontalHeader()):
        header.setHighlightSections(False)
        header.setSectionsClickable(False)
    view.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
    return view


def _position_box(prefix: str, name: str) -> QSpinBox:
    return controls.configured(QSpinBox(), prefix=prefix + " ", keyboardTracking=False, accessibleName=name)


class ValuesTable(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.model = _ValuesModel(self)
        self.view = _table_view(self.model)
        self._status = labels.ElidedLabel(tone="muted")
        self._row = _position_box(tr("Go to row"), tr("Go to row"))
        # TRANSLATORS: before a column's number, in the box after that of "Go to row".
        self._column = _position_box(tr("column"), tr("Go to column"))
        for spin in (self._row, self._column):
            spin.valueChanged.connect(self._go)
        self.model.failed.connect(lambda error: self._status.setText(str(error)))
        self._copying = Latest(self, self.model.failed.emit)
        copying = controls.action(self.view, tr("Copy"), self.copy, QKeySequence.StandardKey.Copy)
        copying.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        tools = layouts.row(
            self._row, self._column, (self._status, 1), controls.button(tr("Copy"), self.copy)
        )
        layouts.column((self.view, 1), tools, on=self)

    def show_matrix(self, matrix: MatrixView) -> None:
        if matrix.slicing.rows is None:
            # A vector reads better downwards.
            matrix = matrix.slicing._replace(rows=matrix.slicing.columns, columns=None).of(matrix.inputs[0])
        self.model.show_matrix(matrix, (0, 0))
        self._status.setText("")
        for spin, length in zip((self._row, self._column), matrix.shape, strict=True):
            spin.setMaximum(last_index(length))
            spin.setVisible(length > 1)

    def _go(self) -> None:
        assert self.model.matrix is not None
        row, column = self._row.value(), self._column.value()
        origin = (row // _MAX_ROWS * _MAX_ROWS, column // _MAX_ROWS * _MAX_ROWS)
        if origin != self.model.origin:
            self.model.show_matrix(self.model.matrix, origin)
        self.view.setCurrentIndex(self.model.index(row - origin[0], column - origin[1]))

    def copy(self) -> None:
        selection = self.view.selectionModel().selection()
        if selection.isEmpty():
            return
        part, (top, left) = selection.first(), self.model.origin
        if part.width() * part.height() > _MAX_COPIED:
            self._status.setText(
                tr(
                    "At most {limit:,} values can be copied. Save the tensor from the tree's menu instead.",
                    limit=_MAX_COPIED,
                )
            )
            return
        matrix = self.model.matrix
        assert matrix is not None
        rows = range(top + part.top(), top + part.bottom() + 1)
        columns = range(left + part.left(), left + part.right() + 1)

        def work(progress: Progress) -> str:
            return "\n".join("\t".join(map(exact_text, row)) for row in _read(matrix, rows, columns))

        def copy(spelled: str) -> None:
            controls.copy(spelled)
            self._status.setText(tr("Copied {rows:,} × {columns:,}.", rows=len(rows), columns=len(columns)))

        self._copying.start(work, copy)
