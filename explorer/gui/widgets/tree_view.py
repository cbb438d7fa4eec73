"""A tree drawn as a flat table, so that its cost follows the rows on screen and not the rows in it.

QTreeView asks a Python model about every expanded row, which takes seconds for 100,000.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from PySide6.QtCore import QPoint, QRect, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractItemView

from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.documents.rows import TreeNode, descendants, flatten, trail
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import theme
from explorer.gui.widgets.table_model import LEFT, RIGHT, Column
from explorer.gui.widgets.tables import Table
from explorer.gui.widgets.tokens import TIGHT
from explorer.gui.widgets.tree_painter import INDENT, Badge, TreePainter

N = TypeVar("N", bound=TreeNode)
_PADDING = 6
_FOCUS_MARK_WIDTH = 2
_NO_ROW = -1


class _Sorting(NamedTuple):
    column: int
    descending: bool


class TreeView(Table[N]):
    current_changed = Signal(object)
    rows_changed = Signal()

    def __init__(self, name: str, columns: Sequence[Column]) -> None:
        super().__init__(name, columns)
        self.roots: list[N] = []
        # Beside the name: a grey remark, and badges.
        self.detail: Callable[[N], str] = lambda node: ""
        self.badges: Callable[[N], list[Badge]] = lambda node: []
        self.is_struck: Callable[[N], bool] = lambda node: False
        self._opened: set[str] = set()
        # While filtering, branches are open unless the user closes them.
        self._closed: set[str] = set()
        self._wanted: Callable[[N], bool] | None = None
        self._sorting: _Sorting | None = None
        # The last that `current_changed` told of.
        self._announced: N | None = None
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
        if not self.rows and self._wanted is None and self._sorting is None:
            # The first rows are few, and come with the first paint.
            self._show(flatten(roots, self.is_open), _NO_ROW, scroll=False)
        else:
            self.arrange()

    def clear(self) -> None:
        self._arranging.cancel()
        memory.release(self.roots, self.rows)
        self.roots = []
        self._announced = None
        self.source.replace([])

    def set_filter(self, wanted: Callable[[N], bool] | None) -> None:
        """When the filter is taken away, the current row stays in view."""
        self._wanted = wanted
        self._closed = set()
        self.arrange(reveal=self._announced.path if wanted is None and self._announced else None)

    def deselect(self) -> None:
        """A click on the same row then announces it again."""
        self._announced = None
        self.selectionModel().clear()

    def reveal(self, path: str) -> None:
        self._closed.clear()
        self.arrange(reveal=path)

    def step_to(self, is_stop: Callable[[N], bool], by: int) -> None:
        """Selects the next stop (`by` is 1) or the previous one (-1), wrapping round at the ends."""
        roots, wanted, current = self.roots, self._wanted, self.current()
        order, descending = self._order()

        def work(progress: Progress) -> N | None:
            rows = flatten(roots, lambda node: True, wanted, order, descending, progress)[::by]
            start = next((number + 1 for number, node in enumerate(rows) if node is current), 0)
            return next(filter(is_stop, rows[start:] + rows[:start]), None)

        self._arranging.start(work, lambda node: self.reveal(node.path) if node else None)

    def sort_by(self, column: int) -> None:
        """Each click goes on: one way, the other way, then the file's own order. Numbers start downwards."""
        if self.source.columns[column].order:
            first = _Sorting(column, descending=self.source.columns[column].right)
            second = _Sorting(column, not first.descending)
            if self._sorting == first:
                self._sorting = second
            elif self._sorting == second:
                self._sorting = None
            else:
                self._sorting = first
            self.arrange()
        self._show_sorting()

    def set_columns(self, columns: Sequence[Column]) -> None:
        if self._sorting:
            at = self._sorting.column
            if at >= len(columns) or columns[at].key != self.source.columns[at].key:
                self._sorting = None
                self._show_sorting()
        self.show_rows(self.rows, columns, keep=True)

    def _order(self) -> tuple[Callable[[N], Any] | None, bool]:
        if self._sorting is None:
            return None, False
        return self.source.columns[self._sorting.column].order, self._sorting.descending

    def _show_sorting(self) -> None:
        header = self.horizontalHeader()
        header.setSortIndicatorShown(self._sorting is not None)
        if self._sorting:
            order = Qt.SortOrder.DescendingOrder if self._sorting.descending else Qt.SortOrder.AscendingOrder
            header.setSortIndicator(self._sorting.column, order)

    def is_open(self, node: N) -> bool:
        return node.path not in self._closed if self._wanted else node.path in self._opened

    def set_open(self, nodes: list[N], is_open: bool, deep: bool = False) -> None:
        if deep:
            paths = {node.path for node in descendants(nodes) if node.children}
        else:
            paths = {node.path for node in nodes}
        if self._wanted and is_open:
            self._closed -= paths
        elif self._wanted:
            self._closed |= paths
        elif is_open:
            self._opened |= paths
        else:
            self._opened -= paths
        self.arrange()

    def arrange(self, reveal: str | None = None) -> None:
        """Works the rows out again in the background. The path `reveal` is opened up to, and selected."""
        roots, wanted, opened = self.roots, self._wanted, self._opened
        current_path = self._announced.path if self._announced else None
        order, descending = self._order()

        def work(progress: Progress) -> tuple[list[N], int]:
            way = trail(roots, reveal) if reveal is not None else []
            opened.update(node.path for node in way[:-1])
            rows = flatten(roots, self.is_open, wanted, order, descending, progress)
            if way and way[-1] not in rows:
                # The filter hides it, but it was asked for.
                rows = flatten(roots, self.is_open, _or_among(wanted, way), order, descending, progress)
            path = way[-1].path if way else current_path
            return rows, next((number for number, node in enumerate(rows) if node.path == path), _NO_ROW)

        self._arranging.start(work, lambda result: self._show(*result, scroll=reveal is not None))

    def _show(self, rows: list[N], current: int, scroll: bool) -> None:
        scrolled = self.verticalScrollBar().value()
        self.source.replace(rows)
        self.setAutoScroll(False)
        self.setCurrentIndex(self.source.index(current, 0))
        self.setAutoScroll(True)
        self.updateGeometries()
        self.verticalScrollBar().setValue(scrolled)
        if scroll and current != _NO_ROW:
            self.scrollTo(self.currentIndex(), QAbstractItemView.ScrollHint.PositionAtCenter)
        self.rows_changed.emit()

    def _announce(self) -> None:
        node = self.current()
        if node is not None and node is not self._announced:
            self._announced = node
            self.current_changed.emit(node)

    def visible_rows(self) -> range:
        first = self.rowAt(0)
        last = self.rowAt(self.viewport().height() - 1)
        return range(max(first, 0), len(self.rows) if last == _NO_ROW else last + 1)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        branch = self._branch_at(event.position().toPoint())
        if branch and event.button() == Qt.MouseButton.LeftButton:
            arrow_end = self.columnViewportPosition(0) + _PADDING + (branch.depth + 1) * INDENT
            if event.position().x() < arrow_end:
                self._toggle(branch)
                return
        super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if branch := self._branch_at(event.position().toPoint()):
            self._toggle(branch)
        else:
            super().mouseDoubleClickEvent(event)

    def _branch_at(self, point: QPoint) -> N | None:
        number = self.rowAt(point.y())
        return self.rows[number] if number != _NO_ROW and self.rows[number].expandable else None

    def _toggle(self, branch: N) -> None:
        self.set_open([branch], not self.is_open(branch))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        node = self.current()
        key = event.key()
        if key == Qt.Key.Key_Home:
            self.selectRow(0)
        elif key == Qt.Key.Key_End:
            self.selectRow(len(self.rows) - 1)
        elif node and key == Qt.Key.Key_Left:
            self._step_out(node)
        elif node and key == Qt.Key.Key_Right:
            self._step_in(node)
        elif node and key == Qt.Key.Key_Asterisk:
            if node.expandable:
                self.set_open([node], True, deep=True)
        else:
            super().keyPressEvent(event)

    def _step_out(self, node: N) -> None:
        """Closes an open branch, or else goes to the parent."""
        if node.expandable and self.is_open(node):
            self.set_open([node], False)
            return
        number = self.currentIndex().row()
        parents = (above for above in range(number, -1, -1) if self.rows[above].depth < node.depth)
        self.selectRow(next(parents, number))

    def _step_in(self, node: N) -> None:
        """Opens a closed branch, or else goes to its first child."""
        if not node.expandable:
            return
        if self.is_open(node):
            self.selectRow(self.currentIndex().row() + 1)
        else:
            self.set_open([node], True)

    def keyboardSearch(self, search: str) -> None:
        """Qt's would ask the model about every row. The filter does this job."""

    def paintEvent(self, event: QPaintEvent) -> None:
        """All in one call: a delegate would wait for busy workers once per cell."""
        selected = self.selected_ranges()
        places = [
            (self.columnViewportPosition(number) + _PADDING, self.columnWidth(number) - 2 * _PADDING)
            for number in range(len(self.source.columns))
        ]
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.roots and not self.rows:
                painter.setPen(QColor(theme.colours().muted))
                message = tr("Nothing matches the filter.")
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, message)
            cell_painter = TreePainter(painter, self.fontMetrics())
            for number in self.visible_rows():
                top = self.rowViewportPosition(number)
                height = self.rowHeight(number)
                is_selected = any(first <= number <= last for first, last in selected)
                self._paint_background(painter, number, top, height, is_selected)
                cells = [QRect(left, top, width, height) for left, width in places]
                self._paint_row(cell_painter, self.rows[number], cells)

    def _paint_background(
        self, painter: QPainter, number: int, top: int, height: int, is_selected: bool
    ) -> None:
        colours = theme.colours()
        if is_selected:
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(colours.selection))
            painter.drawRoundedRect(0, top, self.viewport().width(), height, TIGHT, TIGHT)
        if self.hasFocus() and number == self.currentIndex().row():
            painter.fillRect(0, top, _FOCUS_MARK_WIDTH, height, QColor(colours.accent))

    def _paint_row(self, painter: TreePainter, node: N, cells: list[QRect]) -> None:
        painter.strike(self.is_struck(node))
        columns = self.source.columns
        texts = [column.text(node) for column in columns]
        # The name and its remark may run on over the empty cells that follow.
        last_empty = 0
        while last_empty + 1 < len(texts) and not texts[last_empty + 1]:
            last_empty += 1
        name_cell = cells[0].united(cells[last_empty])
        name_cell.setLeft(name_cell.left() + min(node.depth * INDENT, name_cell.width() // 2))
        if node.expandable:
            painter.arrow(name_cell, self.is_open(node))
        painter.name(name_cell.adjusted(INDENT, 0, 0, 0), texts[0], self.badges(node), self.detail(node))
        for column, words, cell in zip(columns[1:], texts[1:], cells[1:], strict=True):
            if column.bar:
                painter.bar(cell, column.bar(node))
            mark = column.mark(node) if column.mark else None
            is_name = not (column.width or column.prose)
            elide = Qt.TextElideMode.ElideMiddle if is_name else Qt.TextElideMode.ElideRight
            painter.text(cell, words, mark or "text", RIGHT if column.right else LEFT, elide)


def _or_among(wanted: Callable[[N], bool] | None, nodes: list[N]) -> Callable[[N], bool]:
    ids = set(map(id, nodes))
    return lambda node: id(node) in ids or (wanted is not None and wanted(node))
