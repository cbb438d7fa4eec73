"""Small widgets that several pages use. None of them reads a file's text as markup."""

import html
from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QGuiApplication, QKeySequence, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLabel,
    QLayout,
    QMenu,
    QPlainTextEdit,
    QPushButton,
    QSizePolicy,
    QSplitter,
    QVBoxLayout,
    QWidget,
)

from explorer.core.text import printable_lines
from explorer.gui import settings
from explorer.gui.widgets import theme

W = TypeVar("W", bound=QWidget)
_MAX_TIP = 2000


def tip(text: str) -> str:
    return (
        f"<p style='white-space:pre-wrap'>{html.escape(printable_lines(text[:_MAX_TIP]))}</p>" if text else ""
    )


def literal(text: str) -> str:
    """For buttons, tabs and menus, where & marks a shortcut."""
    return text.replace("&", "&&")


def copy(text: str) -> None:
    QGuiApplication.clipboard().setText(text)


def configured(widget: W, **properties: object) -> W:
    """Qt's constructors take any property, but their type stubs do not."""
    for name, value in properties.items():
        widget.setProperty(name, value)
    return widget


def set_look(widget: QWidget, name: str, value: object) -> None:
    """Change a property that the style sheet goes by."""
    widget.setProperty(name, value)
    if widget.testAttribute(Qt.WidgetAttribute.WA_WState_Polished):
        widget.style().unpolish(widget)
        widget.style().polish(widget)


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
            font = self.font()
            font.setBold(bold)
            font.setPointSizeF(font.pointSizeF() * scale)
            self.setFont(font)


class ElidedLabel(Label):
    """One line that gives way when there is no room, with the whole of it in the tooltip."""

    elide = Qt.TextElideMode.ElideRight

    def setText(self, text: str) -> None:
        super().setText(text)
        self.setToolTip(tip(text))

    def minimumSizeHint(self) -> QSize:
        return QSize(40, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        shown = self.fontMetrics().elidedText(self.text(), self.elide, self.width())
        with QPainter(self) as painter:
            painter.setPen(self.palette().color(QPalette.ColorRole.WindowText))
            painter.drawText(self.rect(), self.alignment(), shown)


def button(text: str, pressed: Callable[[], Any], primary: bool = False) -> QPushButton:
    made = QPushButton(text)
    made.setProperty("primary", primary)
    made.setAutoDefault(False)
    made.clicked.connect(lambda: pressed())
    return made


def action(
    owner: QWidget, text: str, run: Callable[[], Any], keys: QKeySequence.StandardKey | str = ""
) -> QAction:
    """Added to `owner`, which is a menu, a toolbar or the widget whose shortcut it is."""
    made = QAction(text, owner)
    made.setShortcut(QKeySequence(keys))
    made.triggered.connect(lambda: run())
    owner.addAction(made)
    return made


def popup_menu(owner: QWidget) -> QMenu:
    menu = QMenu(owner)
    menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return menu


Item = QWidget | QLayout | None | tuple[QWidget | QLayout, int]


def _filled(layout: QBoxLayout, items: tuple[Item, ...], margin: int, spacing: int) -> None:
    """None is a stretch, and (item, n) stretches the item."""
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for entry in items:
        item, stretch = entry if isinstance(entry, tuple) else (entry, 0)
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QLayout):
            layout.addLayout(item, stretch)
        else:
            layout.addWidget(item, stretch)


def row(*items: Item, on: QWidget | None = None, margin: int = 0, spacing: int = 8) -> QHBoxLayout:
    layout = QHBoxLayout(on) if on else QHBoxLayout()
    _filled(layout, items, margin, spacing)
    return layout


def column(*items: Item, on: QWidget | None = None, margin: int = 0, spacing: int = 6) -> QVBoxLayout:
    layout = QVBoxLayout(on) if on else QVBoxLayout()
    _filled(layout, items, margin, spacing)
    return layout


def panel(*items: Item, margin: int = 0) -> QWidget:
    made = QWidget()
    column(*items, on=made, margin=margin)
    return made


def splitter(name: str, *panes: tuple[QWidget, int], vertical: bool = False) -> QSplitter:
    """Each pane comes with its share of the room. What the user drags is remembered under `name`."""
    made = QSplitter(Qt.Orientation.Vertical if vertical else Qt.Orientation.Horizontal)
    made.setChildrenCollapsible(False)
    for pane, _ in panes:
        made.addWidget(pane)
    saved = [int(size) for size in settings.text(f"layout/{name}").split() if size.isdecimal()]
    shares = saved if len(saved) == len(panes) and all(saved) else [share for _, share in panes]
    # Sizes below a pane's minimum would count as that minimum, and spoil the shares.
    made.setSizes([100_000 * share // sum(shares) for share in shares])
    made.splitterMoved.connect(lambda: settings.remember(f"layout/{name}", " ".join(map(str, made.sizes()))))
    return made


def clear(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()


class Banner(QFrame):
    """A message where it happened, with the buttons that deal with it. Hidden while it has none."""

    def __init__(self) -> None:
        super().__init__()
        self.message = Label(wrap=True)
        self._icon = QLabel()
        self._buttons = row(spacing=6)
        row(self._icon, (self.message, 1), self._buttons, on=self).setContentsMargins(8, 4, 6, 4)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.hide()

    def tell(self, message: str, tone: str = "note", *controls: QWidget) -> None:
        colours = theme.colours()
        colour = {"error": colours.error, "warning": colours.orange}.get(tone, colours.accent)
        self._icon.setPixmap(theme.icon("note" if tone == "note" else "warning", colour).pixmap(16))
        self.message.setText(printable_lines(message))
        set_look(self, "banner", tone)
        clear(self._buttons)
        for control in controls:
            self._buttons.addWidget(control)
        self.setVisible(bool(message))

    def error(self, error: Exception) -> None:
        self.tell(str(error), "error")


class TextView(QPlainTextEdit):
    def __init__(self, name: str, code: bool = False) -> None:
        super().__init__(readOnly=True)
        self.setAccessibleName(name)
        self.setTabChangesFocus(True)
        if code:
            self.setFont(theme.code_font())
            self.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
