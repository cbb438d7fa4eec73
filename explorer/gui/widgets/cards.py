"""What a screen is made of: a headline, cards, figure tiles, and a statement for an empty pane."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QFrame, QSizePolicy, QWidget

from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.flow import Flow
from explorer.gui.widgets.tokens import FIGURE, GAP, HEADLINE, MARGIN, TIGHT, TITLE, WIDE

# Up to this many letters, a title does not give way to what is beside it.
_KEPT_LETTERS = 24


class Card(QFrame):
    """A rounded panel. `beside` goes at the far end of the title's row, which is left out if it is empty."""

    def __init__(
        self, title: str, *items: layouts.Item, beside: layouts.Item = None, margin: int = MARGIN
    ) -> None:
        super().__init__()
        self.title = labels.ElidedLabel(bold=True, scale=TITLE)
        self.body = layouts.column(*items, on=self, margin=margin)
        if beside is None:
            self.body.insertWidget(0, self.title)
        else:
            self.body.insertLayout(0, layouts.row(self.title, None, beside))
        self.title.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.show_title(title)

    def show_title(self, title: str) -> None:
        self.title.setText(labels.one_line(title))
        kept = self.title.text()[:_KEPT_LETTERS]
        self.title.setMinimumWidth(self.title.fontMetrics().horizontalAdvance(kept) + TIGHT)
        self.title.setVisible(bool(title))
        self.setAccessibleName(self.title.text())


class _Line(labels.Label):
    """Wraps only where one line does not fit."""

    def sizeHint(self) -> QSize:
        width = self.fontMetrics().horizontalAdvance(self.text()) + TIGHT
        # Letters that come from another font can make the line taller than its own font says.
        return QSize(width, self.heightForWidth(width))


class Headline(Flow):
    """The answer in large type. The subtitle stands beside it, or below if there is no room."""

    def __init__(self, title: str = "", subtitle: str = "") -> None:
        self.title = _Line(wrap=True, bold=True, scale=HEADLINE)
        self.subtitle = _Line(wrap=True, tone="muted")
        super().__init__(self.title, self.subtitle)
        large, small = self.title.fontMetrics(), self.subtitle.fontMetrics()
        # So that both stand on one baseline.
        self.subtitle.setContentsMargins(
            0, large.ascent() - small.ascent(), 0, large.descent() - small.descent()
        )
        self.tell(title, subtitle)

    def tell(self, title: str, subtitle: str = "", tone: str = "") -> None:
        self.title.setText(labels.one_line(title))
        controls.set_look(self.title, "tone", tone)
        self.subtitle.setText(labels.one_line(subtitle))
        self.subtitle.setVisible(bool(subtitle))


class Tile(Card):
    """One figure under its caption."""

    def __init__(self, caption: str, figure: str = "", tone: str = "") -> None:
        self.caption = labels.ElidedLabel(labels.one_line(caption), tone="muted")
        self.figure = labels.ElidedLabel(bold=True, scale=FIGURE)
        super().__init__("", self.caption, self.figure)
        self.body.setSpacing(TIGHT)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self.setAccessibleName(self.caption.text())
        self.tell(figure, tone)

    def tell(self, figure: str, tone: str = "") -> None:
        self.figure.setText(labels.one_line(figure))
        controls.set_look(self.figure, "tone", tone)


class Statement(QWidget):
    """Stands in the middle of a pane that has nothing to show, and says why."""

    def __init__(self, title: str = "", detail: str = "", *buttons: QWidget) -> None:
        super().__init__()
        self.title = labels.Label(wrap=True, bold=True, scale=TITLE)
        self.detail = labels.Label(wrap=True, tone="muted")
        self._buttons = layouts.row()
        for label in (self.title, self.detail):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        centred = layouts.row(None, self._buttons, None)
        layouts.column(None, self.title, self.detail, centred, None, on=self).setContentsMargins(
            WIDE, GAP, WIDE, GAP
        )
        self.tell(title, detail, *buttons)

    def tell(self, title: str, detail: str = "", *buttons: QWidget) -> None:
        self.title.setText(title)
        self.detail.setText(detail)
        self.detail.setVisible(bool(detail))
        layouts.clear(self._buttons)
        for button in buttons:
            self._buttons.addWidget(button)
