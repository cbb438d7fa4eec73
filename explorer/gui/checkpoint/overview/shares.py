"""A bar that shows where the bytes go, with each share's name inside it."""

from collections import Counter
from collections.abc import Mapping
from itertools import accumulate

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from explorer.core import text
from explorer.core.messages import tr
from explorer.gui.widgets import labels, theme
from explorer.gui.widgets.tokens import GAP, SMALL, TIGHT

_MAX_SHARES = 5
# A smaller share would be shown as 0%.
_SMALLEST = 0.005
# Of the colour, from the largest share on. Text has to stand out on each.
_OPACITIES = (1.0, 0.45, 0.33, 0.24, 0.17, 0.11)


class SharesBar(QWidget):
    def __init__(self, name: str, colour: str) -> None:
        super().__init__()
        self._colour = colour
        self.shares: dict[str, int] = {}
        self.setAccessibleName(name)
        self.setFont(theme.font(SMALL))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)

    def show_sizes(self, sizes: Mapping[str, int]) -> None:
        total = sum(sizes.values())
        largest = Counter(sizes).most_common(_MAX_SHARES)
        self.shares = {name: size for name, size in largest if size > _SMALLEST * total}
        if (rest := total - sum(self.shares.values())) > _SMALLEST * total:
            self.shares[tr("the rest")] = rest
        self.setAccessibleDescription(text.listed(map(self._in_words, self.shares)))
        self.setToolTip(labels.tip("\n".join(map(self._in_words, self.shares))))
        self.update()

    def _percent(self, name: str) -> str:
        return f"{self.shares[name] / sum(self.shares.values()):.0%}"

    def _in_words(self, name: str) -> str:
        return f"{name} · {self._percent(name)} · {text.size(self.shares[name])}"

    def _boxes(self) -> dict[str, QRectF]:
        widths = [self.width() * size / sum(self.shares.values()) for size in self.shares.values()]
        return {
            name: QRectF(right - width, 0, max(width - 2, 1), self.height())
            for name, width, right in zip(self.shares, widths, accumulate(widths), strict=True)
        }

    def minimumSizeHint(self) -> QSize:
        return QSize(0, self.fontMetrics().height() + GAP)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for (name, box), opacity in zip(self._boxes().items(), _OPACITIES, strict=False):
                fill = theme.named_colour(self._colour)
                fill.setAlphaF(opacity)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(fill)
                painter.drawRoundedRect(box, TIGHT, TIGHT)
                painter.setPen(theme.named_colour("on_accent" if opacity == 1 else "text"))
                self._paint_label(painter, box.adjusted(TIGHT, 0, -TIGHT, 0), name)

    def _paint_label(self, painter: QPainter, box: QRectF, name: str) -> None:
        """On two lines if there is room for them. A narrow share goes without."""
        metrics, percent = self.fontMetrics(), self._percent(name)
        is_tall = box.height() >= 2 * metrics.height()
        room = box.width() - (0 if is_tall else metrics.horizontalAdvance(f"  {percent}"))
        shown = metrics.elidedText(text.printable(name), Qt.TextElideMode.ElideRight, int(room))
        if len(shown) > 2 or shown == name:
            painter.drawText(
                box, Qt.AlignmentFlag.AlignCenter, ("\n" if is_tall else "  ").join([shown, percent])
            )
