"""The model map: cells to point at and click, over a line that reads them out and a legend."""

from collections.abc import Callable, Iterable

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea, QFrame, QWidget

from explorer.analysis.model_map.cells import Cell, ModelMap
from explorer.analysis.model_map.colouring import Colouring
from explorer.analysis.model_map.geometry import Drawing, place
from explorer.core.messages import tr
from explorer.core.text import printable
from explorer.gui.widgets import labels, layouts, theme, tokens
from explorer.gui.widgets.model_map_painting import Legend, paint_cell, paint_text
from explorer.gui.widgets.theme import line_height, named_colour

_ALIGNMENTS = {
    "left": Qt.AlignmentFlag.AlignLeft,
    "centre": Qt.AlignmentFlag.AlignHCenter,
    "right": Qt.AlignmentFlag.AlignRight,
}
_ARROWS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
_CHOOSING_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space)
# Room around the cells for the ring of a selected one.
_EDGE = 2


class ModelMapView(QWidget):
    """`hint` stands under the map while no cell is pointed at."""

    chosen = Signal(Cell)

    def __init__(self, name: str, hint: str = "") -> None:
        super().__init__()
        self._hint = hint
        # What is read out for a cell, if its name and figure are not enough.
        self.describe: Callable[[Cell], str] | None = None
        self.canvas = MapCanvas()
        self.canvas.setAccessibleName(name)
        self.reading = labels.ElidedLabel(hint, tone="muted", scale=tokens.SMALL)
        self.reading.elide = Qt.TextElideMode.ElideMiddle
        self.legend = Legend()
        for part in (self.canvas, self.legend):
            part.setFont(theme.font(tokens.SMALL))
        layouts.column((self.canvas, 1), layouts.row((self.reading, 1), self.legend), on=self)
        self.setFocusProxy(self.canvas)
        self.canvas.chosen.connect(self.chosen)
        self.canvas.pointed.connect(self._read_out)

    def show_map(self, model_map: ModelMap, colouring: Colouring) -> None:
        """The same map with another colouring keeps its selection."""
        self.canvas.show_map(model_map, colouring)
        self.legend.show_entries(list(colouring.legend()))
        self._read_out()

    def show_statement(self, statement: str) -> None:
        """In place of a map."""
        self.show_map(ModelMap(), Colouring({}))
        self.canvas.statement = statement

    def select(self, cells: Iterable[Cell]) -> None:
        """Rings them, and does not emit `chosen`."""
        self.canvas.select(list(cells))

    def _read_out(self) -> None:
        cell = self.canvas.current
        if cell is None:
            reading = self._hint if self.canvas.drawing.cells else ""
        elif self.describe:
            reading = self.describe(cell)
        else:
            reading = f"{cell.name} · {self.canvas.colouring.reading(cell)}"
        self.reading.setText(printable(reading))
        self.canvas.setAccessibleDescription(self.reading.text())


