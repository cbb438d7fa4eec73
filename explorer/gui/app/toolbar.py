"""The toolbar, whose icons follow the colour scheme."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSizePolicy, QToolBar, QWidget

from explorer.core.messages import tr
from explorer.gui.widgets import theme


class Toolbar(QToolBar):
    def __init__(self) -> None:
        super().__init__(tr("Toolbar"))
        self._icons: dict[QAction, str] = {}
        self.setMovable(False)
        self.setIconSize(QSize(18, 18))
        self.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.toggleViewAction().setVisible(False)
        theme.current.changed.connect(self._tint_icons)

    def add(self, action: QAction, title: str, icon: str) -> None:
        """The button keeps `title` whatever the action's menu entry says."""
        self._icons[action] = icon
        action.setIconText(title)
        action.setIcon(theme.icon(icon))
        action.setIconVisibleInMenu(False)
        self.addAction(action)

    def add_at_far_end(self, widget: QWidget) -> None:
        gap = QWidget()
        gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.addWidget(gap)
        self.addWidget(widget)

    def _tint_icons(self) -> None:
        for action, icon in self._icons.items():
            action.setIcon(theme.icon(icon))
