"""How a long job reports and is cancelled, whichever face started it."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from explorer.core.errors import Cancelled

T = TypeVar("T")

_LONGEST_HOLD_SECONDS = 0.2
_held_until = 0.0
_released = threading.Event()


def hold_workers() -> None:
    """For a moment they wait at their next check, which leaves the interpreter to the main thread."""
    global _held_until
    _released.clear()
    _held_until = time.monotonic() + _LONGEST_HOLD_SECONDS


def release_workers() -> None:
    global _held_until
    _held_until = 0.0
    _released.set()


class Progress:
    """The job advances it; any other thread may read it or cancel."""

    def __init__(self) -> None:
        self.total = 0
        self.done = 0
        self._started = time.monotonic()
        self._cancelled = threading.Event()

    def begin(self, total: int) -> None:
        self.total, self.done, self._started = total, 0, time.monotonic()
        self.check()

    def advance(self, count: int) -> None:
        self.done += count
        self.check()

    def check(self) -> None:
        left = _held_until and _held_until - time.monotonic()
        if left > 0 and threading.current_thread() is not threading.main_thread():
            _released.wait(left)
        if self._cancelled.is_set():
            raise Cancelled

    def cancel(self) -> None:
        self._cancelled.set()

    @property
    def fraction(self) -> float:
        return min(1.0, self.done / self.total) if self.total else 0.0

    @property
    def per_second(self) -> float:
        return self.done / max(time.monotonic() - self._started, 1e-6)

    @property
    def seconds_left(self) -> float | None:
        return max(0, self.total - self.done) / self.per_second if self.done else None


_watcher: ContextVar[Progress | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(progress: Progress | None) -> Iterator[None]:
    """Lets `progress` cancel this thread's reading, and count what is fetched while no total is known."""
    token = _watcher.set(progress or _watcher.get())
    try:
        yield
    finally:
        _watcher.reset(token)


def check() -> None:
    if progress := _watcher.get():
        progress.check()


def checking(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        check()
        yield item


def fetched(count: int) -> None:
    if progress := _watcher.get():
        progress.advance(0 if progress.total else count)
