"""Runs work off the window's thread, and brings its result back."""

import itertools
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QEventLoop, QObject, Qt, Signal
from PySide6.QtGui import QGuiApplication
from shiboken6 import isValid

from explorer.core.errors import Cancelled, CheckpointError
from explorer.core.progress import Progress, watched_by
from explorer.gui.tasks import memory

T = TypeVar("T")

_workers = ThreadPoolExecutor(16, "window")
_numbers = itertools.count()
_UNNOTICED_SECONDS = 0.02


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
    owner: QObject, work: Callable[[Progress], T], progress: Progress, then: Callable[[Future[T]], None]
) -> None:
    def watched() -> T:
        progress.check()
        with watched_by(progress):
            return work(progress)

    when_done(_workers.submit(watched), owner, then, watched)


def wait_for(work: Callable[[], T]) -> T:
    """For a question that is nearly always quick. If it is not, the window keeps painting and input waits."""
    future = _workers.submit(work)
    if wait([future], _UNNOTICED_SECONDS).not_done:
        loop = QEventLoop()
        when_done(future, loop, lambda _: loop.quit())
        QGuiApplication.setOverrideCursor(Qt.CursorShape.WaitCursor)
        loop.exec(QEventLoop.ProcessEventsFlag.ExcludeUserInputEvents)
        QGuiApplication.restoreOverrideCursor()
    return future.result()


def as_checkpoint_error(error: BaseException) -> CheckpointError:
    if isinstance(error, CheckpointError):
        return error
    sys.excepthook(type(error), error, error.__traceback__)
    return CheckpointError(
        f"Something went wrong in Checkpoint Explorer itself: {error!r}. Your files are untouched."
    )


class Latest(QObject):
    """One request at a time: a newer one cancels it, and so does the owner's end."""

    def __init__(self, owner: QObject, failed: Callable[[CheckpointError], Any]) -> None:
        super().__init__(owner)
        self._failed = failed
        self._running: list[Progress] = []
        running = self._running
        self.destroyed.connect(lambda: _cancel(running))

    @property
    def progress(self) -> Progress | None:
        return self._running[0] if self._running else None

    def start(self, work: Callable[[Progress], T], done: Callable[[T], Any]) -> None:
        progress = Progress()
        run(self, work, progress, self._begin(progress, done))

    def follow(self, future: Future[T], done: Callable[[T], Any], progress: Progress) -> None:
        """For work that was started elsewhere. If it has ended, `done` is called at once."""
        finish = self._begin(progress, done)
        if future.done():
            finish(future)
        else:
            when_done(future, self, finish)

    def _begin(self, progress: Progress, done: Callable[[T], Any]) -> Callable[[Future[T]], None]:
        self.cancel()
        self._running.append(progress)
        return partial(self._finish, progress, done)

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
