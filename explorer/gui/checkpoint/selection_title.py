"""Names what is selected in the tree, beside the way back to the overview."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from explorer.core.messages import tr
from explorer.core.text import printable
from explorer.gui.widgets import labels, layouts
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.tokens import TIGHT, TITLE


class SelectionTitle(QWidget):
    back_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.back = Chip("← " + tr("Overview"), self.back_wanted.emit)
        self.back.setToolTip(tr("Back to the whole checkpoint (Esc)"))
        self.title = labels.ElidedLabel(bold=True, scale=TITLE)
        self.title.elide = Qt.TextElideMode.ElideMiddle
        self.facts = labels.Label(tone="muted", wrap=True)
        layouts.column(layouts.row(self.back, (self.title, 1)), self.facts, on=self, spacing=TIGHT)

    def tell(self, title: str, *facts: str) -> None:
        self.title.setText(printable(title))
        self.facts.setText("\n".join(labels.one_line(fact) for fact in facts if fact))
        self.facts.setVisible(any(facts))
