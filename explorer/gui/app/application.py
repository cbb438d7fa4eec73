"""The Qt application: its look, its last-resort error dialog, and its event loop."""

from __future__ import annotations

import os
import signal
import sys
import traceback
from functools import cache, partial
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QObject, Qt, QTimer, qVersion
from PySide6.QtGui import QFileOpenEvent, QIcon
from PySide6.QtWidgets import QApplication

from explorer import __version__
from explorer.core import speed
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.resources import resource
from explorer.desktop.file_types import NAME, TITLE
from explorer.gui import language, settings
from explorer.gui.app.instance import ACTIVATION_TOKEN, Instance, OpenRequest
from explorer.gui.app.preloading import preload_pages
from explorer.gui.app.window import MainWindow
from explorer.gui.plots.lazy_plots import AFTER_FIRST_PAINT_MILLISECONDS
from explorer.gui.tasks import memory
from explorer.gui.widgets import dialogs, theme

if TYPE_CHECKING:
    from explorer.documents.loading import EarlyLoad


def make_application() -> QApplication:
    # As an argument, the style spares PySide making QStyle's hundreds of constants.
    application = QApplication([TITLE, "-style", "fusion"])
    settings.name_the_application()
    language.translate_qt(application)
    if families := language.font_families():
        font = application.font()
        font.setFamilies([*families, font.family()])
        application.setFont(font)
    application.setApplicationVersion(__version__)
    application.setDesktopFileName(NAME)
    application.setWindowIcon(QIcon(str(resource("icons/app.svg"))))
    theme.install(application)
    return application


def run(instance: Instance, request: OpenRequest, early: dict[Location, EarlyLoad]) -> int:
    application = make_application()
    sys.excepthook = _show_crash
    window = MainWindow()
    QTimer.singleShot(
        AFTER_FIRST_PAINT_MILLISECONDS, lambda: instance.listen(partial(_bring_forward, window))
    )
    if sys.platform == "darwin":
        application.installEventFilter(FinderOpens(window))
    window.tabs.open(*request.opened, compared=request.compared, early=early)
    window.show()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: application.exit())
    # Its timer also gives Python the chance to notice those signals.
    keep_responsive(window)
    status = application.exec()
    instance.close()
    window.jobs.queue.close()
    return status


def _bring_forward(window: MainWindow, request: OpenRequest) -> None:
    window.tabs.open(*request.opened, compared=request.compared)
    if request.token:
        os.environ[ACTIVATION_TOKEN] = request.token
    window.setWindowState(window.windowState() & ~Qt.WindowState.WindowMinimized)
    window.raise_()
    window.activateWindow()


class FinderOpens(QObject):
    """macOS sends a double-clicked file to the application as an event, not as an argument."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if isinstance(event, QFileOpenEvent) and event.file():
            _bring_forward(self._window, OpenRequest([Path(event.file())], []))
            return True
        return False


def keep_responsive(window: MainWindow) -> None:
    speed.switch_threads_often()
    memory.collect_regularly(window)
    preload_pages(window.tabs)


def _show_crash(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    _show_once("".join(traceback.format_exception(kind, error, trace)))


@cache
def _show_once(details: str) -> None:
    """A fault in painting comes again with every frame."""
    if sys.stderr:
        sys.stderr.write(details)
    # Not translated: it is for a bug report.
    about = f"{TITLE} {__version__}, Python {sys.version.split()[0]}, Qt {qVersion()}, {sys.platform}"
    message = tr(
        "Checkpoint Explorer ran into a fault of its own. Your files are untouched. These details will "
        "help to fix it."
    )
    dialogs.show_text(
        QApplication.activeWindow(), tr("Something went wrong"), message, f"{about}\n\n{details}"
    )
