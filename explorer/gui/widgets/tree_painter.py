"""Paints the cells of a tree's rows: arrows, names, badges, bars and text."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRect, Qt
from PySide6.QtGui import QColor, QFontMetrics, QPainter

from explorer.core.text import printable
from explorer.gui.widgets import theme
from explorer.gui.widgets.bars import paint_bar
from explorer.gui.widgets.remedies import in_window_words
from explorer.gui.widgets.table_model import LEFT
from explorer.gui.widgets.tokens import GAP

# Its text, and the name of a theme colour.
Badge = tuple[str, str]

# For each level of depth, and for the arrow.
INDENT = 16
_BADGE_PADDING = 14
_BADGE_ALPHA = 32
_NARROWEST_TEXT = 8
_MAX_TEXT = 400
_OPEN_ARROW = ((-4, -2), (4, -2), (0, 3))
_CLOSED_ARROW = ((-2, -4), (3, 0), (-2, 4))


class TreePainter:
    def __init__(self, painter: QPainter, metrics: QFontMetrics) -> None:
        self._painter = painter
        self._metrics = metrics
        self._is_struck = False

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
        self._painter.setPen(theme.named_colour("muted" if self._is_struck else colour))
        self._painter.drawText(cell, alignment, shown)
        return self._metrics.horizontalAdvance(shown)

    def bar(self, cell: QRect, share: float) -> None:
        paint_bar(self._painter, cell, self._metrics, share)

    def strike(self, is_struck: bool) -> None:
        """For the text that follows, which is then muted too."""
        if is_struck != self._is_struck:
            self._is_struck = is_struck
            font = self._painter.font()
            font.setStrikeOut(is_struck)
            self._painter.setFont(font)

    def arrow(self, cell: QRect, is_open: bool) -> None:
        x = cell.left() + 5
        y = cell.center().y() + 1
        corners = _OPEN_ARROW if is_open else _CLOSED_ARROW
        self._painter.setPen(Qt.PenStyle.NoPen)
        self._painter.setBrush(QColor(theme.colours().muted))
        self._painter.drawPolygon([QPointF(x + dx, y + dy) for dx, dy in corners])

    def name(self, cell: QRect, name: str, badges: Sequence[Badge], remark: str) -> None:
        """The name gives up to half its room to the badges, and the remark takes what room is left."""
        widths = [self._metrics.horizontalAdvance(words) + _BADGE_PADDING for words, _ in badges]
        room = QRect(cell)
        room.setWidth(max(cell.width() - sum(width + GAP for width in widths), cell.width() // 2))
        rest = QRect(cell)
        rest.setLeft(cell.left() + self.text(room, name, "text", elide=Qt.TextElideMode.ElideMiddle) + GAP)
        for (words, colour), width in zip(badges, widths, strict=True):
            if width > rest.width():
                return
            box = QRect(rest.left(), rest.top() + 3, width, rest.height() - 6)
            fill = theme.named_colour(colour)
            fill.setAlpha(_BADGE_ALPHA)
            self._painter.setPen(Qt.PenStyle.NoPen)
            self._painter.setBrush(fill)
            self._painter.drawRoundedRect(box, box.height() / 2, box.height() / 2)
            self._painter.setPen(theme.named_colour(colour))
            self._painter.drawText(box, Qt.AlignmentFlag.AlignCenter, words)
            rest.setLeft(box.right() + GAP)
        self.text(rest, remark, "muted")
