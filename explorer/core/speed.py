"""Every trick that makes the interpreter start or run faster, each with what it buys."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, dataclass_transform

_M_ARENA_MAX = -8
# A list once the process is set up for one command.
_unfreed: list[object] | None = None


class Lazy:
    """A function, given as "module:name", whose module is imported only if it is called."""

    def __init__(self, address: str) -> None:
        self.address = address

    def __call__(self, *arguments: Any) -> Any:
        return imported(self.address)(*arguments)


def imported(address: str) -> Any:
    module, _, name = address.partition(":")
    return getattr(import_module(module), name)


@dataclass_transform(kw_only_default=True)
class Declaration:
    """Takes its annotated fields as keywords. A dataclass would cost every start a millisecond to compile."""

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


@contextmanager
def paused_gc() -> Iterator[None]:
    """Building a large tree makes no garbage, but sets off collections that double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def tune_for_command() -> None:
    global _unfreed
    _unfreed = []
    # One command makes next to no garbage.
    gc.disable()
    _start_no_blas_threads()


def leave_unfreed(*large: object) -> None:
    """Until a command's process ends: freeing 100,000 tensors only delays the prompt, by a tenth."""
    if _unfreed is not None:
        _unfreed.extend(large)


def load_kernels_without_numpy() -> None:
    """numkong would import numpy, to register types that we never use. That is a quarter of a 1.5 GB scan.

    Only for a command, before it starts a thread: another import of numpy would fail meanwhile.
    """
    if "numpy" not in sys.modules:
        sys.modules["numpy"] = None  # type: ignore[assignment]
        import_module("explorer.core.kernels")
        del sys.modules["numpy"]


def tune_for_window() -> None:
    # Qt objects must not be collected on a worker thread, so the window collects garbage itself.
    gc.disable()
    _start_no_blas_threads()
    # With a heap of its own, each worker would keep 20 MiB that `return_freed_memory` cannot reach.
    _call_glibc("mallopt", _M_ARENA_MAX, 1)


def switch_threads_often() -> None:
    """Each call from Qt into Python waits this long for a busy worker."""
    sys.setswitchinterval(0.0001)


def reuse_freed_blocks() -> None:
    """Once glibc has freed a block this large, it reuses smaller ones instead of faulting in fresh pages."""
    import numpy as np

    np.empty(24 << 20, np.uint8)


def return_freed_memory() -> None:
    """glibc keeps what reading an index has freed: 40 MiB after two files of 100,000 tensors."""
    _call_glibc("malloc_trim", 0)


def _call_glibc(name: str, *arguments: int) -> None:
    if sys.platform == "linux":
        import ctypes

        # musl has no such functions.
        if function := getattr(ctypes.CDLL(None), name, None):
            function(*arguments)


def _start_no_blas_threads() -> None:
    """Scans have threads of their own, and starting OpenBLAS's only costs time."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
