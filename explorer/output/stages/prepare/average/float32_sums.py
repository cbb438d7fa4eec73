"""A shortcut for numpy: the mean of a few 16-bit sources, exactly, with hardly any float64."""

from collections.abc import Sequence

import numpy as np

from explorer.analysis.scan.blocks import arithmetic
from explorer.core.dtypes import DType
from explorer.core.rounding import as_float32_for_rounding
from explorer.core.shapes import Array
from explorer.output.stages.prepare.average.sums import mean_in_float64, quick_to_widen

# The bits that a type stores of a value's digits. It has one more.
_FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23}
_WITHOUT_SIGN = 0x7FFF
# Beyond this many sources, the search for unlike values takes longer than float32 saves.
_MOST_IN_FLOAT32 = 6


def suits_float32(dtypes: set[DType], weights: Sequence[float]) -> bool:
    """`dtypes` are those of the sources and the result."""
    is_half = [dtype.name for dtype in dtypes] in (["float16"], ["bfloat16"])
    return is_half and len(weights) <= _MOST_IN_FLOAT32 and set(weights) <= {1, -1}


def mean_in_float32(blocks: Sequence[Array], weights: Sequence[float]) -> Array:
    """It is quicker, and it rounds to the blocks' type exactly as the mean in float64 does.

    16-bit values of similar size add up in float32 with no error. Such a sum, divided by a small whole
    number, is a tie in float32 only if it truly is one. Values too unlike for that go through float64.
    """
    total = arithmetic(blocks[0])
    if weights[0] < 0:
        np.negative(total, out=total)
    for values, weight in zip(blocks[1:], weights[1:], strict=True):
        (np.add if weight > 0 else np.subtract)(total, quick_to_widen(values), out=total)
    total /= sum(weights)
    # One addition is safe anyway, as float32 has over twice the digits.
    if len(blocks) > 2 and len(unlike := _unlike_in_size(blocks)):
        wide = mean_in_float64((values[unlike] for values in blocks), weights)
        total[unlike] = as_float32_for_rounding(wide)
    return total


def _unlike_in_size(blocks: Sequence[Array]) -> Array:
    """The places where the exponents lie too far apart for float32 to hold every bit of the sum."""
    first, sizes = (values.view(np.uint16) & _WITHOUT_SIGN for values in blocks[:2])
    smallest, largest = np.minimum(first, sizes), np.maximum(first, sizes, out=first)
    for values in blocks[2:]:
        np.bitwise_and(values.view(np.uint16), _WITHOUT_SIGN, out=sizes)
        np.minimum(smallest, sizes, out=smallest)
        np.maximum(largest, sizes, out=largest)
    fraction = _FRACTION_BITS[blocks[0].dtype.type.__name__]
    spare_bits = _FRACTION_BITS["float32"] - fraction - (len(blocks) - 1).bit_length()
    largest -= smallest
    return np.flatnonzero(largest >= spare_bits << fraction)
