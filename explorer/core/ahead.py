"""Computes the next blocks of tensors on other threads, while the caller writes the present one."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextvars import copy_context
from math import prod
from typing import Self

from explorer.core import progress, speed
from explorer.core.shapes import Array, Box, boxes
from explorer.core.source import Buffer
from explorer.core.tensor import StoredTensor, Tensor

# Smaller tensors are nearly all interpreter time, which threads cannot share.
_LEAST_ELEMENTS = 1 << 17
# Each holds a block with its inputs.
_MOST_THREADS = 4
# Handing over has a price, so blocks go together until they have this size.
_BUNDLE_BYTES = 6 << 20

_Bundle = list[tuple[Tensor, Box]]


class Ahead:
    """For tensors whose bytes are asked for in this order. One that is out of turn only takes longer.

    Their `read` sees the caller's context, and has ended when the caller leaves.
    """

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        awaited = list(filter(_is_worth_threads, tensors))
        self._awaited = deque(awaited)
        self._blocks = _computed(run for one in awaited for run in one.runs() if _is_worth_threads(run))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._blocks.close()

    def chunks(self, tensor: Tensor) -> Iterator[Buffer]:
        """As `Tensor.chunks`. They must all be taken before those of the next tensor."""
        if not self._awaited or tensor is not self._awaited[0]:
            return tensor.chunks()
        self._awaited.popleft()
        return self._chunks_in_turn(tensor)

    def _chunks_in_turn(self, tensor: Tensor) -> Iterator[Buffer]:
        for run in tensor.runs():
            if _is_worth_threads(run):
                yield from (next(self._blocks).view("u1").data for _ in _boxes(run))
            else:
                yield from run.chunks()


def thread_count() -> int:
    from explorer.core import workers

    return workers.count(_MOST_THREADS)


def _is_worth_threads(tensor: Tensor) -> bool:
    return tensor.numel >= _LEAST_ELEMENTS and not (isinstance(tensor, StoredTensor) and tensor.contiguous)


def _boxes(tensor: Tensor) -> Iterator[Box]:
    return boxes(tensor.shape, tensor.block_elements)


def _bundles(tensors: Iterable[Tensor]) -> Iterator[_Bundle]:
    size, bundle = 0, _Bundle()
    for tensor in tensors:
        progress.check()
        for box in _boxes(tensor):
            bundle.append((tensor, box))
            size += tensor.dtype.size * prod(part.stop - part.start for part in box)
            if size >= _BUNDLE_BYTES:
                yield bundle
                size, bundle = 0, []
    if bundle:
        yield bundle


def _read(bundle: _Bundle) -> list[Array]:
    from explorer.core.strided import in_c_order

    return [in_c_order(tensor.read(box)).ravel() for tensor, box in bundle]


def _computed(tensors: Iterable[Tensor]) -> Generator[Array, None, None]:
    from concurrent.futures import Future, wait

    from explorer.core import workers

    speed.reuse_freed_blocks()
    threads = thread_count()
    if threads == 1:
        yield from (block for bundle in _bundles(tensors) for block in _read(bundle))
        return
    # Not that of the scans, whose tasks wait for these.
    pool = workers.pool("compute", threads)
    running: deque[Future[list[Array]]] = deque()
    try:
        for bundle in _bundles(tensors):
            running.append(pool.submit(copy_context().run, _read, bundle))
            if len(running) > threads:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])
