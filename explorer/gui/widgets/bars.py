"""A bar in a table's cell, beside the figure that it pictures."""

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRect, QRectF, Qt
from PySide6.QtGui import QFontMetrics, QPainter
from PySide6.QtWidgets import QStyledItemDelegate, QStyleOptionViewItem

from explorer.gui.widgets import theme
from explorer.gui.widgets.tokens import GAP

# The role under which a model gives how full the bar is.
SHARE = Qt.ItemDataRole.UserRole
_THICKNESS = 8
# Room kept for the figure at the right of the bar.
_FIGURE_DIGITS = 9


def paint_bar(painter: QPainter, cell: QRect, metrics: QFontMetrics, share: float) -> None:
    room = cell.width() - _FIGURE_DIGITS * metrics.horizontalAdvance("0") - 2 * GAP
    if room > 0 and share > 0:
        length = max(room * min(share, 1), _THICKNESS / 2)
        bar = QRectF(cell.left() + GAP, QRectF(cell).center().y() - _THICKNESS / 2, length, _THICKNESS)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.named_colour("accent"))
        painter.drawRoundedRect(bar, _THICKNESS / 2, _THICKNESS / 2)
        painter.restore()


class BarCell(QStyledItemDelegate):
    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        super().paint(painter, option, index)
        paint_bar(painter, option.rect, option.fontMetrics, index.data(SHARE) or 0)
