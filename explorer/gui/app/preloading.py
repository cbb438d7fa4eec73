"""Imports the other pages and the dialogs ahead of their first use, which would otherwise stall."""

from importlib import import_module

from PySide6.QtCore import QObject, QTimer

from explorer.core.progress import Progress
from explorer.gui.app.tabs import OpenTabs
from explorer.gui.saving.importing import EXPORT_MODULES
from explorer.gui.tasks import background

_WAIT_MILLISECONDS = 300
# A worker takes these. It must not take Qt's classes, which crash if two threads make them at once.
_WITHOUT_QT = (
    *(f"edits.{name}" for name in ("decay", "groups", "rates", "settings", "state")),
    *(f"documents.optimizer.{name}" for name in ("filtering", "mapping", "words")),
    "training.schedulers.forecast",
    *(f"analysis.diff.{name}" for name in ("change_map", "measure", "headline.summary")),
    "analysis.history.run_history",
    *EXPORT_MODULES,
    "documents.average_sources",
    "documents.comparison",
)
# Each takes a turn of its own on the window's thread.
_WITH_QT = (
    "gui.checkpoint.tab",
    "gui.checkpoint.optimizer.page",
    "gui.compare.tab",
    "gui.history.tab",
    "gui.export.dialog",
    "gui.average.dialog",
    "gui.fit.dialog",
)


def preload_pages(tabs: OpenTabs) -> None:
    """Not while a file is opening, which it would slow."""

    def load() -> None:
        for name in _WITHOUT_QT:
            import_module(f"explorer.{name}")

    def start() -> None:
        if tabs.current and not tabs.current.ready:
            preload_pages(tabs)
        else:
            background.run(tabs, load, Progress(), lambda _: _import_in_turns(tabs, *_WITH_QT))

    QTimer.singleShot(_WAIT_MILLISECONDS, tabs, start)


def _import_in_turns(owner: QObject, first: str, *others: str) -> None:
    import_module(f"explorer.{first}")
    if others:
        QTimer.singleShot(1, owner, lambda: _import_in_turns(owner, *others))
