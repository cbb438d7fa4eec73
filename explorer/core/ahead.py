"""Computes the next blocks of a tensor on other threads, while the caller writes the present one."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import cache

from explorer.core import speed
from explorer.core.shapes import Array, Box
from explorer.core.strided import in_c_order
from explorer.core.tensor import Tensor, boxes

# More would outrun any disk, and each holds a block with its inputs.
_THREADS = min(3, os.cpu_count() or 1)


def blocks_computed_ahead(tensor: Tensor, elements: int) -> Iterator[Array]:
    """As `Tensor.blocks`. `read` sees the caller's context, and has ended when the caller goes on."""

    def block(box: Box) -> Array:
        return in_c_order(tensor.read(box)).ravel()

    running: deque[Future[Array]] = deque()
    try:
        for box in boxes(tensor.shape, elements):
            running.append(_executor().submit(copy_context().run, block, box))
            if len(running) > _THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        wait([future for future in running if not future.cancel()])


@cache
def _executor() -> ThreadPoolExecutor:
    """Not that of the scans, whose tasks wait for these."""
    speed.reuse_freed_blocks()
    return ThreadPoolExecutor(_THREADS, thread_name_prefix="compute")
