"""Holds a page's work back for a moment: a worker that started at once would slow the painting."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer

_MILLISECONDS = 60


def after_painting(page: QObject, work: Callable[[], None]) -> QTimer:
    """Each start of the timer calls `work` once, unless the timer is stopped first."""
    timer = QTimer(page, singleShot=True, interval=_MILLISECONDS)
    timer.timeout.connect(work)
    return timer
