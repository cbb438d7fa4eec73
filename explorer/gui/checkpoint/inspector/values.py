"""A tensor's exact values in a table that reads only what is in view."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QObject, Qt, QTimer, Signal
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QHeaderView, QSpinBox, QTableView, QWidget

from explorer.analysis.measures.planes import Plane, exact_text
from explorer.core.errors import CheckpointError
from explorer.core.progress import Progress
from explorer.core.shapes import Array
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls
from explorer.gui.widgets.tables import RIGHT, ROOT, Index, Role

Place = tuple[int, int]

_PAGE = 64
_KEPT_PAGES = 16
# Qt keeps a few bytes for every row, so a longer axis is shown in stretches of this length.
_MAX_ROWS = 1_000_000
_MAX_COPIED = 100_000


class _Values(QAbstractTableModel):
    failed = Signal(CheckpointError)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.plane: Plane | None = None
        self.origin = (0, 0)
        self._pages: dict[Place, Array] = {}
        self._wanted: set[Place] = set()
        self._reading = Latest(self, self.failed.emit)
        # One read for all the cells of a paint.
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._fetch)

    def show_plane(self, plane: Plane, origin: tuple[int, int]) -> None:
        self.beginResetModel()
        self.plane, self.origin = plane, origin
        self._pages, self._wanted = {}, set()
        self._reading.cancel()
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
        place = row // _PAGE, column // _PAGE
        if place not in self._pages:
            self._wanted.add(place)
            self._soon.start()
            return "…"
        return exact_text(self._pages[place][row % _PAGE, column % _PAGE])

    def _fetch(self) -> None:
        plane, places, self._wanted = self.plane, self._wanted, set()
        assert plane is not None

        def work(progress: Progress) -> "dict[Place, Array]":
            return {
                place: _read(plane, *(range(at * _PAGE, (at + 1) * _PAGE) for at in place))
                for place in places
            }

        self._reading.start(work, self._keep)

    def _keep(self, pages: "dict[Place, Array]") -> None:
        self._pages = dict(list(self._pages.items())[-_KEPT_PAGES:]) | pages
        self.dataChanged.emit(self.index(0, 0), self.index(self.rowCount() - 1, self.columnCount() - 1))


def _read(plane: Plane, *spans: range) -> Array:
    return plane.read(
        tuple(
            slice(span.start, min(span.stop, length)) for span, length in zip(spans, plane.shape, strict=True)
        )
    )


class ValuesTable(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.model = _Values(self)
        self.view = controls.configured(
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
        self._status = controls.ElidedLabel(tone="muted")
        self._row = controls.configured(
            QSpinBox(), prefix="Go to row ", keyboardTracking=False, accessibleName="Go to row"
        )
        self._column = controls.configured(
            QSpinBox(), prefix="column ", keyboardTracking=False, accessibleName="Go to column"
        )
        for spin in (self._row, self._column):
            spin.valueChanged.connect(self._go)
        self.model.failed.connect(lambda error: self._status.setText(str(error)))
        self._copying = Latest(self, self.model.failed.emit)
        copying = controls.action(self.view, "Copy", self.copy, QKeySequence.StandardKey.Copy)
        copying.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.view.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        tools = controls.row(
            self._row, self._column, (self._status, 1), controls.button("Copy", self.copy), margin=3
        )
        controls.column((self.view, 1), tools, on=self, spacing=0)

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
        plane = self.model.plane
        assert plane is not None
        spans = (
            range(top + part.top(), top + part.bottom() + 1),
            range(left + part.left(), left + part.right() + 1),
        )

        def work(progress: Progress) -> str:
            return "\n".join("\t".join(map(exact_text, row)) for row in _read(plane, *spans))

        def copy(spelled: str) -> None:
            controls.copy(spelled)
            self._status.setText(f"Copied {len(spans[0]):,} × {len(spans[1]):,}.")

        self._copying.start(work, copy)
