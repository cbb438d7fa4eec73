"""Memory that a thread reuses from one task to the next."""

import threading
from mmap import ACCESS_COPY, mmap

# One task takes up to this many elements of each tensor. With more, the threads push each other out of
# the processor's last cache. With fewer, they queue for the interpreter.
TASK_ELEMENTS = 1 << 19


class _Buffers(threading.local):
    def __init__(self) -> None:
        self.by_name: dict[tuple[str, int], memoryview] = {}


_buffers = _Buffers()


def room(purpose: str, operand: int, elements: int, size: int) -> memoryview:
    """For an operand's elements, of `size` bytes each.

    The first operand has a buffer of its own, and the others take turns with two.
    """
    name = purpose, operand and 1 + operand % 2
    if len(_buffers.by_name.get(name, b"")) < elements * size:
        # Unlike the heap's, this memory starts on a cache line, where arithmetic is a sixth quicker.
        _buffers.by_name[name] = memoryview(mmap(-1, TASK_ELEMENTS * size, access=ACCESS_COPY))
    return _buffers.by_name[name][: elements * size]
