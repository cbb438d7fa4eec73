"""Runs a scan as small tasks whose results merge, so that memory does not grow with the tensors."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from explorer.core.progress import Progress

T = TypeVar("T")

_WORKERS = min(8, os.cpu_count() or 1)
# A smaller task costs more to hand over than to do.
_INLINE_BYTES = 128 << 10


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_WORKERS, thread_name_prefix="scan")


def run(tasks: Iterable[tuple[int, Callable[[], T]]], progress: Progress) -> Iterator[T]:
    """Each task comes with the bytes that it reads. Results keep the tasks' order."""
    running: deque[tuple[int, Future[T]]] = deque()

    def drain(keep: int) -> Iterator[T]:
        while len(running) > keep:
            nbytes, future = running.popleft()
            yield future.result()
            progress.advance(nbytes)

    try:
        for nbytes, task in tasks:
            if nbytes < _INLINE_BYTES and not running:
                yield task()
                progress.advance(nbytes)
            else:
                running.append((nbytes, _executor().submit(task)))
                yield from drain(
                    0
                    if nbytes < _INLINE_BYTES and all(n < _INLINE_BYTES for n, _ in running)
                    else 4 * _WORKERS
                )
        yield from drain(0)
    finally:
        for _, future in running:
            future.cancel()
