"""What stands at the far end of the row of tabs: the filter, Compare and Export."""

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QLineEdit, QPushButton, QWidget

from explorer.core.messages import tr
from explorer.gui.widgets import controls, layouts
from explorer.gui.widgets.tokens import WIDE

_FILTER_DIGITS = 30


class Toolbar(QWidget):
    def __init__(self, compare: QAction, export: QAction) -> None:
        super().__init__()
        self.filter = QLineEdit(placeholderText=tr("Filter   Ctrl+F"), clearButtonEnabled=True)
        self.filter.setAccessibleName(tr("Filter keys"))
        self.filter.setFixedWidth(_FILTER_DIGITS * self.fontMetrics().horizontalAdvance("0"))
        buttons = (_button(tr("Compare"), compare), _button(tr("Export"), export, primary=True))
        # The margin leaves room for the button that follows the last tab.
        layouts.row(self.filter, *buttons, on=self).setContentsMargins(2 * WIDE, 0, 0, 0)


def _button(title: str, action: QAction, primary: bool = False) -> QPushButton:
    button = controls.button(title, action.trigger, primary)
    button.setToolTip(action.shortcut().toString())
    action.enabledChanged.connect(button.setEnabled)
    return button
