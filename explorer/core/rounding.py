"""Rounds values to a narrower float type, and refuses those that it cannot hold."""

from typing import Any, NamedTuple

import numpy as np

from explorer.core import kernels
from explorer.core.dtypes import DType
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.shapes import Array
from explorer.core.underflow import NO_LOSS, Loss

# Of a float64.
_CUT_BITS = (1 << 40) - 1
_KEPT_BITS = (1 << 64) - 1 - _CUT_BITS
# This many values are rounded and looked over at a time, while they are still in the processor's cache.
_PIECE = 1 << 17


class _Bits(NamedTuple):
    """Of a float type, read as an integer."""

    unsigned: str
    without_sign: int
    smallest_normal: int
    largest_finite: int


_BITS = {
    "float16": _Bits("u2", 0x7FFF, 0x0400, 0x7BFF),
    "bfloat16": _Bits("u2", 0x7FFF, 0x0080, 0x7F7F),
    "float32": _Bits("u4", 0x7FFF_FFFF, 0x0080_0000, 0x7F7F_FFFF),
}


def rounded_as_torch(values: Array, dtype: DType, name: str) -> tuple[Array, list[Loss]]:
    """A block of any shape in a narrower type, with what each of its pieces has lost."""
    flat, rounded = values.ravel(), np.empty(values.size, dtype.numpy())
    with np.errstate(all="ignore"):
        losses = [
            round_through_float32(flat[start : start + _PIECE], rounded[start : start + _PIECE], name)
            for start in range(0, flat.size, _PIECE)
        ]
    return rounded.reshape(values.shape), losses


def round_through_float32(values: Array, out: Array, name: str) -> Loss:
    """torch takes every type through float32, so it rounds float64 twice."""
    return _narrow(values, values.astype(np.float32, copy=False), out, name)


def round_once(values: Array, out: Array, name: str) -> Loss:
    """Fills the flat array `out` with what is nearest to the float64 `values`. A tie goes to the even one."""
    if out.itemsize == values.itemsize:
        out[:] = values
        return NO_LOSS
    single = as_float32_for_rounding(values) if out.itemsize < 4 else values.astype(np.float32)
    return _narrow(values, single, out, name)


def round_if_in_range(values: Array, out: Array) -> bool:
    """As `round_once`, also for float32, without the passes that count a loss.

    False, and `out` of no use, unless it is of a usual type and every value is within its finite range.
    """
    dtype = out.dtype.type.__name__
    if dtype not in _BITS:
        return False
    if out.itemsize == 2 and values.itemsize == 8:
        values = as_float32_for_rounding(values)
    _convert(values, out)
    bits, single = _BITS[dtype], values if out.itemsize == 2 else out
    largest = float(np.array(bits.largest_finite, bits.unsigned).view(out.dtype))
    # A NaN fails this test too.
    return bool(-largest <= single.min(initial=0) <= single.max(initial=0) <= largest)


def as_float32_for_rounding(values: Array) -> Array:
    """Rounding these to a narrower type gives the same as rounding the float64 `values` once.

    A plain cast can land on a tie that a value only lies near. So each is cut to 13 digits, two more than
    float16 has, and the last is set if anything was cut. float32 holds those, unless all types make them 0.
    """
    bits = values.view(np.uint64)
    marked = bits & _CUT_BITS
    marked += _CUT_BITS
    marked |= bits
    marked &= _KEPT_BITS
    return marked.view(np.float64).astype(np.float32)


def are_finite(values: Array) -> bool:
    """Quicker than numpy for 16 bits: as integers, the largest of each sign are infinities and NaNs."""
    if values.itemsize != 2:
        return bool(np.isfinite(values).all())
    bits = _BITS[values.dtype.type.__name__]
    positive, negative = (int(values.view(kind).max(initial=0)) for kind in ("i2", "u2"))
    return max(positive, negative & bits.without_sign) <= bits.largest_finite


def _convert(values: Array, out: Array) -> None:
    if out.itemsize == 2:
        dtype: Any = out.dtype.type.__name__
        # numkong is slow to find out that an array holds bfloat16.
        kernels.convert(values, dtype, kernels.typed(out.view(np.uint8), dtype, out.size))
    else:
        out[:] = values


def _narrow(values: Array, single: Array, out: Array, name: str) -> Loss:
    """`single` has `values` as float32."""
    _convert(single, out)
    dtype = out.dtype.type.__name__
    if dtype not in _BITS:
        _require_in_range(values, out, name)
        return NO_LOSS
    # Without the sign, a float's bits are in the order of its size, and far quicker to compare.
    bits = _BITS[dtype]
    sizes = out.view(bits.unsigned) & bits.without_sign
    largest, has_zeros = int(sizes.max()), not sizes.min()
    # numpy settles what is at the edge of the range, and NaN, for some of which the kernel gives 0.
    if largest >= bits.largest_finite or (has_zeros and np.isnan(single.max())):
        out[:] = single
        _require_in_range(values, out, name)
        sizes = out.view(bits.unsigned) & bits.without_sign
        largest = int(sizes.max())
    if not has_zeros:
        return Loss(0, 0, largest < bits.smallest_normal)
    zeros, were_zero = _zeros_in(sizes), _zeros_in(values if values.itemsize == 8 else single)
    return Loss(zeros, zeros - were_zero, largest < bits.smallest_normal)


def _zeros_in(values: Array) -> int:
    return int(np.count_nonzero(values == 0))


def _require_in_range(values: Array, rounded: Array, name: str) -> None:
    lost = ~np.isfinite(rounded.astype(np.float32)) & np.isfinite(values)
    if lost.any():
        raise Refused(
            tr(
                "{tensor} holds {value:.6g}, which is too large for {dtype}. Choose a wider type, or drop "
                "that tensor.",
                tensor=name,
                value=float(values[lost][0]),
                dtype=rounded.dtype.name,
            )
        )
