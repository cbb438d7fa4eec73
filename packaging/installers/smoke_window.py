"""Drives the frozen window from inside, so that one smoke test serves every system. The probe runs it.

Its arguments are the window's, and its language is Chinese. It saves screenshots in the current folder,
and exits with 1 on a fault.
"""

import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtGui import QIcon
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QGraphicsView, QMainWindow, QTableView, QTabWidget

from explorer.core.messages import tr
from explorer.core.resources import resource
from explorer.gui import launch
from explorer.gui.app import application

_PATIENCE_SECONDS = 45

Step = tuple[str, Callable[[], object]]


def steps(window: QMainWindow) -> Iterator[Step]:
    """Acts, then yields what must come of it."""

    def shown(kind: type) -> list:
        return [widget for widget in window.findChildren(kind) if widget.isVisible()]

    def has_rows() -> bool:
        return any(tree.model() and tree.model().rowCount() for tree in shown(QTableView))

    opened = Path(sys.argv[1])
    yield "icon", lambda: not QIcon(str(resource("icons/app.svg"))).pixmap(32).isNull()
    yield (
        "Chinese",
        lambda: not (tr("Export").isascii() or QApplication.translate("QPlatformTheme", "Cancel").isascii()),
    )
    yield "comparison", lambda: has_rows() and shown(QGraphicsView)
    window.findChild(QTabWidget).setCurrentIndex(0)
    yield "tree", lambda: window.windowTitle().startswith(opened.name) and has_rows()
    tree = window.tab.tensors.tree
    for _ in range(20):
        if "weight" not in str(tree.currentIndex().siblingAtColumn(0).data()):
            QTest.keyClick(tree, Qt.Key.Key_Right)
            QTest.keyClick(tree, Qt.Key.Key_Down)
    yield "plot", lambda: shown(QGraphicsView)

    second = opened.with_suffix(".pdparams")
    real = subprocess.Popen([Path(sys.executable).with_stem("checkpoint-explorer"), second])
    try:
        yield "hand-over", lambda: window.windowTitle().startswith(second.name) and real.poll() == 0
    finally:
        real.kill()


def drive() -> None:
    window = next(widget for widget in QApplication.topLevelWidgets() if isinstance(widget, QMainWindow))
    status, pending = 0, steps(window)
    try:
        for name, reached in pending:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not reached() and time.monotonic() < deadline:
                wait(50)
            wait(300)
            window.grab().save(f"{name}.png")
            dialogs = [one for one in QApplication.topLevelWidgets() if isinstance(one, QDialog)]
            if unasked := [dialog.windowTitle() for dialog in dialogs if dialog.isVisible()]:
                raise AssertionError(f"A dialog appeared: {unasked}")
            if not reached():
                raise AssertionError(f"The window shows no {name}.")
            print(name, flush=True)
    except Exception:
        traceback.print_exc()
        status = 1
    pending.close()
    sys.stderr.flush()
    os._exit(status)


def wait(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


class Driven(QApplication):
    def exec(self) -> int:
        QTimer.singleShot(0, drive)
        return super().exec()


application.QApplication = Driven
launch.main()
