"""Runs a scan as small tasks whose results merge, so that memory does not grow with the tensors."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from explorer.core import workers
from explorer.core.progress import Progress

if TYPE_CHECKING:
    from explorer.analysis.scan.cluster import Cluster

T = TypeVar("T")

# More would wait for memory or for the interpreter.
_MOST_THREADS = 16
# Scans share the threads, so a long queue would keep a picture waiting behind a diff.
_BUNDLES_PER_THREAD = 3
_BUNDLE_TENSORS = 1000
_cluster: ContextVar["Cluster | None"] = ContextVar("cluster", default=None)


class Task(NamedTuple, Generic[T]):
    nbytes: int
    run: Callable[[], T]
    # How many small tensors it reads together.
    tensors: int = 1


@contextmanager
def using(address: str) -> Iterator[None]:
    """Inside, this thread's scans run on the Dask cluster at `address`."""
    from explorer.analysis.scan.cluster import connected

    with connected(address) as cluster:
        before = _cluster.set(cluster)
        try:
            yield
        finally:
            _cluster.reset(before)


def run(tasks: Iterable[Task[T]], progress: Progress) -> Iterator[T]:
    """Results keep the tasks' order."""
    machines = _cluster.get() or _Threads()
    running: deque[tuple[int, Any]] = deque()

    def drain(keep: int) -> Iterator[T]:
        while len(running) > keep:
            nbytes, future = running.popleft()
            yield from machines.result(future, progress)
            progress.advance(nbytes)

    in_flight = _BUNDLES_PER_THREAD * max(1, machines.threads())
    try:
        for bundle in _bundles(tasks, machines.bundle_bytes):
            nbytes, calls = sum(task.nbytes for task in bundle), [task.run for task in bundle]
            if all(task.nbytes < machines.inline_bytes * task.tensors for task in bundle):
                # Earlier bundles go on meanwhile, and their results come first.
                done = _run_all(calls)
                yield from drain(0)
                yield from done
                progress.advance(nbytes)
            else:
                running.append((nbytes, machines.submit(calls)))
                yield from drain(in_flight)
        yield from drain(0)
    finally:
        for _, future in running:
            future.cancel()


def _bundles(tasks: Iterable[Task[T]], size: int) -> Iterator[list[Task[T]]]:
    """Handing over has a price, so tasks go in bundles that read about `size` bytes."""
    nbytes, tensors, bundle = 0, 0, []
    for task in tasks:
        bundle.append(task)
        nbytes, tensors = nbytes + task.nbytes, tensors + task.tensors
        if nbytes >= size or tensors >= _BUNDLE_TENSORS:
            yield bundle
            nbytes, tensors, bundle = 0, 0, []
    if bundle:
        yield bundle


def _run_all(calls: list[Callable[[], T]]) -> list[T]:
    return [call() for call in calls]


class _Threads:
    """This machine, with the same members as a Cluster."""

    bundle_bytes = 32 << 20
    # Smaller tensors are nearly all interpreter time, which threads cannot share.
    inline_bytes = 192 << 10

    def __init__(self) -> None:
        self._count = workers.count(_MOST_THREADS)

    def threads(self) -> int:
        return self._count

    def submit(self, calls: list[Callable[[], T]]) -> Future[list[T]]:
        return workers.pool("scan", self._count).submit(copy_context().run, _run_all, calls)

    def result(self, future: Future[list[T]], progress: Progress) -> list[T]:
        return future.result()
