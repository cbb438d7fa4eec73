"""Loads the code that edits on a worker, which takes half of the time off the page's first turn."""

from importlib import import_module

from PySide6.QtCore import QObject, QTimer

from explorer.core.progress import Progress
from explorer.gui.tasks import background

_AFTER_OPENING_MILLISECONDS = 400
# None of them uses Qt, whose classes must not be made on two threads at once.
_MODULES = (
    *(f"edits.{name}" for name in ("decay", "groups", "rates", "settings", "state")),
    *(f"documents.optimizer.{name}" for name in ("filtering", "mapping", "words")),
    "training.schedulers.forecast",
)


def preload_editing(owner: QObject) -> None:
    def load() -> None:
        for name in _MODULES:
            import_module(f"explorer.{name}")

    def start() -> None:
        background.run(owner, load, Progress(), lambda future: future.result())

    QTimer.singleShot(_AFTER_OPENING_MILLISECONDS, owner, start)
