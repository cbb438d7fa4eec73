"""The Qt application: its look, its last-resort error dialog, and its event loop."""

import gc
import signal
import sys
import traceback
from concurrent.futures import Future
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from explorer import __version__
from explorer.core.resources import resource
from explorer.gui import dialogs, theme
from explorer.gui.loading import Loaded
from explorer.gui.tab import Side
from explorer.gui.window import TITLE, MainWindow

_COLLECT_MILLISECONDS = 250
_YOUNG_GARBAGE = 20_000
_LARGE_TREE = 150_000


def configure(application: QApplication) -> None:
    application.setOrganizationName("checkpoint-explorer")
    application.setApplicationName("checkpoint-explorer")
    application.setApplicationVersion(__version__)
    application.setDesktopFileName("checkpoint-explorer")
    application.setWindowIcon(QIcon(str(resource("icons/app.svg"))))
    theme.install(application)


def run(loading: list[tuple[Path, Future[Loaded]]], compared: list[Path] | None) -> int:
    application = QApplication([TITLE])
    configure(application)
    sys.excepthook = _show_crash
    window = MainWindow()
    for path, future in loading:
        window.open(path, future)
    if compared:
        window.compare(*(Side(path.absolute()) for path in compared))
    window.show()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: application.exit())
    # The timer also gives Python the chance to notice those signals.
    collector = QTimer(application, interval=_COLLECT_MILLISECONDS)
    collector.timeout.connect(_collect)
    collector.start()
    status = application.exec()
    window.jobs.queue.close()
    return status


def _collect() -> None:
    """Trees have no cycles to speak of, and looking through a large one would stall the window."""
    new = gc.get_count()[0]
    if new > _LARGE_TREE:
        gc.freeze()
    elif new > _YOUNG_GARBAGE:
        gc.collect(0)


def _show_crash(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    details = "".join(traceback.format_exception(kind, error, trace))
    if sys.stderr:
        sys.stderr.write(details)
    dialogs.show_bug(QApplication.activeWindow(), details)
