"""Waiting for servers: which failures are tried again, for how long, and how a wait is cancelled."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

import tenacity
from fsspec.asyn import get_loop

from explorer.core import progress
from explorer.core.messages import tr
from explorer.core.urls import Visit

T = TypeVar("T")

# How long a server may stay silent.
TIMEOUT_SECONDS = 30.0
# How long one request is tried again. Giving up costs little while opening, and a whole export after that.
OPENING_SECONDS = 10.0
READING_SECONDS = 180.0
FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 15
LONGEST_RETRY_AFTER_SECONDS = 600
# How often a wait looks whether it has been cancelled.
_CANCEL_SECONDS = 0.1

BROKE_OFF = tr("the server broke off the connection")


class Interrupted(Exception):
    """A failure that may pass. The message is a clause, and `retry_after` the pause that was asked for."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class NotConnected(Exception):
    """The address is likely wrong, unless the server has answered before."""


def persistently(request: Callable[[], T], visit: Visit, seconds: float) -> T:
    """Raises the last failure once `seconds` have passed. There are always two tries, even after a stall."""
    if not visit.answering:
        seconds = min(seconds, OPENING_SECONDS)

    def may_pass(error: BaseException) -> bool:
        if isinstance(error, NotConnected):
            return visit.answering
        return isinstance(error, Interrupted | TimeoutError)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        wait=_next_pause,
        stop=tenacity.stop_after_delay(seconds) & tenacity.stop_after_attempt(2),
        sleep=pause,
        reraise=True,
    )
    try:
        answer = retrying(request)
    except (Interrupted, NotConnected, TimeoutError):
        visit.answering = False
        raise
    except FileNotFoundError:
        visit.answering = True
        raise
    visit.answering = True
    return answer


def _next_pause(state: tenacity.RetryCallState) -> float:
    growing = tenacity.wait_exponential(FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)(state)
    error = state.outcome.exception() if state.outcome else None
    return max(growing, error.retry_after) if isinstance(error, Interrupted) else growing


def pause(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        time.sleep(min(left, _CANCEL_SECONDS))
        progress.check()


def extend(limit: asyncio.Timeout) -> None:
    """The server has sent something, so its silence counts from here."""
    limit.reschedule(asyncio.get_running_loop().time() + TIMEOUT_SECONDS)


def on_loop(request: Coroutine[Any, Any, T]) -> T:
    """Runs a request that keeps its own time limits, on fsspec's event loop."""
    future = asyncio.run_coroutine_threadsafe(request, get_loop())
    try:
        return result_of(future)
    finally:
        future.cancel()


def on_thread(request: Callable[[], T], more_seconds: float = 0) -> T:
    """Runs a request that cannot be cancelled, on a thread that is left behind if no answer comes."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(request())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True, name="remote").start()
    return result_of(future, TIMEOUT_SECONDS + more_seconds)


def result_of(future: Future[T], seconds: float = float("inf")) -> T:
    """Cancelling the job ends the wait, and leaves the future to others who wait for it."""
    end = time.monotonic() + seconds
    while not future.done() and not wait([future], _CANCEL_SECONDS).done:
        progress.check()
        if time.monotonic() > end:
            raise TimeoutError
    return future.result()
