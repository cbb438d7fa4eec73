"""The row of tabs, with a button after the last one that opens another."""

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtWidgets import QTabWidget, QToolButton

from explorer.core.messages import tr
from explorer.gui.widgets import controls, theme
from explorer.gui.widgets.tokens import TITLE

_TITLE_DIGITS = 40


class TabRow(QTabWidget):
    another_wanted = Signal()

    def __init__(self) -> None:
        super().__init__(tabsClosable=True, movable=True)
        self.setObjectName("documents")
        self.setUsesScrollButtons(True)
        self.tabBar().setAccessibleName(tr("Open documents"))
        self.tabBar().installEventFilter(self)
        title = tr("Open…")
        self._plus = controls.configured(QToolButton(self), text="+", toolTip=title, accessibleName=title)
        self._plus.setFont(theme.font(TITLE))
        self._plus.clicked.connect(self.another_wanted)

    def show_title(self, number: int, title: str) -> None:
        """Too many tabs scroll. Qt would shorten each of them to three dots."""
        metrics = self.fontMetrics()
        widest = _TITLE_DIGITS * metrics.horizontalAdvance("0")
        self.setTabText(
            number, controls.literal(metrics.elidedText(title, Qt.TextElideMode.ElideMiddle, widest))
        )

    def turn(self, by: int) -> None:
        """To the next tab or the previous one, wrapping round at the ends."""
        self.setCurrentIndex((self.currentIndex() + by) % self.count())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            bar = self.tabBar().geometry()
            self._plus.setGeometry(bar.right() + 1, bar.top(), bar.height(), bar.height())
        return False