class MapCanvas(QAbstractScrollArea):
    chosen = Signal(Cell)
    pointed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.map = ModelMap()
        self.colouring = Colouring({})
        self.drawing = Drawing()
        self.statement = ""
        # Under the pointer, or where the arrow keys have led.
        self.current: Cell | None = None
        self.selected: list[Cell] = []
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.viewport().setAutoFillBackground(False)
        self.viewport().setMouseTracking(True)

    def show_map(self, model_map: ModelMap, colouring: Colouring) -> None:
        self.colouring = colouring
        self.statement = tr("There are no tensors to map.")
        if model_map is not self.map:
            self.map, self.current, self.selected = model_map, None, []
            self._place()
            self.updateGeometry()
        self.viewport().update()

    def select(self, cells: list[Cell]) -> None:
        self.selected = [cell for cell in cells if cell in self.drawing.cells]
        if self.selected:
            self._scroll_to(self.selected[0])
        self.viewport().update()

    def box_of(self, cell: Cell) -> QRectF:
        """In the viewport."""
        return QRectF(*self.drawing.cells[cell]).translated(self._origin())

    def _origin(self) -> QPointF:
        return QPointF(_EDGE, _EDGE - self.verticalScrollBar().value())

    def _drawing_in(self, size: QSize) -> Drawing:
        metrics = self.fontMetrics()
        width, height = max(size.width() - 2 * _EDGE, 1), size.height() - 2 * _EDGE
        return place(self.map, width, height, metrics.horizontalAdvance, line_height(self.font()))

    def _place(self) -> None:
        size = self.viewport().size()
        self.drawing = self._drawing_in(size)
        bar = self.verticalScrollBar()
        bar.setPageStep(size.height())
        bar.setSingleStep(self.fontMetrics().height())
        bar.setRange(0, int(self.drawing.height) + _EDGE - size.height())

    def minimumSizeHint(self) -> QSize:
        line = line_height(self.font())
        return QSize(12 * line, 4 * line)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._place()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self.viewport()) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setFont(self.font())
            painter.setPen(named_colour("muted"))
            if not self.drawing.cells:
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(self.viewport().rect(), flags, self.statement)
            painter.translate(self._origin())
            self._paint_map(painter, QRectF(event.rect()).translated(-self._origin()))

    def _paint_map(self, painter: QPainter, exposed: QRectF) -> None:
        for label in self.drawing.labels:
            paint_text(painter, QRectF(*label.box), label.text, _ALIGNMENTS[label.align])
        painter.setPen(QPen(named_colour("line"), 2, c=Qt.PenCapStyle.RoundCap))
        painter.drawPoints([QRectF(*box).center() for box in self.drawing.absent])
        for cell, place_of_cell in self.drawing.cells.items():
            if (box := QRectF(*place_of_cell)).intersects(exposed):
                lines = (self.map.strip[cell], self.colouring.reading(cell)) if cell in self.map.strip else ()
                paint_cell(painter, box, self.colouring.shade(cell), *lines)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        rings = [(cell, 2.0) for cell in self.selected] + ([(self.current, 1.2)] if self.current else [])
        for cell, width in rings:
            painter.setPen(QPen(named_colour("text"), width))
            painter.drawRoundedRect(QRectF(*self.drawing.cells[cell]), 3, 3)

    def _point_at(self, cell: Cell | None) -> None:
        if cell is self.current:
            return
        for changed in filter(None, (self.current, cell)):
            self.viewport().update(
                self.box_of(changed).toAlignedRect().adjusted(-_EDGE, -_EDGE, _EDGE, _EDGE)
            )
        self.current = cell
        self.pointed.emit()

    def _choose(self) -> None:
        if self.current:
            self.select([self.current])
            self.chosen.emit(self.current)

    def _scroll_to(self, cell: Cell) -> None:
        box, bar = self.drawing.cells[cell], self.verticalScrollBar()
        lowest = box.y + box.height + 2 * _EDGE - self.viewport().height()
        bar.setValue(int(min(max(bar.value(), lowest), box.y)))

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        x, y = (point := event.position() - self._origin()).x(), point.y()
        under = (
            cell
            for cell, box in self.drawing.cells.items()
            if -1 <= y - box.y <= box.height + 1 and -1 <= x - box.x <= box.width + 1
        )
        self._point_at(next(under, None))
        self.viewport().setCursor(
            Qt.CursorShape.PointingHandCursor if self.current else Qt.CursorShape.ArrowCursor
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        if event.button() == Qt.MouseButton.LeftButton:
            self._choose()

    def leaveEvent(self, event: QEvent) -> None:
        self._point_at(None)

    def focusInEvent(self, event: QFocusEvent) -> None:
        if event.reason() in (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason):
            self._point_at(self._start())

    def focusOutEvent(self, event: QFocusEvent) -> None:
        self._point_at(None)

    def _start(self) -> Cell | None:
        return next(iter(self.selected or self.drawing.cells), None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in _CHOOSING_KEYS:
            self._choose()
        elif key not in _ARROWS:
            super().keyPressEvent(event)
        elif cell := self.drawing.next_to(self.current, *_ARROWS[key]) if self.current else self._start():
            self._scroll_to(cell)
            self._point_at(cell)
