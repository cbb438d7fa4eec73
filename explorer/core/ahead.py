"""Computes the next blocks of a tensor on other threads, while the caller writes the present one."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextvars import copy_context

from explorer.core import speed, workers
from explorer.core.shapes import Array, Box
from explorer.core.strided import in_c_order
from explorer.core.tensor import Tensor, boxes

# Each holds a block with its inputs.
_MOST_THREADS = 4

speed.reuse_freed_blocks()


def blocks_computed_ahead(tensor: Tensor, elements: int) -> Iterator[Array]:
    """As `Tensor.blocks`. `read` sees the caller's context, and has ended when the caller goes on."""

    def block(box: Box) -> Array:
        return in_c_order(tensor.read(box)).ravel()

    threads = workers.count(_MOST_THREADS)
    # Not that of the scans, whose tasks wait for these.
    pool = workers.pool("compute", threads)
    running: deque[Future[Array]] = deque()
    try:
        for box in boxes(tensor.shape, elements):
            running.append(pool.submit(copy_context().run, block, box))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])
