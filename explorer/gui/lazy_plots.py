"""Loads the plots off the window's thread, and holds a plot's place until then."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Generic, TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget, QWidget

from explorer.gui.widgets import Label

W = TypeVar("W", bound=QWidget)


def preload(name: str) -> ModuleType:
    """Call this from the worker that computes what the plot will show."""
    return import_module(f"explorer.gui.plots.{name}")


class PlotPlace(QStackedWidget, Generic[W]):
    """Shows a line of text, or the plot, which is made when it is first needed."""

    def __init__(self, make: Callable[[], W]) -> None:
        super().__init__()
        self._make = make
        self.made: W | None = None
        self.message = Label(tone="muted", wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.message.setMargin(16)
        self.addWidget(self.message)

    def say(self, message: str) -> None:
        self.message.setText(message)
        self.setCurrentWidget(self.message)

    def plot(self) -> W:
        if self.made is None:
            self.made = self._make()
            self.addWidget(self.made)
        self.setCurrentWidget(self.made)
        return self.made
