"""Buttons, actions and menus, and the properties that any widget takes."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QGuiApplication, QKeySequence
from PySide6.QtWidgets import QAbstractScrollArea, QMenu, QPushButton, QWidget

W = TypeVar("W", bound=QWidget)


def literal(text: str) -> str:
    """For buttons, tabs and menus, where & marks a shortcut."""
    return text.replace("&", "&&")


def without_mnemonic(label: str) -> str:
    """A Chinese label has it at its end, as (&F)."""
    return re.sub(r"\(&.\)|&", "", label)


def copy(text: str) -> None:
    QGuiApplication.clipboard().setText(text)


def configured(widget: W, **properties: object) -> W:
    """Qt's constructors take any property, but their type stubs do not."""
    for name, value in properties.items():
        widget.setProperty(name, value)
    return widget


def set_look(widget: QWidget, name: str, value: object) -> None:
    """Changes a property that the style sheet goes by."""
    is_new = (widget.property(name) or None) != (value or None)
    widget.setProperty(name, value)
    if is_new and widget.testAttribute(Qt.WidgetAttribute.WA_WState_Polished):
        # Any sheet makes Qt look again. Asking its style to would have PySide make QStyle's 600 constants.
        widget.setStyleSheet(" ")


def own_viewport(area: QAbstractScrollArea) -> None:
    """Asked for the one that Qt made, PySide makes every class of widget to find its type: 15 ms."""
    area.setViewport(QWidget())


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
