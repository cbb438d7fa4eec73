"""How a map's cells and its legend look."""

from PySide6.QtCore import QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFontMetrics, QLinearGradient, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QWidget

from explorer.analysis.model_map.colouring import LegendEntry, Look, Shade
from explorer.core.text import listed, printable
from explorer.gui.widgets.theme import is_dark, line_height, named_colour

_CORNER = 3
_RAMP_WIDTH = 88
_SPACE = 5
# Above this level, a cell needs the opposite colour for its text. By whether the scheme is dark.
_STRONG = {False: 0.75, True: 0.55}


def fill_of(shade: Shade) -> QColor:
    if shade.look in (Look.ZERO, Look.UNKNOWN):
        return named_colour("stripe" if shade.look is Look.ZERO else "base")
    if shade.look is Look.NOT_FINITE:
        return named_colour("error")
    colour = named_colour("muted" if shade.look is Look.MINOR else "accent")
    colour.setAlphaF(shade.opacity / 2 if shade.look is Look.MINOR else shade.opacity)
    return colour


def paint_cell(painter: QPainter, box: QRectF, shade: Shade, *lines: str) -> None:
    """Zero is hollow with a dash, what is unknown has a dashed edge, and NaN has a cross."""
    corner = min(_CORNER, box.width() / 4)
    painter.setBrush(fill_of(shade))
    if shade.look in (Look.ZERO, Look.UNKNOWN):
        is_zero = shade.look is Look.ZERO
        edge = QPen(named_colour("line" if is_zero else "muted"), 1 if is_zero else 0.6)
        if not is_zero:
            edge.setDashPattern([3, 4])
        painter.setPen(edge)
        painter.drawRoundedRect(box.adjusted(0.5, 0.5, -0.5, -0.5), corner, corner)
    else:
        painter.setPen(Qt.PenStyle.NoPen)
        painter.drawRoundedRect(box, corner, corner)
    line = line_height(painter.font())
    if shade.look in (Look.ZERO, Look.NOT_FINITE):
        _paint_mark(painter, QRectF(box.x() + 2, box.y(), line, box.height()) if lines else box, shade.look)
        box = box.adjusted(line / 2, 0, 0, 0)
    is_strong = shade.look is Look.VALUE and shade.level > _STRONG[is_dark()]
    shown = lines[: max(int(box.height() // line), 1)]
    for number, text in enumerate(shown):
        painter.setPen(named_colour("on_accent" if is_strong or shade.look is Look.NOT_FINITE else "text"))
        top = box.center().y() + (number - len(shown) / 2) * line
        paint_text(painter, QRectF(box.x(), top, box.width(), line), text, Qt.AlignmentFlag.AlignHCenter)


def _paint_mark(painter: QPainter, box: QRectF, look: Look) -> None:
    reach = min(box.width() / 4, box.height() / 4, 3.5)
    if look is Look.ZERO:
        painter.setPen(QPen(named_colour("muted"), 0.6))
        arms = [QPointF(min(reach, 2), 0)]
    else:
        painter.setPen(QPen(named_colour("on_accent"), 1.4))
        arms = [QPointF(reach, reach), QPointF(reach, -reach)]
    for arm in arms:
        painter.drawLine(box.center() - arm, box.center() + arm)


def paint_text(painter: QPainter, box: QRectF, text: str, align: Qt.AlignmentFlag) -> None:
    """The end of a layer's name says more than its start."""
    shown = painter.fontMetrics().elidedText(
        printable(text), Qt.TextElideMode.ElideLeft, int(box.width()) + 1
    )
    if shown != "…":
        painter.drawText(box, align | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextDontClip, shown)


class Legend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.entries: list[LegendEntry] = []

    def show_entries(self, entries: list[LegendEntry]) -> None:
        self.entries = entries
        self.setAccessibleName(
            listed(f"{one.low} – {one.label}" if one.low else one.label for one in entries)
        )
        self.updateGeometry()
        self.update()

    def _widths(self, entry: LegendEntry) -> tuple[int, int, int]:
        """Of the text before the swatch, the swatch, and the text after it."""
        metrics = QFontMetrics(self.font())
        after = metrics.horizontalAdvance(entry.label) + _SPACE
        if entry.low:
            return metrics.horizontalAdvance(entry.low) + _SPACE, _RAMP_WIDTH, after
        return 0, metrics.ascent(), after

    def sizeHint(self) -> QSize:
        width = sum(sum(self._widths(entry)) + 2 * _SPACE for entry in self.entries)
        return QSize(width, self.fontMetrics().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        left = self.width() - self.sizeHint().width()
        side = self.fontMetrics().ascent()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for entry in self.entries:
                before, width, after = self._widths(entry)
                left += 2 * _SPACE
                swatch = QRectF(left + before, (self.height() - side) // 2, width, side)
                if entry.low:
                    _paint_ramp(painter, swatch.adjusted(0, 2, 0, -2))
                else:
                    paint_cell(painter, swatch, entry.shade)
                painter.setPen(named_colour("muted"))
                paint_text(
                    painter, QRectF(left, 0, before, self.height()), entry.low, Qt.AlignmentFlag.AlignLeft
                )
                rest = QRectF(swatch.right(), 0, after, self.height())
                paint_text(painter, rest, entry.label, Qt.AlignmentFlag.AlignRight)
                left += before + width + after


def _paint_ramp(painter: QPainter, box: QRectF) -> None:
    ramp = QLinearGradient(box.topLeft(), box.topRight())
    for level in (0, 1):
        ramp.setColorAt(level, fill_of(Shade(Look.VALUE, level)))
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(ramp)
    painter.drawRoundedRect(box, _CORNER, _CORNER)
