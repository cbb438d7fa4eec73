"""The line under a comparison's headline, which unfolds if it has more to say than fits."""

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from explorer.core.messages import tr
from explorer.gui.widgets import labels, layouts
from explorer.gui.widgets.chips import Chip


class Details(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._line = labels.ElidedLabel(tone="muted")
        self._whole = labels.Label(tone="muted", wrap=True)
        # TRANSLATORS: unfolds a line of text that is cut short.
        self.more = Chip(tr("More"), self._fold, checkable=True)
        layouts.row((self._line, 1), (self._whole, 1), self.more, on=self)

    def text(self) -> str:
        return self._whole.text()

    def tell(self, message: str) -> None:
        self._line.setText(message)
        self._whole.setText(message)
        self.setVisible(bool(message))
        self._fold()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fold()

    def _fold(self) -> None:
        is_long = self.fontMetrics().horizontalAdvance(self.text()) > self.width()
        unfolded = is_long and self.more.isChecked()
        self.more.setVisible(is_long)
        self._line.setVisible(not unfolded)
        self._whole.setVisible(unfolded)
