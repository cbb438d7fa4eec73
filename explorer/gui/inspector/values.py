"""A tensor's exact values in a table that reads only what is in view."""

from functools import lru_cache
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QObject, Qt, Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QHeaderView, QSpinBox, QTableView, QWidget

from explorer.analysis.planes import Plane, exact_text
from explorer.core.errors import CheckpointError
from explorer.core.tensor import Array
from explorer.gui import widgets
from explorer.gui.tables import RIGHT, ROOT, Index, Role

_PAGE = 64
# Qt keeps a few bytes for every row, so a longer axis is shown in stretches of this length.
_MAX_ROWS = 1_000_000
_MAX_COPIED = 100_000


class _Values(QAbstractTableModel):
    failed = Signal(CheckpointError)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.plane: Plane | None = None
        self.origin = (0, 0)
        self._page = lru_cache(16)(self._read_page)

    def show_plane(self, plane: Plane, origin: tuple[int, int]) -> None:
        self.beginResetModel()
        self.plane, self.origin = plane, origin
        self._page.cache_clear()
        self.endResetModel()

    def _length(self, axis: int, parent: Index) -> int:
        return (
            0
            if self.plane is None or parent.isValid()
            else min(self.plane.shape[axis] - self.origin[axis], _MAX_ROWS)
        )

    def rowCount(self, parent: Index = ROOT) -> int:
        return self._length(0, parent)

    def columnCount(self, parent: Index = ROOT) -> int:
        return self._length(1, parent)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = Role.DisplayRole) -> Any:
        if role != Role.DisplayRole or self.plane is None:
            return None
        axis = int(orientation == Qt.Orientation.Horizontal)
        return str(section + self.origin[axis])

    def data(self, index: Index, role: int = Role.DisplayRole) -> Any:
        if role == Role.TextAlignmentRole:
            return RIGHT
        if role != Role.DisplayRole or not index.isValid():
            return None
        row, column = index.row() + self.origin[0], index.column() + self.origin[1]
        page = self._page(row // _PAGE, column // _PAGE)
        return "?" if page is None else exact_text(page[row % _PAGE, column % _PAGE])

    def read(self, rows: range, columns: range) -> "Array | None":
        assert self.plane is not None
        try:
            return self.plane.read(
                tuple(
                    slice(part.start, min(part.stop, length))
                    for part, length in zip((rows, columns), self.plane.shape, strict=True)
                )
            )
        except CheckpointError as error:
            self.failed.emit(error)
            return None

    def _read_page(self, down: int, across: int) -> "Array | None":
        return self.read(range(down * _PAGE, (down + 1) * _PAGE), range(across * _PAGE, (across + 1) * _PAGE))


class ValuesTable(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.model = _Values(self)
        self.view = widgets.configured(
            QTableView(), accessibleName="Values", wordWrap=False, tabKeyNavigation=False
        )
        self.view.setModel(self.model)
        self.view.setSelectionMode(QTableView.SelectionMode.ContiguousSelection)
        self.view.setCornerButtonEnabled(False)
        self.view.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.view.horizontalHeader().setDefaultSectionSize(
            self.fontMetrics().horizontalAdvance("-0.00012345678e") + 12
        )
        for header in (self.view.verticalHeader(), self.view.horizontalHeader()):
            header.setHighlightSections(False)
            header.setSectionsClickable(False)
        self.view.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self._status = widgets.ElidedLabel(tone="muted")
        self._row = widgets.configured(
            QSpinBox(), prefix="Go to row ", keyboardTracking=False, accessibleName="Go to row"
        )
        self._column = widgets.configured(
            QSpinBox(), prefix="column ", keyboardTracking=False, accessibleName="Go to column"
        )
        for spin in (self._row, self._column):
            spin.valueChanged.connect(self._go)
        self.model.failed.connect(lambda error: self._status.setText(str(error)))
        copying = widgets.action(self.view, "Copy", self.copy, QKeySequence.StandardKey.Copy)
        copying.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        tools = widgets.row(
            self._row, self._column, (self._status, 1), widgets.button("Copy", self.copy), margin=3
        )
        widgets.column((self.view, 1), tools, on=self, spacing=0)

    def show_plane(self, plane: Plane) -> None:
        if plane.slicing.rows is None:  # a vector reads better downwards
            plane = plane.slicing._replace(rows=plane.slicing.columns, columns=None).of(plane.inputs[0])
        self.model.show_plane(plane, (0, 0))
        self._status.setText("")
        for spin, length in zip((self._row, self._column), plane.shape, strict=True):
            spin.setMaximum(min(length, 1 << 31) - 1)
            spin.setVisible(length > 1)

    def _go(self) -> None:
        assert self.model.plane is not None
        row, column = self._row.value(), self._column.value()
        origin = (row // _MAX_ROWS * _MAX_ROWS, column // _MAX_ROWS * _MAX_ROWS)
        if origin != self.model.origin:
            self.model.show_plane(self.model.plane, origin)
        self.view.setCurrentIndex(self.model.index(row - origin[0], column - origin[1]))

    def copy(self) -> None:
        selection = self.view.selectionModel().selection()
        if selection.isEmpty():
            return
        part, (top, left) = selection.first(), self.model.origin
        if part.width() * part.height() > _MAX_COPIED:
            self._status.setText(
                f"At most {_MAX_COPIED:,} values can be copied. Save the tensor from the tree's menu instead."
            )
            return
        values = self.model.read(
            range(top + part.top(), top + part.bottom() + 1),
            range(left + part.left(), left + part.right() + 1),
        )
        if values is not None:
            widgets.copy("\n".join("\t".join(map(exact_text, row)) for row in values))
            self._status.setText(f"Copied {values.shape[0]:,} × {values.shape[1]:,}.")
