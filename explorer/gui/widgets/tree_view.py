"""A tree drawn as a flat table, so that its cost follows the rows on screen and not the rows in it.

QTreeView asks a Python model about every expanded row, which takes seconds for 100,000.
"""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, TypeVar

from PySide6.QtCore import QPoint, QPointF, QRect, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractItemView

from explorer.core.progress import Progress
from explorer.core.text import printable
from explorer.documents.rows import Node, descendants, flatten, trail
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import theme
from explorer.gui.widgets.tables import LEFT, RIGHT, Column, Table

N = TypeVar("N", bound=Node)
_INDENT = 16
_PADDING = 6
_MAX_TEXT = 400


class TreeView(Table[N]):
    current_changed = Signal(object)
    rows_changed = Signal()

    def __init__(self, name: str, columns: Sequence[Column]) -> None:
        super().__init__(name, columns)
        self.roots: list[N] = []
        # Beside the name: a grey remark, and badges as (text, theme colour).
        self.detail: Callable[[N], str] = lambda node: ""
        self.badges: Callable[[N], list[tuple[str, str]]] = lambda node: []
        self.placeholder = "Nothing matches the filter."
        self._opened: set[str] = set()
        # While filtering, branches are open unless the user closes them.
        self._closed: set[str] = set()
        self._wanted: Callable[[N], bool] | None = None
        self._sorted: tuple[int, bool] | None = None
        self._shown: N | None = None
        self._arranging = Latest(self, lambda error: None)
        self.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.horizontalHeader().sectionClicked.connect(self.sort_by)
        self.selectionModel().currentRowChanged.connect(self._announce)

    @property
    def busy(self) -> bool:
        return self._arranging.progress is not None

    def show_tree(self, roots: list[N], opened: set[str] | None = None) -> None:
        self.roots = roots
        if opened is not None:
            self._opened = set(opened)
        if not self.rows and self._wanted is None and self._sorted is None:
            self._show((flatten(roots, self.is_open), -1))
        else:
            self.arrange()

    def clear(self) -> None:
        self._arranging.cancel()
        memory.release(self.roots, self.rows)
        self.roots, self._shown = [], None
        self.source.replace([])

    def set_filter(self, wanted: Callable[[N], bool] | None) -> None:
        self._wanted, self._closed = wanted, set()
        self.arrange(reveal=self._shown.path if wanted is None and self._shown else None)

    def reveal(self, path: str) -> None:
        self._closed.clear()
        self.arrange(reveal=path)

    def step_to(self, is_stop: Callable[[N], bool], by: int) -> None:
        """Select the next or previous stop in the order shown, wrapping round at the ends."""
        roots, wanted, shown, (order, descending) = self.roots, self._wanted, self.current(), self._order()

        def work(progress: Progress) -> N | None:
            rows = flatten(roots, lambda node: True, wanted, order, descending, progress)[::by]
            start = next((number + 1 for number, node in enumerate(rows) if node is shown), 0)
            return next(filter(is_stop, rows[start:] + rows[:start]), None)

        self._arranging.start(work, lambda node: self.reveal(node.path) if node else None)

    def _order(self) -> tuple[Callable[[N], Any] | None, bool]:
        return (
            (self.source.columns[self._sorted[0]].order, self._sorted[1]) if self._sorted else (None, False)
        )

    def sort_by(self, column: int) -> None:
        """Each click goes on: one way, the other way, then the file's own order."""
        first = self.source.columns[column].right
        if self.source.columns[column].order:
            if self._sorted == (column, first):
                self._sorted = column, not first
            else:
                self._sorted = None if self._sorted == (column, not first) else (column, first)
            self.arrange()
        header = self.horizontalHeader()
        header.setSortIndicatorShown(self._sorted is not None)
        if self._sorted:
            header.setSortIndicator(
                self._sorted[0],
                Qt.SortOrder.DescendingOrder if self._sorted[1] else Qt.SortOrder.AscendingOrder,
            )

    def set_columns(self, columns: Sequence[Column]) -> None:
        at = self._sorted[0] if self._sorted else 0
        if at >= len(columns) or columns[at].title != self.source.columns[at].title:
            self._sorted = None
            self.horizontalHeader().setSortIndicatorShown(False)
        self.show_rows(self.rows, columns, keep=True)

    def is_open(self, node: N) -> bool:
        return node.path not in self._closed if self._wanted else node.path in self._opened

    def set_open(self, nodes: list[N], is_open: bool, deep: bool = False) -> None:
        paths = {node.path for node in (descendants(nodes) if deep else nodes) if node.children or not deep}
        marked = self._closed if self._wanted else self._opened
        if is_open == bool(self._wanted):
            marked -= paths
        else:
            marked |= paths
        self.arrange()

    def arrange(self, reveal: str | None = None) -> None:
        """Work the rows out again in the background; `reveal` is opened up to and selected."""
        roots, wanted, opened, shown = self.roots, self._wanted, self._opened, self._shown
        order, descending = self._order()

        def work(progress: Progress) -> tuple[list[N], int]:
            way = trail(roots, reveal) if reveal is not None else []
            opened.update(node.path for node in way[:-1])
            rows = flatten(roots, self.is_open, wanted, order, descending, progress)
            path = way[-1].path if way else shown.path if shown else None
            if way and way[-1] not in rows:  # the filter hides it; it was asked for all the same
                asked = set(map(id, way))
                rows = flatten(
                    roots,
                    self.is_open,
                    lambda node: id(node) in asked or bool(wanted and wanted(node)),
                    order,
                    descending,
                    progress,
                )
            return rows, next((number for number, node in enumerate(rows) if node.path == path), -1)

        self._arranging.start(work, lambda result: self._show(result, scroll=reveal is not None))

    def _show(self, result: tuple[list[N], int], scroll: bool = False) -> None:
        rows, current = result
        scrolled = self.verticalScrollBar().value()
        self.source.replace(rows)
        self.setAutoScroll(False)
        self.setCurrentIndex(self.source.index(current, 0))
        self.setAutoScroll(True)
        self.updateGeometries()
        self.verticalScrollBar().setValue(scrolled)
        if scroll and current >= 0:
            self.scrollTo(self.currentIndex(), QAbstractItemView.ScrollHint.PositionAtCenter)
        self.rows_changed.emit()

    def _announce(self) -> None:
        if (node := self.current()) is not None and node is not self._shown:
            self._shown = node
            self.current_changed.emit(node)

    def visible_rows(self) -> range:
        first, last = self.rowAt(0), self.rowAt(self.viewport().height() - 1)
        return range(max(first, 0), len(self.rows) if last < 0 else last + 1)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        node = self._node_at(event.position().toPoint())
        on_arrow = (
            node is not None
            and event.position().x() < self.columnViewportPosition(0) + _PADDING + (node.depth + 1) * _INDENT
        )
        if node is not None and on_arrow and node.expandable and event.button() == Qt.MouseButton.LeftButton:
            self.set_open([node], not self.is_open(node))
        else:
            super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        node = self._node_at(event.position().toPoint())
        if node is not None and node.expandable:
            self.set_open([node], not self.is_open(node))
        else:
            super().mouseDoubleClickEvent(event)

    def _node_at(self, point: QPoint) -> N | None:
        number = self.rowAt(point.y())
        return self.rows[number] if number >= 0 else None

    def keyPressEvent(self, event: QKeyEvent) -> None:
        node, number, key = self.current(), self.currentIndex().row(), event.key()
        if key in (Qt.Key.Key_Home, Qt.Key.Key_End):
            self.selectRow(0 if key == Qt.Key.Key_Home else len(self.rows) - 1)
        elif node is None or key not in (Qt.Key.Key_Left, Qt.Key.Key_Right, Qt.Key.Key_Asterisk):
            super().keyPressEvent(event)
        elif node.expandable and (
            key == Qt.Key.Key_Asterisk or self.is_open(node) == (key == Qt.Key.Key_Left)
        ):
            self.set_open([node], key != Qt.Key.Key_Left, deep=key == Qt.Key.Key_Asterisk)
        elif key == Qt.Key.Key_Left:
            self.selectRow(
                next(
                    (above for above in range(number, -1, -1) if self.rows[above].depth < node.depth), number
                )
            )
        elif node.expandable:
            self.selectRow(number + 1)

    def keyboardSearch(self, search: str) -> None:
        """Qt's would ask the model about every row. The filter does this job."""

    def paintEvent(self, event: QPaintEvent) -> None:
        """All in one call: a delegate would wait for busy workers once per cell."""
        colours, columns = theme.colours(), self.source.columns
        selected = [(part.top(), part.bottom()) for part in self._selection()]
        places = [
            (self.columnViewportPosition(number), self.columnWidth(number)) for number in range(len(columns))
        ]
        with QPainter(self.viewport()) as painter:
            if self.roots and not self.rows:
                painter.setPen(QColor(colours.muted))
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, self.placeholder)
            for number in self.visible_rows():
                node, top, height = (
                    self.rows[number],
                    self.rowViewportPosition(number),
                    self.rowHeight(number),
                )
                is_selected = any(first <= number <= last for first, last in selected)
                if is_selected or number % 2:
                    painter.fillRect(
                        0,
                        top,
                        self.viewport().width(),
                        height,
                        QColor(colours.selection if is_selected else colours.stripe),
                    )
                if self.hasFocus() and number == self.currentIndex().row():
                    painter.fillRect(0, top, 2, height, QColor(colours.accent))
                cells = [QRect(left + _PADDING, top, width - 2 * _PADDING, height) for left, width in places]
                # The name and its remark may run on over empty cells.
                empty = len(list(takewhile(lambda column: not column.text(node), columns[1:])))  # noqa: B023
                self._paint_name(painter, node, cells[0].united(cells[empty]))
                for column, cell in zip(columns[1:], cells[1:], strict=True):
                    self._paint_cell(painter, node, column, cell)

    def _write(
        self,
        painter: QPainter,
        cell: QRect,
        words: str,
        colour: str,
        how: Any = LEFT,
        cut: Any = Qt.TextElideMode.ElideRight,
    ) -> int:
        """Returns the width used."""
        if not words or cell.width() < 8:
            return 0
        words = self.fontMetrics().elidedText(printable(words[:_MAX_TEXT]), cut, cell.width())
        painter.setPen(QColor(getattr(theme.colours(), colour)))
        painter.drawText(cell, how, words)
        return self.fontMetrics().horizontalAdvance(words)

    def _paint_cell(self, painter: QPainter, node: N, column: Column, cell: QRect) -> None:
        if column.bar and (share := column.bar(node)) > 0:
            colour = QColor(theme.colours().blue)
            colour.setAlpha(70)
            painter.fillRect(
                cell.left(),
                cell.top() + 4,
                max(1, round(cell.width() * min(share, 1))),
                cell.height() - 8,
                colour,
            )
        mark = column.mark(node) if column.mark else None
        self._write(painter, cell, column.text(node), mark or "text", RIGHT if column.right else LEFT)

    def _paint_name(self, painter: QPainter, node: N, cell: QRect) -> None:
        cell.setLeft(cell.left() + min(node.depth * _INDENT, cell.width() // 2))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if node.expandable:
            x, y = cell.left() + 5, cell.center().y() + 1
            corners = ((-4, -2), (4, -2), (0, 3)) if self.is_open(node) else ((-2, -4), (3, 0), (-2, 4))
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(theme.colours().muted))
            painter.drawPolygon([QPointF(x + dx, y + dy) for dx, dy in corners])
        cell.setLeft(cell.left() + _INDENT)
        badges = [
            (words, colour, self.fontMetrics().horizontalAdvance(words) + 10)
            for words, colour in self.badges(node)
        ]
        room = cell.adjusted(0, 0, -sum(width + 8 for *_, width in badges), 0)
        name = self.source.columns[0].text(node)
        cell.setLeft(
            cell.left() + 8 + self._write(painter, room, name, "text", cut=Qt.TextElideMode.ElideMiddle)
        )
        for words, colour, width in badges:
            badge = QRect(cell.left(), cell.top() + 3, width, cell.height() - 6)
            painter.setPen(QColor(getattr(theme.colours(), colour)))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(badge, 4, 4)
            painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, words)
            cell.setLeft(badge.right() + 8)
        self._write(painter, cell, self.detail(node), "muted")
