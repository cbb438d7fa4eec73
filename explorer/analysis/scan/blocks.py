"""Blocks of values in the form that numpy computes with quickly."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from explorer.analysis.scan.tasks import ROW_ELEMENTS, Flat
from explorer.core import kernels, speed
from explorer.core.shapes import Array

# Work that makes several float64 copies takes a task's elements in blocks of this many.
_BLOCK_ELEMENTS = 1 << 18
# Between these, the squares of values can be summed in float64 without underflow or overflow.
_LEAST_UNSCALED = 1e-100
_GREATEST_UNSCALED = 1e100
# Below this, a float32 sum of squares may have lost digits to underflow.
LEAST_SAFE_SUM = 1e-25
_ZEROS = np.zeros((1, ROW_ELEMENTS), np.uint32)

speed.reuse_freed_blocks()


def numbers(flat: Flat) -> Array:
    if flat.is_half and kernels.HAS_AVX512:
        return np.asarray(flat.widened())
    return arithmetic(np.frombuffer(flat.raw, flat.dtype.numpy()))


def arithmetic(values: Array) -> Array:
    """The same values in a type that numpy computes with quickly."""
    if values.dtype == np.float32:
        return values
    if values.dtype.names:
        return np.asarray(values["real"] + 1j * values["imag"].astype(np.float64))
    if values.dtype.kind in "iubc" or values.dtype == np.float64:
        return values
    if values.dtype == np.float16 and values.size:
        single = np.empty(values.size, np.float32)
        kernels.convert(values.ravel(), "float32", single)
        return single.reshape(values.shape)
    if values.dtype.itemsize == 1:
        return np.asarray(_every_value(values.dtype).take(values.view(np.uint8), mode="wrap"))
    return values.astype(np.float32)


@cache
def _every_value(dtype: np.dtype[Any]) -> Array:
    """Looking float8 up is several times quicker than converting it."""
    with np.errstate(invalid="ignore"):
        return np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)


def real(values: Array) -> Array:
    """As `arithmetic`, with complex numbers as their magnitudes."""
    values = arithmetic(values)
    return np.abs(values.astype(np.complex128)) if values.dtype.kind == "c" else values


def dot(a: Array, b: Array) -> float:
    """Summed in short rows and then in float64: a long float32 sum drifts by percents."""
    if a.size <= ROW_ELEMENTS:
        return float(a.dot(b))
    if rest := a.size % ROW_ELEMENTS:
        return dot(a[:-rest], b[:-rest]) + dot(a[-rest:], b[-rest:])
    return kernels.wide_sum(np.vecdot(a.reshape(-1, ROW_ELEMENTS), b.reshape(-1, ROW_ELEMENTS)))


def bfloat16_rows(flat: Flat) -> Any:
    """For `dot_of_rows`. None unless it holds whole rows of bfloat16, and that is the quicker way."""
    rows, rest = divmod(len(flat.raw) // flat.dtype.size, ROW_ELEMENTS)
    if rest or flat.dtype.name != "bfloat16" or not kernels.HAS_AVX512:
        return None
    return kernels.typed(flat.raw, "bfloat16", rows, ROW_ELEMENTS)


def dot_of_rows(a: Any, b: Any) -> float:
    """As `dot`, but it reads half the memory that float32 copies take."""
    return kernels.wide_sum(kernels.dots(a, b))


def wide_dot(a: Array, b: Array) -> float:
    """Of float32 values, multiplied and summed in float64: three times slower than `dot`."""
    return float(np.asarray(kernels.dots(a[None], b[None]))[0])


def squared_distance(a: Array, b: Array) -> float:
    """Of float32 values, in float64."""
    return float(np.asarray(kernels.squared_distances(a[None], b[None]))[0])


def count_nonzero(bits: Array) -> int:
    """Of uint32 values."""
    if not kernels.HAS_AVX512:
        return int(np.count_nonzero(bits))
    rows = bits.size // ROW_ELEMENTS
    whole, rest = bits[: rows * ROW_ELEMENTS].reshape(rows, ROW_ELEMENTS), bits[rows * ROW_ELEMENTS :]
    # A share of a power of two is exact.
    shares = kernels.wide_sum(kernels.shares_unequal(whole, _ZEROS)) if rows else 0
    return round(shares * ROW_ELEMENTS) + int(np.count_nonzero(rest))


def scale_for(reach: float) -> float:
    """What to divide values by before squaring them, if the farthest from zero is `reach` from it."""
    return 1.0 if not reach or _LEAST_UNSCALED < reach < _GREATEST_UNSCALED else reach


def small_blocks(values: Array) -> Iterator[Array]:
    flat = values.ravel()
    return (flat[start : start + _BLOCK_ELEMENTS] for start in range(0, flat.size, _BLOCK_ELEMENTS))
