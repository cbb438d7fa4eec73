"""Rounds values to a narrower float type, and refuses those that it cannot hold."""

from typing import Any, NamedTuple

import numpy as np

from explorer.core import kernels
from explorer.core.dtypes import DType
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.shapes import Array
from explorer.core.underflow import NO_LOSS, Loss

# Too near 1 to carry a value past a tie. It makes every subnormal inexact, and only then is it an underflow.
_JUST_OVER_ONE = 1 + 2.0**-40
_SMALLEST_BFLOAT16 = 2.0**-133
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
            _round_piece(flat[start : start + _PIECE], rounded[start : start + _PIECE], name)
            for start in range(0, flat.size, _PIECE)
        ]
    return rounded.reshape(values.shape), losses


def _round_piece(values: Array, out: Array, name: str) -> Loss:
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

    A plain cast can land on a tie that a value only lies near. So each takes one step away from the nearest
    number of 21 bits, which every tie is. The value's other 32 bits, as a signed integer, tell which way.
    """
    try:
        with np.errstate(under="raise"):
            single = np.multiply(values, _JUST_OVER_ONE, out=np.empty(values.shape, np.float32))
    except FloatingPointError:
        # A subnormal float32 lacks the bits for that step. Only bfloat16 reaches down there.
        on_grid = np.rint(values / _SMALLEST_BFLOAT16) * _SMALLEST_BFLOAT16
        values = np.where(np.abs(values) < np.finfo(np.float32).smallest_normal, on_grid, values)
        single = values.astype(np.float32)
    bits = single.view(np.int32)
    bits += np.sign(values.view(np.int64), dtype=np.int32)
    return single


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
