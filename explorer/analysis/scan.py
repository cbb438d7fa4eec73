"""Runs a scan as small tasks whose results merge, so that memory does not grow with the tensors."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from explorer.core.progress import Progress

if TYPE_CHECKING:
    from explorer.analysis.cluster import Cluster

T = TypeVar("T")
# The bytes that a task reads, and the task.
Task = tuple[int, Callable[[], T]]

# More would only queue for the interpreter, and each needs up to 30 MiB.
_WORKERS = min(6, os.cpu_count() or 1)
_BUNDLE_BYTES = 24 << 20
_BUNDLE_TASKS = 1000
# Smaller tasks are nearly all interpreter time, which threads cannot share.
_INLINE_BYTES = 128 << 10
_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)


@contextmanager
def using(address: str) -> Iterator[None]:
    """Inside, this thread's scans run on the Dask cluster at `address`."""
    from explorer.analysis.cluster import connected

    with connected(address) as cluster:
        before = _cluster.set(cluster)
        try:
            yield
        finally:
            _cluster.reset(before)


def run(tasks: Iterable[Task[T]], progress: Progress) -> Iterator[T]:
    """Results keep the tasks' order."""
    cluster = _cluster.get()
    return cluster.run(tasks, progress) if cluster else _run_here(tasks, progress)


@cache
def _executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_WORKERS, thread_name_prefix="scan")


def bundles(tasks: Iterable[Task[T]], size: int) -> Iterator[tuple[int, list[Callable[[], T]]]]:
    """Handing over has a price, so tasks go in runs that read about `size` bytes."""
    total, bundle = 0, []
    for nbytes, task in tasks:
        total += nbytes
        bundle.append(task)
        if total >= size or len(bundle) == _BUNDLE_TASKS:
            yield total, bundle
            total, bundle = 0, []
    if bundle:
        yield total, bundle


def _run_all(bundle: list[Callable[[], T]]) -> list[T]:
    return [task() for task in bundle]


def _run_here(tasks: Iterable[Task[T]], progress: Progress) -> Iterator[T]:
    running: deque[tuple[int, Future[list[T]]]] = deque()

    def drain(keep: int) -> Iterator[T]:
        while len(running) > keep:
            nbytes, future = running.popleft()
            yield from future.result()
            progress.advance(nbytes)

    try:
        for nbytes, bundle in bundles(tasks, _BUNDLE_BYTES):
            if nbytes < _INLINE_BYTES * len(bundle):
                yield from drain(0)
                yield from _run_all(bundle)
                progress.advance(nbytes)
            else:
                running.append((nbytes, _executor().submit(_run_all, bundle)))
                yield from drain(3 * _WORKERS)
        yield from drain(0)
    finally:
        for _, future in running:
            future.cancel()
