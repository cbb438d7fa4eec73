"""The quick ways to a distance, for finite values that float32 holds.

The time goes to passes over the processor's cache, so there are as few as are exact enough.
"""

import math
from typing import Any

import numpy as np

from explorer.analysis.diff.distance import Distance, Tolerance, from_sums
from explorer.analysis.scan.blocks import (
    LEAST_SAFE_SUM,
    bfloat16_rows,
    count_nonzero,
    dot,
    dot_of_rows,
    small_blocks,
    wide_dot,
)
from explorer.analysis.scan.tasks import ROW_ELEMENTS, Flat
from explorer.core.shapes import Array

# Below this sum of squares, float32 values are too small for their differences to overflow.
_HUGE_SQUARES = 1e76
# Below this, a float32 sum has not overflowed.
_GREATEST_SAFE_SUM = 1e35
# Under this cosine, the terms of a float32 dot product cancel so far that it has few digits left.
_LEAST_SAFE_COSINE = 1 / 8
_ALL_BUT_SIGN_BIT = 0x7FFFFFFF
# float32 can tell whether a gap exceeds its limit, unless they agree to within this share.
_TOO_CLOSE_TO_CALL = 1e-6


def of_one(a: Array, b: Array, stored_a: Flat, stored_b: Flat, tolerance: Tolerance) -> Distance | None:
    """It overwrites `b`, unless it gives None for a NaN or an Inf."""
    rows_a, rows_b = bfloat16_rows(stored_a), bfloat16_rows(stored_b)
    aa = _squares(a, rows_a)
    # A NaN fails this test too.
    if not aa < _HUGE_SQUARES:
        return None
    start_a, start_b = a[:ROW_ELEMENTS], b[:ROW_ELEMENTS]
    if start_a.tobytes() == start_b.tobytes() and np.array_equal(a, b):
        return from_sums(a.size, 0, 0.0, aa, aa, aa, 0.0)
    # Where their starts are unrelated, a float32 sum would most likely be wasted.
    is_wide = not _is_safe(aa) or start_a.dot(start_b) < start_a.dot(start_a) * _LEAST_SAFE_COSINE
    if is_wide:
        ab = wide_dot(a, b)
    else:
        ab = dot(a, b) if rows_a is None or rows_b is None else dot_of_rows(rows_a, rows_b)
    # Where B has kept much of A, the other three sums give `bb` without a pass, and without losing digits.
    bb = None
    if not aa / 2 < ab < _GREATEST_SAFE_SUM:
        bb = _squares(b, rows_b)
        if not bb < _HUGE_SQUARES:
            return None
        if not is_wide and not (_is_safe(bb) and math.sqrt(aa * bb) * _LEAST_SAFE_COSINE < abs(ab)):
            ab = wide_dot(a, b)
    gaps = np.subtract(b, a, out=None if any(tolerance) else b)
    bits = gaps.view(np.uint32)
    bits &= _ALL_BUT_SIGN_BIT
    # Without their signs, floats are in the order of their bits, which are quicker to compare.
    largest, dd = float(np.maximum.reduce(bits).view(np.float32)), _squares(gaps)
    changed = _count_beyond(a, b, gaps, largest, tolerance) if any(tolerance) else count_nonzero(bits)
    return from_sums(a.size, changed, largest, aa, dd + 2 * ab - aa if bb is None else bb, ab, dd)


def _is_safe(float32_sum: float) -> bool:
    return LEAST_SAFE_SUM < float32_sum < _GREATEST_SAFE_SUM


def _squares(values: Array, rows: Any = None) -> float:
    quick = dot(values, values) if rows is None else dot_of_rows(rows, rows)
    return quick if _is_safe(quick) else wide_dot(values, values)


def _count_beyond(a: Array, b: Array, gaps: Array, largest: float, tolerance: Tolerance) -> int:
    """It overwrites `gaps`. Those that float32 may have rounded across their limit are judged in float64."""
    least, most = 1 - _TOO_CLOSE_TO_CALL, 1 + _TOO_CLOSE_TO_CALL
    if largest < tolerance.atol * least:
        return 0
    count = 0
    if all(map(_is_safe, filter(None, tolerance))):
        shares = np.divide(gaps, tolerance.limits(a), out=gaps)
        surely, perhaps = shares > most, shares > least
        count = int(np.count_nonzero(surely))
        if np.count_nonzero(perhaps) == count:
            return count
        unsure = np.flatnonzero(perhaps != surely)
        a, b = a[unsure], b[unsure]
    for x, y in zip(small_blocks(a), small_blocks(b), strict=True):
        x = x.astype(np.float64)
        count += int(np.count_nonzero(np.abs(y - x) > tolerance.limits(x)))
    return count


def of_many(a: Array, b: Array, starts: list[int], tolerance: Tolerance) -> list[Distance | None]:
    """All at once, in float64. None for a part in which something is not finite."""
    x, y = a.astype(np.float64), b.astype(np.float64)
    gaps = np.abs(y - x)
    # In the order of the arguments of `from_sums`.
    columns = (
        np.diff([*starts, a.size]),
        np.add.reduceat(gaps > tolerance.limits(x), starts),
        np.maximum.reduceat(gaps, starts),
        *(np.add.reduceat(p * q, starts) for p, q in ((x, x), (y, y), (x, y), (gaps, gaps))),
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [from_sums(*row) if math.isfinite(row[-1]) else None for row in rows]
