"""Keeps the first export from stalling the window."""

import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from PySide6.QtWidgets import QApplication, QWidget

from explorer.gui.tasks.background import ask_quickly

_EXPORTS = "explorer.api.exporting"


def when_exports_are_imported(owner: QWidget, then: Callable[[], Any]) -> None:
    """They take a quarter of a second, and a worker may spend it, since they use no Qt."""

    def go_on(_: object) -> None:
        # A second click meanwhile must not open a second dialog.
        if QApplication.activeModalWidget() is None:
            then()

    if _EXPORTS in sys.modules:
        then()
    else:
        ask_quickly(owner, partial(import_module, _EXPORTS), go_on)
