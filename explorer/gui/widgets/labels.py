"""Widgets that show text. They read none of it as markup, and spell its remedies in the window's words."""

import html

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QLabel, QPlainTextEdit

from explorer.core.text import printable, printable_lines
from explorer.gui.widgets import theme
from explorer.gui.widgets.remedies import in_window_words

_MAX_TIP = 2000


def one_line(message: str) -> str:
    """Safe to show, to cut and to join. On its own, `printable` could leave a remedy as a flag."""
    return printable(in_window_words(message))


def tip(message: str) -> str:
    """For `setToolTip`, which would take a file's text for markup."""
    if not message:
        return ""
    shown = printable_lines(in_window_words(message)[:_MAX_TIP])
    return f"<p style='white-space:pre-wrap'>{html.escape(shown)}</p>"


class Label(QLabel):
    def __init__(
        self, text: str = "", tone: str = "", wrap: bool = False, bold: bool = False, scale: float = 1
    ) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        self.setProperty("tone", tone)
        self.setWordWrap(wrap)
        if wrap:
            self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            # A long unbroken key must not widen the window.
            self.setMinimumWidth(80)
        if bold or scale != 1:
            self.setFont(theme.font(scale, bold))

    def setText(self, text: str) -> None:
        super().setText(in_window_words(text))


class ElidedLabel(Label):
    """One line that gives way when there is no room, with the whole of it in the tooltip."""

    elide = Qt.TextElideMode.ElideRight

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(tip(text))

    def minimumSizeHint(self) -> QSize:
        return QSize(40, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        shown = self.fontMetrics().elidedText(self.text(), self.elide, self.contentsRect().width())
        with QPainter(self) as painter:
            painter.setPen(self.palette().color(QPalette.ColorRole.WindowText))
            painter.drawText(self.contentsRect(), self.alignment(), shown)


class TextView(QPlainTextEdit):
    def __init__(self, name: str, code: bool = False) -> None:
        super().__init__(readOnly=True)
        self.setAccessibleName(name)
        self.setTabChangesFocus(True)
        if code:
            self.setFont(theme.code_font())
            self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)

    def setPlainText(self, text: str) -> None:
        super().setPlainText(in_window_words(text))
