"""Loads the plots off the window's thread, and holds a plot's place until then."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Generic, TypeVar

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QStackedWidget, QWidget

from explorer.core.errors import Cancelled
from explorer.gui.widgets.labels import Label
from explorer.gui.widgets.tokens import MARGIN

W = TypeVar("W", bound=QWidget)

_QT_MODULES = ("QtCore", "QtGui", "QtWidgets", "QtSvg", "QtOpenGL", "QtOpenGLWidgets", "QtTest")
AFTER_FIRST_PAINT_MILLISECONDS = 150
_SLICE_SECONDS = 0.015
_WAIT_SECONDS = 0.1
_qt_classes_made = threading.Event()


def _qt_classes() -> Iterator[object]:
    for module_name in _QT_MODULES:
        module = import_module(f"PySide6.{module_name}")
        for name in dir(module):
            yield getattr(module, name)


@cache
def _make_qt_classes() -> None:
    """PySide makes a class on first use, and crashes if two threads are at it. pyqtgraph uses them all."""
    pending = _qt_classes()

    def make_some() -> None:
        end = time.monotonic() + _SLICE_SECONDS
        for _ in pending:
            if time.monotonic() > end:
                QTimer.singleShot(0, make_some)
                return
        _qt_classes_made.set()

    QTimer.singleShot(AFTER_FIRST_PAINT_MILLISECONDS, make_some)


def preload(name: str) -> ModuleType:
    """A module of this package. Call it first from the worker that computes what the plot will show."""
    while not _qt_classes_made.wait(_WAIT_SECONDS):
        if not threading.main_thread().is_alive():
            raise Cancelled
    return import_module(f"explorer.gui.plots.{name}")


class PlotPlace(QStackedWidget, Generic[W]):
    """Shows a line of text, or the plot, which is made when it is first needed."""

    def __init__(self, make: Callable[[], W]) -> None:
        super().__init__()
        _make_qt_classes()
        self._make = make
        self.made: W | None = None
        self.message = Label(tone="muted", wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.message.setMargin(MARGIN)
        self.addWidget(self.message)

    def say(self, message: str) -> None:
        self.message.setText(message)
        self.setCurrentWidget(self.message)

    def prepare(self) -> W:
        """Makes the plot, and leaves the text in view."""
        if self.made is None:
            self.made = self._make()
            self.addWidget(self.made)
        return self.made

    def plot(self) -> W:
        """Brings the plot into view."""
        made = self.prepare()
        self.setCurrentWidget(made)
        return made
