"""Runs work off the window's thread, and brings its result back."""

import itertools
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, QTimer, Signal
from PySide6.QtGui import QGuiApplication
from shiboken6 import isValid

from explorer.core.errors import Cancelled, CheckpointError
from explorer.core.messages import tr
from explorer.core.progress import Progress, hold_workers, release_workers, watched_by
from explorer.gui.tasks import memory

T = TypeVar("T")

_workers = ThreadPoolExecutor(16, "window")
_numbers = itertools.count()
_UNNOTICED_SECONDS = 0.02
_UNTIL_PAINTED_MILLISECONDS = 30


class _Courier(QObject):
    """Outlives every widget, so that a worker never signals an object that is being deleted."""

    arrived = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.arrived.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def _deliver(self, number: int) -> None:
        task = memory.tasks.pop(number)
        memory.release(task)
        task()


_courier = _Courier()


def when_done(
    future: Future[T], owner: QObject, then: Callable[[Future[T]], None], work: object = None
) -> None:
    """Calls `then` on the window's thread, unless `owner` is gone by then.

    `work` is held until that moment, so that what it refers to is never freed on a worker.
    """
    number = next(_numbers)
    memory.tasks[number] = partial(_report, future, owner, then, work)
    future.add_done_callback(lambda _: _courier.arrived.emit(number))


def _report(future: Future[T], owner: QObject, then: Callable[[Future[T]], None], work: object) -> None:
    if isValid(owner):
        then(future)


def run(
    owner: QObject,
    work: Callable[[], T],
    progress: Progress,
    then: Callable[[Future[T]], None],
    after: Future[Any] | None = None,
) -> None:
    """`progress` can cancel the work before it starts, and whenever it reads.

    Until `after` is done, the work holds no worker.
    """
    if after:
        when_done(after, owner, lambda _: run(owner, work, progress, then))
        return

    def watched() -> T:
        progress.check()
        with watched_by(progress):
            return work()

    when_done(_workers.submit(watched), owner, then, watched)


def ask_quickly(owner: QObject, question: Callable[[], T], answered: Callable[[T], Any]) -> None:
    """For a question that is nearly always quick, so that `answered` is nearly always called at once.

    If it is slow, the window goes on under a busy cursor, and `answered` is called later.
    """
    future = _workers.submit(question)
    if wait([future], _UNNOTICED_SECONDS).done:
        answered(future.result())
        return
    QGuiApplication.setOverrideCursor(Qt.CursorShape.BusyCursor)
    when_done(future, _courier, lambda _: QGuiApplication.restoreOverrideCursor())
    when_done(future, owner, lambda _: answered(future.result()))


def put_window_first() -> None:
    """For this turn and its painting, which take four times as long beside a busy worker."""
    hold_workers()
    QTimer.singleShot(_UNTIL_PAINTED_MILLISECONDS, _courier, release_workers)


def as_checkpoint_error(error: BaseException) -> CheckpointError:
    """Any other error is a fault of ours, which is reported as one too."""
    if isinstance(error, CheckpointError):
        return error
    sys.excepthook(type(error), error, error.__traceback__)
    return CheckpointError(
        tr(
            "Something went wrong in Checkpoint Explorer itself: {fault}. Your files are untouched.",
            fault=repr(error),
        )
    )


class Latest(QObject):
    """One request at a time: a newer one cancels it, and so does the owner's end."""

    def __init__(self, owner: QObject, failed: Callable[[CheckpointError], Any]) -> None:
        super().__init__(owner)
        self._failed = failed
        # At most one. It is a list so that the slot below can reach it without holding this object.
        running: list[Progress] = []
        self._running = running
        self.destroyed.connect(lambda: _cancel(running))

    @property
    def progress(self) -> Progress | None:
        return self._running[0] if self._running else None

    def start(self, work: Callable[[Progress], T], done: Callable[[T], Any]) -> None:
        self.cancel()
        progress = Progress()
        self._running.append(progress)
        run(self, partial(work, progress), progress, partial(self._finish, progress, done))

    def _finish(self, progress: Progress, done: Callable[[T], Any], future: Future[T]) -> None:
        if self.progress is not progress:
            return
        self._running.clear()
        error = future.exception()
        if error is None:
            done(future.result())
        elif not isinstance(error, Cancelled):
            self._failed(as_checkpoint_error(error))

    def cancel(self) -> None:
        _cancel(self._running)


def _cancel(running: list[Progress]) -> None:
    while running:
        running.pop().cancel()
