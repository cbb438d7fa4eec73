"""Keeps the first export from stalling the window."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from PySide6.QtWidgets import QApplication, QWidget

from explorer.gui.tasks.background import ask_quickly

EXPORT_MODULES = (
    "api.exporting",
    "output.saving.edits",
    "output.planning.fit",
    "output.stages.lora.adapters",
)


def when_exports_are_imported(owner: QWidget, then: Callable[[], Any]) -> None:
    """They take a quarter of a second, and a worker may spend it, since they use no Qt."""

    def go_on(_: object) -> None:
        # A second click meanwhile must not open a second dialog.
        if QApplication.activeModalWidget() is None:
            then()

    names = [f"explorer.{name}" for name in EXPORT_MODULES]
    if all(name in sys.modules for name in names):
        then()
    else:
        ask_quickly(owner, lambda: list(map(import_module, names)), go_on)
