"""Paints the cells of a tree's rows: arrows, names, badges, bars and text."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRect, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter

from explorer.core.text import printable
from explorer.gui.widgets import theme
from explorer.gui.widgets.remedies import in_window_words
from explorer.gui.widgets.tables import LEFT

# Its text, and the name of a theme colour.
Badge = tuple[str, str]

# For each level of depth, and for the arrow.
INDENT = 16
_GAP = 8
_BADGE_PADDING = 10
_BADGE_RADIUS = 4
_BAR_ALPHA = 70
_NARROWEST_TEXT = 8
_MAX_TEXT = 400
_OPEN_ARROW = ((-4, -2), (4, -2), (0, 3))
_CLOSED_ARROW = ((-2, -4), (3, 0), (-2, 4))


class TreePainter:
    def __init__(self, painter: QPainter, metrics: QFontMetrics) -> None:
        self._painter = painter
        self._metrics = metrics

    def text(
        self,
        cell: QRect,
        words: str,
        colour: str,
        alignment: Qt.AlignmentFlag = LEFT,
        elide: Qt.TextElideMode = Qt.TextElideMode.ElideRight,
    ) -> int:
        """Returns the width used."""
        if not words or cell.width() < _NARROWEST_TEXT:
            return 0
        shown = self._metrics.elidedText(printable(in_window_words(words)[:_MAX_TEXT]), elide, cell.width())
        self._painter.setPen(theme.named_colour(colour))
        self._painter.drawText(cell, alignment, shown)
        return self._metrics.horizontalAdvance(shown)

    def bar(self, cell: QRect, share: float) -> None:
        if share > 0:
            colour = QColor(theme.colours().blue)
            colour.setAlpha(_BAR_ALPHA)
            width = max(1, round(cell.width() * min(share, 1)))
            self._painter.fillRect(cell.left(), cell.top() + 4, width, cell.height() - 8, colour)

    def arrow(self, cell: QRect, is_open: bool) -> None:
        x = cell.left() + 5
        y = cell.center().y() + 1
        corners = _OPEN_ARROW if is_open else _CLOSED_ARROW
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(QColor(theme.colours().muted))
        self._painter.drawPolygon([QPointF(x + dx, y + dy) for dx, dy in corners])

    def name(self, cell: QRect, name: str, badges: Sequence[Badge], remark: str) -> None:
        """The name gives way to the badges, and the remark takes what room is left."""
        widths = [self._metrics.horizontalAdvance(words) + _BADGE_PADDING for words, _ in badges]
        room = cell.adjusted(0, 0, -sum(width + _GAP for width in widths), 0)
        rest = QRect(cell)
        rest.setLeft(cell.left() + self.text(room, name, "text", elide=Qt.TextElideMode.ElideMiddle) + _GAP)
        for (words, colour), width in zip(badges, widths, strict=True):
            box = QRect(rest.left(), rest.top() + 3, width, rest.height() - 6)
            self._painter.setPen(theme.named_colour(colour))
            self._painter.setBrush(Qt.BrushStyle.NoBrush)
            self._painter.drawRoundedRect(box, _BADGE_RADIUS, _BADGE_RADIUS)
            self._painter.drawText(box, Qt.AlignmentFlag.AlignCenter, words)
            rest.setLeft(box.right() + _GAP)
        self.text(rest, remark, "muted")
