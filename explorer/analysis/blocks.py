"""Blocks of values in the form that numpy computes with quickly."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numkong
import numpy as np

from explorer.core.tensor import Array, Tensor

# One task reads this many elements. Work that makes several float64 copies takes them in smaller blocks.
TASK_ELEMENTS = 1 << 20
BLOCK_ELEMENTS = 1 << 18
# numpy lets other threads run only during a call that has more than 500 runs.
_RUN = 1024

# Once glibc has freed a block this large, it reuses smaller ones instead of faulting in fresh pages.
np.empty(24 << 20, np.uint8)


def has_numbers(tensor: Tensor) -> bool:
    return tensor.dtype.kind != "packed"


def arithmetic(values: Array) -> Array:
    """The same values in a type that numpy computes with quickly."""
    if values.dtype == np.float32:
        return values
    if values.dtype.names:
        return np.asarray(values["real"] + 1j * values["imag"].astype(np.float64))
    if values.dtype.kind in "iubc" or values.dtype == np.float64:
        return values
    if values.dtype == np.float16 or values.dtype.itemsize == 1:
        return np.asarray(
            _every_value(values.dtype).take(values.view(f"u{values.dtype.itemsize}"), mode="wrap")
        )
    return values.astype(np.float32)


@cache
def _every_value(dtype: np.dtype[Any]) -> Array:
    """Looking float16 and float8 up is several times quicker than numpy's own conversion."""
    with np.errstate(invalid="ignore"):
        return np.arange(1 << 8 * dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype).astype(np.float32)


def real(values: Array) -> Array:
    """As `arithmetic`, with complex numbers as their magnitudes."""
    values = arithmetic(values)
    return np.abs(values.astype(np.complex128)) if values.dtype.kind == "c" else values


def dot(a: Array, b: Array) -> float:
    """Summed in short runs and then in float64: a long float32 sum drifts by percents."""
    if a.size <= _RUN:
        return float(a.dot(b))
    whole = a.size - a.size % _RUN
    runs = np.vecdot(a[:whole].reshape(-1, _RUN), b[:whole].reshape(-1, _RUN)).sum(dtype=np.float64)
    return float(runs) + (float(a[whole:] @ b[whole:]) if whole < a.size else 0)


def extremes(finite: Array) -> tuple[float, float]:
    """The lowest and highest float32 value, in one pass."""
    found = numkong.minmax(finite)
    assert found is not None
    return found[0], found[2]


def small_blocks(values: Array) -> Iterator[Array]:
    flat = values.ravel()
    return (flat[start : start + BLOCK_ELEMENTS] for start in range(0, flat.size, BLOCK_ELEMENTS))
