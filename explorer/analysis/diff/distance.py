"""How far one tensor is from another. Every element is read; nothing is sampled."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import repeat
from typing import NamedTuple

import numpy as np

from explorer.analysis.scan.blocks import dot, numbers, scale_for, small_blocks, wide_dot
from explorer.analysis.scan.tasks import Flat, Operands, part_slices, scan
from explorer.core.progress import Progress
from explorer.core.shapes import Array
from explorer.core.tensor import StoredTensor, Tensor

# Below this sum of squares, float32 values are too small for their differences to overflow.
_HUGE_SQUARES = 1e76
# Between these, a float32 sum has lost nothing that matters to underflow or overflow.
_LEAST_SAFE_SUM = 1e-25
_GREATEST_SAFE_SUM = 1e35
# Under this cosine, the terms of a float32 dot product cancel so far that it has few digits left.
_LEAST_SAFE_COSINE = 1 / 8
_ALL_BUT_SIGN_BIT = 0x7FFFFFFF
# From here up, float64 cannot tell every integer from the next.
_INEXACT_INTEGERS = 2.0**53


class Tolerance(NamedTuple):
    """An element counts as changed when |B − A| > atol + rtol × |A|."""

    atol: float = 0.0
    rtol: float = 0.0

    def exceeded(self, gaps: Array, a: Array) -> Array:
        return gaps > (self.atol + self.rtol * np.abs(a) if self.rtol else self.atol)


class Distance(NamedTuple):
    """From A to B, for a part of a tensor, a tensor, or many tensors merged."""

    elements: int = 0
    changed: int = 0
    # Infinite where a NaN or an infinity came, went or changed.
    max_abs: float = 0.0
    # Root mean squares of A, B and B − A, which unlike sums stay in the range of the values.
    # An element counts as 0 unless it is finite in both.
    rms_a: float = 0.0
    rms_b: float = 0.0
    rms_change: float = 0.0
    # The cosine, or 0 where A or B is all zeros.
    overlap: float = 0.0
    # The elements in which a NaN or an infinity came, went or changed.
    broken: int = 0
    # Those of them that were finite in A.
    spoiled: int = 0

    def merged(self, other: "Distance") -> "Distance":
        if not self.elements or not other.elements:
            return self if self.elements else other
        elements = self.elements + other.elements
        ours, theirs = math.sqrt(self.elements / elements), math.sqrt(other.elements / elements)
        a1, b1, a2, b2 = self.rms_a * ours, self.rms_b * ours, other.rms_a * theirs, other.rms_b * theirs
        a, b = math.hypot(a1, a2), math.hypot(b1, b2)
        overlap = 0.0
        if a and b:
            overlap = self.overlap * (a1 / a) * (b1 / b) + other.overlap * (a2 / a) * (b2 / b)
        return Distance(
            elements,
            self.changed + other.changed,
            max(self.max_abs, other.max_abs),
            a,
            b,
            math.hypot(self.rms_change * ours, other.rms_change * theirs),
            overlap,
            self.broken + other.broken,
            self.spoiled + other.spoiled,
        )

    @property
    def rel_l2(self) -> float:
        if self.broken or (self.max_abs and not self.rms_a):
            return math.inf
        return self.rms_change / self.rms_a if self.max_abs else 0.0

    @property
    def cosine(self) -> float | None:
        """None where one is all zeros and the other is not."""
        if not self.max_abs:
            return 1.0
        return max(-1.0, min(1.0, self.overlap)) if self.rms_a and self.rms_b else None

    @property
    def share_changed(self) -> float:
        return self.changed / self.elements if self.elements else 0.0


_NO_ELEMENTS = Distance()


def combined(parts: Iterable[Distance]) -> Distance:
    return reduce(Distance.merged, parts, _NO_ELEMENTS)


def distances(
    pairs: Iterable[tuple[Tensor, Tensor]], tolerance: Tolerance, progress: Progress
) -> Iterator[Distance]:
    """In order. The tensors of a pair have the same shape."""
    operands = (_operands(a, b) for a, b in pairs)
    return map(combined, scan(operands, partial(_of_parts, tolerance), progress))


def _operands(a: Tensor, b: Tensor) -> Operands:
    if a.device == b.device == "meta":
        return ()
    # Views that are transposed the same way line up just as well in the order in which they are stored.
    if isinstance(a, StoredTensor) and isinstance(b, StoredTensor) and a.strides == b.strides:
        return (a, b) if a.contiguous or b.contiguous else (a.unordered(), b.unordered())
    return a, b


def _from_sums(
    size: int, changed: int, largest: float, aa: float, bb: float, ab: float, dd: float
) -> Distance:
    """`ab` is the sum of A × B, `dd` is the sum of (B − A)², and so on."""
    a, b = math.sqrt(aa / size), math.sqrt(bb / size)
    overlap = ab / size / a / b if a and b else 0.0
    return Distance(size, changed, largest, a, b, math.sqrt(dd / size), overlap)


@np.errstate(all="ignore")
def _of_parts(tolerance: Tolerance, flats: list[Flat], starts: list[int]) -> list[Distance]:
    a, b = map(numbers, flats)
    quick: Sequence[Distance | None]
    if not a.dtype == b.dtype == np.float32:
        quick = [None] * len(starts)
    elif len(starts) == 1:
        quick = [_of_one_float32(a, b, tolerance)]
    else:
        quick = _of_many_float32(a, b, starts, tolerance)
    return [
        found or combined(map(_of_any_type, small_blocks(a[part]), small_blocks(b[part]), repeat(tolerance)))
        for found, part in zip(quick, part_slices(starts), strict=True)
    ]


def _of_one_float32(a: Array, b: Array, tolerance: Tolerance) -> Distance | None:
    """In as few passes as are exact enough. It overwrites `b`, unless it gives None for a NaN or an Inf."""
    aa = _sum_of_squares(a)
    # A NaN fails this test too.
    if not aa < _HUGE_SQUARES:
        return None
    if a[0] == b[0] and np.array_equal(a, b):
        return _from_sums(a.size, 0, 0.0, aa, aa, aa, 0.0)
    ab = dot(a, b) if _is_safe(aa) else wide_dot(a, b)
    # Where B has kept much of A, the other three sums give `bb` without a pass, and without losing digits.
    bb = None
    if not aa / 2 < ab < math.inf:
        bb = _sum_of_squares(b)
        if not bb < _HUGE_SQUARES:
            return None
        if _is_safe(aa) and not (_is_safe(bb) and math.sqrt(aa * bb) * _LEAST_SAFE_COSINE < abs(ab)):
            ab = wide_dot(a, b)
    changed = _count_beyond(a, b, tolerance) if any(tolerance) else None
    gaps = np.subtract(b, a, out=b)
    bits = gaps.view(np.int32)
    bits &= _ALL_BUT_SIGN_BIT
    dd = _sum_of_squares(gaps)
    if changed is None:
        changed = int(np.count_nonzero(bits))
    if bb is None:
        bb = dd + 2 * ab - aa
    return _from_sums(a.size, changed, float(np.maximum.reduce(gaps)), aa, bb, ab, dd)


def _is_safe(float32_sum: float) -> bool:
    return _LEAST_SAFE_SUM < float32_sum < _GREATEST_SAFE_SUM


def _sum_of_squares(values: Array) -> float:
    quick = dot(values, values)
    return quick if _is_safe(quick) else wide_dot(values, values)


def _count_beyond(a: Array, b: Array, tolerance: Tolerance) -> int:
    """In float64, as float32 would round some changes across the limit."""
    count = 0
    for x, y in zip(small_blocks(a), small_blocks(b), strict=True):
        x, gaps = x.astype(np.float64), y.astype(np.float64)
        gaps -= x
        count += int(np.count_nonzero(tolerance.exceeded(np.abs(gaps, out=gaps), x)))
    return count


def _of_many_float32(a: Array, b: Array, starts: list[int], tolerance: Tolerance) -> list[Distance | None]:
    """All at once, in float64. None for a part in which something is not finite."""
    x, y = a.astype(np.float64), b.astype(np.float64)
    gaps = np.abs(y - x)
    # In the order of the arguments of `_from_sums`.
    columns = (
        np.diff([*starts, a.size]),
        np.add.reduceat(tolerance.exceeded(gaps, x), starts),
        np.maximum.reduceat(gaps, starts),
        *(np.add.reduceat(p * q, starts) for p, q in ((x, x), (y, y), (x, y), (gaps, gaps))),
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [_from_sums(*row) if math.isfinite(row[-1]) else None for row in rows]


def _of_any_type(a: Array, b: Array, tolerance: Tolerance) -> Distance:
    """The slow way, which also takes NaN, Inf and values whose squares overflow."""
    size, broken, spoiled = a.size, 0, 0
    finite = np.isfinite(a) & np.isfinite(b)
    if not finite.all():
        broken = int(np.count_nonzero(~finite & (a != b) & ~(np.isnan(a) & np.isnan(b))))
        spoiled = int(np.count_nonzero(~finite & np.isfinite(a)))
        a, b = a[finite], b[finite]
    wide = np.complex128 if "c" in (a.dtype.kind, b.dtype.kind) else np.float64
    x, y = a.astype(wide), b.astype(wide)
    gaps = _exact_gaps(a, b, x, y)
    changed, largest = int(np.count_nonzero(tolerance.exceeded(gaps, x))), float(gaps.max(initial=0))
    halving = 1
    # Opposite values near the top of float64 are further apart than it can hold.
    if math.isinf(largest):
        gaps, halving = np.abs(b / 2 - a / 2), 2
    (x, x_scale), (y, y_scale), (gaps, gap_scale) = _scaled(x), _scaled(y), _scaled(gaps)
    found = _from_sums(size, changed + broken, largest, dot(x, x), dot(y, y), dot(x, y), dot(gaps, gaps))
    return found._replace(
        max_abs=math.inf if broken else largest,
        rms_a=found.rms_a * x_scale,
        rms_b=found.rms_b * y_scale,
        rms_change=found.rms_change * gap_scale * halving,
        broken=broken,
        spoiled=spoiled,
    )


def _exact_gaps(a: Array, b: Array, wide_a: Array, wide_b: Array) -> Array:
    """|B − A|, also between large integers that widening has rounded to the same float."""
    if np.result_type(a, b).kind in "iu":
        highest, lowest = np.maximum(a, b).astype(np.uint64), np.minimum(a, b).astype(np.uint64)
        return np.asarray(highest - lowest, np.float64)
    gaps: Array = np.abs(wide_b - wide_a)
    if wide_a.dtype == np.float64 and (a.dtype.kind in "iu" or b.dtype.kind in "iu"):
        rounded = np.flatnonzero((gaps == 0) & (np.abs(wide_a) >= _INEXACT_INTEGERS))
        gaps[rounded] = [abs(int(a[at]) - int(b[at])) for at in rounded]
    return gaps


def _scaled(values: Array) -> tuple[Array, float]:
    """As real numbers whose squares fit in float64, and what they were divided by."""
    if values.dtype.kind == "c":
        values = values.view(np.float64)
    scale = scale_for(float(max(values.max(initial=0), -values.min(initial=0))))
    return (values if scale == 1 else values / scale), scale
