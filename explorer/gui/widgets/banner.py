"""A message where it happened, with the buttons that deal with it."""

from PySide6.QtWidgets import QFrame, QLabel, QPushButton, QSizePolicy, QWidget

from explorer.core.messages import tr
from explorer.core.text import printable_lines
from explorer.gui.widgets import controls, labels, layouts, theme
from explorer.gui.widgets.flow import Flow
from explorer.gui.widgets.remedies import in_window_words
from explorer.gui.widgets.tokens import GAP, MARGIN, TIGHT

# For each tone, the names of its icon and of that icon's colour.
_ICONS = {
    "note": ("note", "accent"),
    "good": ("done", "green"),
    "warning": ("warning", "orange"),
    "error": ("warning", "error"),
}


class Banner(QFrame):
    """Hidden while it has no message. In a narrow place, `stacked` puts the buttons under the text."""

    def __init__(self, stacked: bool = False) -> None:
        super().__init__()
        self.message = labels.Label(wrap=True)
        self.message.setContentsMargins(0, TIGHT, 0, TIGHT)
        self._icon = QLabel()
        self._buttons = Flow()
        arrange = layouts.column if stacked else layouts.row
        content = arrange((self.message, 1), self._buttons, spacing=TIGHT)
        layouts.row(self._icon, (content, 1), on=self).setContentsMargins(MARGIN, TIGHT, GAP, TIGHT)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        theme.current.changed.connect(self._tint_icon)
        self.hide()

    def tell(self, message: str, tone: str = "note", *buttons: QWidget) -> None:
        """The tone is "note", "good", "warning" or "error"."""
        self.message.setText(printable_lines(in_window_words(message)))
        if not message:
            self.hide()
            return
        controls.set_look(self, "banner", tone)
        self._tint_icon()
        self._buttons.show_widgets(*buttons)
        self._buttons.setVisible(bool(buttons))
        self.show()

    def error(self, error: Exception) -> None:
        self.tell(str(error), "error")

    def dismiss_button(self) -> QPushButton:
        return controls.button(tr("Dismiss"), self.hide)

    def _tint_icon(self) -> None:
        if tone := self.property("banner"):
            self._icon.setPixmap(theme.small_icon(*_ICONS[tone]))
