"""A message where it happened, with the buttons that deal with it."""

from PySide6.QtWidgets import QFrame, QLabel, QPushButton, QSizePolicy, QWidget

from explorer.core.messages import tr
from explorer.core.text import printable_lines
from explorer.gui.widgets import controls, labels, layouts, theme
from explorer.gui.widgets.remedies import in_window_words

_ICON_SIZE = 16


class Banner(QFrame):
    """Hidden while it has no message."""

    def __init__(self) -> None:
        super().__init__()
        self.message = labels.Label(wrap=True)
        self._icon = QLabel()
        self._buttons = layouts.row(spacing=6)
        layouts.row(self._icon, (self.message, 1), self._buttons, on=self).setContentsMargins(8, 4, 6, 4)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.hide()

    def tell(self, message: str, tone: str = "note", *buttons: QWidget) -> None:
        """The tone is "note", "warning" or "error"."""
        colours = theme.colours()
        colour = {"error": colours.error, "warning": colours.orange}.get(tone, colours.accent)
        icon = theme.icon("note" if tone == "note" else "warning", colour)
        self._icon.setPixmap(icon.pixmap(_ICON_SIZE))
        self.message.setText(printable_lines(in_window_words(message)))
        controls.set_look(self, "banner", tone)
        layouts.clear(self._buttons)
        for button in buttons:
            self._buttons.addWidget(button)
        self.setVisible(bool(message))

    def error(self, error: Exception) -> None:
        self.tell(str(error), "error")

    def dismiss_button(self) -> QPushButton:
        return controls.button(tr("Dismiss"), self.hide)
