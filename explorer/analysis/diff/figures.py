"""How far one tensor is from another. Every element is read; nothing is sampled."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import repeat
from typing import NamedTuple

import numpy as np

from explorer.analysis.scan.blocks import dot, numbers, small_blocks, wide_dot
from explorer.analysis.scan.tasks import Flat, measured, split
from explorer.core.progress import Progress
from explorer.core.shapes import Array
from explorer.core.tensor import StoredTensor, Tensor

# Below this sum of squares, float32 values are too small for their differences to overflow.
_HUGE_SQUARES = 1e76


class Tolerance(NamedTuple):
    """An element counts as changed when |B − A| > atol + rtol × |A|."""

    atol: float = 0.0
    rtol: float = 0.0

    def exceeded(self, gaps: Array, a: Array) -> Array:
        return gaps > (self.atol + self.rtol * np.abs(a) if self.rtol else self.atol)


class Figures(NamedTuple):
    elements: int = 0
    changed: int = 0
    # Infinite where a NaN or an infinity came, went or changed.
    max_abs: float = 0.0
    # Root mean squares of A, B and B − A, which unlike sums stay in the range of the values.
    # An element that is not finite on both sides counts as 0.
    rms_a: float = 0.0
    rms_b: float = 0.0
    rms_change: float = 0.0
    # The cosine, or 0 where a side is all zeros.
    overlap: float = 0.0
    broken: int = 0

    def merged(self, other: "Figures") -> "Figures":
        if not self.elements or not other.elements:
            return self if self.elements else other
        elements = self.elements + other.elements
        ours, theirs = math.sqrt(self.elements / elements), math.sqrt(other.elements / elements)
        a1, b1, a2, b2 = self.rms_a * ours, self.rms_b * ours, other.rms_a * theirs, other.rms_b * theirs
        a, b = math.hypot(a1, a2), math.hypot(b1, b2)
        return Figures(
            elements,
            self.changed + other.changed,
            max(self.max_abs, other.max_abs),
            a,
            b,
            math.hypot(self.rms_change * ours, other.rms_change * theirs),
            a and b and self.overlap * (a1 / a) * (b1 / b) + other.overlap * (a2 / a) * (b2 / b),
            self.broken + other.broken,
        )

    @property
    def rel_l2(self) -> float:
        if self.broken or (self.max_abs and not self.rms_a):
            return math.inf
        return self.rms_change / self.rms_a if self.max_abs else 0.0

    @property
    def cosine(self) -> float | None:
        """None where a side is all zeros and the other is not."""
        if not self.max_abs:
            return 1.0
        return max(-1.0, min(1.0, self.overlap)) if self.rms_a and self.rms_b else None

    @property
    def share_changed(self) -> float:
        return self.changed / self.elements if self.elements else 0.0


def together(figures: Iterable[Figures]) -> Figures:
    return reduce(Figures.merged, figures, Figures())


def _from_sums(
    size: int, changed: int, largest: float, aa: float, bb: float, ab: float, dd: float
) -> Figures:
    """`dd` is the sum of (B − A)², and so on."""
    a, b = math.sqrt(aa / size), math.sqrt(bb / size)
    return Figures(size, changed, largest, a, b, math.sqrt(dd / size), a and b and ab / size / a / b)


@np.errstate(all="ignore")
def _of_parts(tolerance: Tolerance, sides: list[Flat], starts: list[int]) -> list[Figures]:
    a, b = map(numbers, sides)
    quick: Sequence[Figures | None] = [None] * len(starts)
    if a.dtype == b.dtype == np.float32:
        quick = [_of_one(a, b, tolerance)] if len(starts) == 1 else _of_many(a, b, starts, tolerance)
    return [
        found or together(map(_carefully, small_blocks(a[part]), small_blocks(b[part]), repeat(tolerance)))
        for found, part in zip(quick, split(starts), strict=True)
    ]


def _of_one(a: Array, b: Array, tolerance: Tolerance) -> Figures | None:
    """In as few float32 passes as are exact enough. It overwrites `b`, unless something is not finite."""
    if not (aa := _squares(a)) < _HUGE_SQUARES:
        return None
    if a[0] == b[0] and np.array_equal(a, b):
        return _from_sums(a.size, 0, 0.0, aa, aa, aa, 0.0)
    ab = dot(a, b) if _is_safe(aa) else wide_dot(a, b)
    # Where B has kept much of A, the other three sums give this one without losing digits.
    bb = None if aa / 2 < ab < math.inf else _squares(b)
    if bb is not None:
        if not bb < _HUGE_SQUARES:
            return None
        # In float32, a sum whose terms nearly cancel has few digits left.
        if _is_safe(aa) and not (_is_safe(bb) and math.sqrt(aa * bb) / 8 < abs(ab)):
            ab = wide_dot(a, b)
    beyond = _count_beyond(a, b, tolerance) if any(tolerance) else None
    gaps = np.subtract(b, a, out=b)
    bits = gaps.view(np.int32)
    bits &= 0x7FFFFFFF  # the absolute value
    dd, changed = _squares(gaps), int(np.count_nonzero(bits)) if beyond is None else beyond
    return _from_sums(
        a.size, changed, float(np.maximum.reduce(gaps)), aa, dd + 2 * ab - aa if bb is None else bb, ab, dd
    )


def _is_safe(squares: float) -> bool:
    """Whether a float32 sum of this size has lost nothing that matters to underflow or overflow."""
    return 1e-25 < squares < 1e35


def _squares(values: Array) -> float:
    return quick if _is_safe(quick := dot(values, values)) else wide_dot(values, values)


def _count_beyond(a: Array, b: Array, tolerance: Tolerance) -> int:
    """In float64, as float32 would round some changes across the limit."""
    count = 0
    for x, y in zip(small_blocks(a), small_blocks(b), strict=True):
        x, gaps = x.astype(np.float64), y.astype(np.float64)
        gaps -= x
        count += int(np.count_nonzero(tolerance.exceeded(np.abs(gaps, out=gaps), x)))
    return count


def _of_many(a: Array, b: Array, starts: list[int], tolerance: Tolerance) -> list[Figures | None]:
    """All at once, in float64. None for a part in which something is not finite."""
    x, y = a.astype(np.float64), b.astype(np.float64)
    gaps = np.abs(y - x)
    columns = (
        np.diff([*starts, a.size]),
        np.add.reduceat(tolerance.exceeded(gaps, x), starts),
        np.maximum.reduceat(gaps, starts),
        *(np.add.reduceat(p * q, starts) for p, q in ((x, x), (y, y), (x, y), (gaps, gaps))),
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [_from_sums(*row) if math.isfinite(row[-1]) else None for row in rows]


def _carefully(a: Array, b: Array, tolerance: Tolerance) -> Figures:
    size, broken = a.size, 0
    if not (finite := np.isfinite(a) & np.isfinite(b)).all():
        broken = int(np.count_nonzero(~finite & (a != b) & ~(np.isnan(a) & np.isnan(b))))
        a, b = a[finite], b[finite]
    wide = np.complex128 if "c" in (a.dtype.kind, b.dtype.kind) else np.float64
    x, y = a.astype(wide), b.astype(wide)
    if np.result_type(a, b).kind in "iu":  # float64 cannot tell large integers apart
        gaps = (np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64)).astype(np.float64)
    else:
        gaps = np.abs(y - x)
        if wide is np.float64 and {a.dtype.kind, b.dtype.kind} & {"i", "u"}:
            rounded = np.flatnonzero((gaps == 0) & (np.abs(x) >= 2.0**53))
            gaps[rounded] = [abs(int(a[at]) - int(b[at])) for at in rounded]
    changed, largest = int(np.count_nonzero(tolerance.exceeded(gaps, x))), float(gaps.max(initial=0))
    halved = math.isinf(largest)  # opposite values near the top of float64
    (x, x_scale), (y, y_scale) = _scaled(x), _scaled(y)
    gaps, gap_scale = _scaled(np.abs(b / 2 - a / 2) if halved else gaps)
    found = _from_sums(size, changed + broken, largest, dot(x, x), dot(y, y), dot(x, y), dot(gaps, gaps))
    return found._replace(
        max_abs=math.inf if broken else largest,
        rms_a=found.rms_a * x_scale,
        rms_b=found.rms_b * y_scale,
        rms_change=found.rms_change * gap_scale * (2 if halved else 1),
        broken=broken,
    )


def _scaled(values: Array) -> tuple[Array, float]:
    """As real numbers whose squares fit in float64, and what they were divided by."""
    values = values.view(np.float64) if values.dtype.kind == "c" else values
    reach = float(max(values.max(initial=0), -values.min(initial=0)))
    return (values, 1.0) if not reach or 1e-100 < reach < 1e100 else (values / reach, reach)


def _in_stored_order(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Views that are turned the same way line up just as well unturned."""
    if isinstance(a, StoredTensor) and isinstance(b, StoredTensor) and a.strides == b.strides:
        return (a, b) if a.contiguous or b.contiguous else (a.unordered(), b.unordered())
    return a, b


def figures_of_all(
    pairs: Iterable[tuple[Tensor, Tensor]], tolerance: Tolerance, progress: Progress
) -> Iterator[Figures]:
    """In order. The tensors of a pair have the same shape."""
    subjects = (() if a.device == b.device == "meta" else _in_stored_order(a, b) for a, b in pairs)
    return map(together, measured(subjects, partial(_of_parts, tolerance), progress))
