"""How far one tensor is from another. Every element is read; nothing is sampled."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from explorer.analysis import scan
from explorer.analysis.blocks import TASK_ELEMENTS, arithmetic, dot, extremes, small_blocks
from explorer.core.progress import Progress
from explorer.core.tensor import Array, Box, StoredTensor, Tensor, boxes

# A float32 sum of squares inside this range has lost nothing that matters to underflow or overflow.
_SAFE_SQUARES = (1e-25, 1e35)


class Tolerance(NamedTuple):
    """An element counts as changed when |B − A| > atol + rtol × |A|."""

    atol: float = 0.0
    rtol: float = 0.0


class Figures(NamedTuple):
    elements: int = 0
    changed: int = 0
    # Infinite where a NaN or an infinity came, went or changed.
    max_abs: float = 0.0
    # Sums of A², B², AB and (B − A)² over elements finite in both. They can pass the range of a float.
    aa: Decimal = Decimal()
    bb: Decimal = Decimal()
    ab: Decimal = Decimal()
    dd: Decimal = Decimal()
    broken: int = 0

    def merged(self, other: Figures) -> Figures:
        return Figures(
            self.elements + other.elements,
            self.changed + other.changed,
            max(self.max_abs, other.max_abs),
            self.aa + other.aa,
            self.bb + other.bb,
            self.ab + other.ab,
            self.dd + other.dd,
            self.broken + other.broken,
        )

    @property
    def rel_l2(self) -> float:
        if self.broken or (self.dd and not self.aa):
            return math.inf
        return float((self.dd / self.aa).sqrt()) if self.dd else 0.0

    @property
    def cosine(self) -> float | None:
        """None where a side is all zeros and the other is not."""
        if not self.dd and not self.broken:
            return 1.0
        return (
            max(-1.0, min(1.0, float(self.ab / (self.aa * self.bb).sqrt()))) if self.aa and self.bb else None
        )

    @property
    def share_changed(self) -> float:
        return self.changed / self.elements if self.elements else 0.0


def _in_float32(a: Array, b: Array) -> Figures | None:
    """None where that would not be exact enough, or where something is not finite."""
    low, high = _SAFE_SQUARES
    if not low < (aa := dot(a, a)) < high:
        return None
    if a[0] == b[0] and np.array_equal(a, b):
        return Figures(a.size, 0, 0.0, Decimal(aa), Decimal(aa), Decimal(aa))
    ab = dot(a, b)
    # Where B has kept much of A, the other three sums give this one without losing digits.
    bb = None if ab > aa / 2 else dot(b, b)
    if bb is not None and abs(ab) < math.sqrt(aa * bb) / 8:
        ab = float(np.einsum("i,i", a, b, dtype=np.float64))
    difference = b - a
    dd = dot(difference, difference)
    bb = dd + 2 * ab - aa if bb is None else bb
    if not (low < bb < high and low < dd < high):
        return None
    lowest, highest = extremes(difference)
    changed = int(np.count_nonzero(difference != 0)) if lowest <= 0 <= highest else a.size
    return Figures(a.size, changed, max(highest, -lowest), Decimal(aa), Decimal(bb), Decimal(ab), Decimal(dd))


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
    changed = int(
        np.count_nonzero(gaps > (tolerance.atol + tolerance.rtol * np.abs(x) if any(tolerance) else 0))
    )
    largest = float(gaps.max(initial=0))
    (x, x_scale), (y, y_scale) = _scaled(x), _scaled(y)
    if math.isinf(largest):  # opposite values near the top of float64
        gaps, gap_scale = _scaled(np.abs(b / 2 - a / 2))
        gap_scale *= 2
    else:
        gaps, gap_scale = _scaled(gaps)
    sums = (
        Decimal(dot(x, x)) * x_scale**2,
        Decimal(dot(y, y)) * y_scale**2,
        Decimal(dot(x, y)) * x_scale * y_scale,
        Decimal(dot(gaps, gaps)) * gap_scale**2,
    )
    return Figures(size, changed + broken, math.inf if broken else largest, *sums, broken)


def _scaled(values: Array) -> tuple[Array, Decimal]:
    """As real numbers whose squares fit in float64, and what they were divided by."""
    values = values.view(np.float64) if values.dtype.kind == "c" else values
    reach = float(max(values.max(initial=0), -values.min(initial=0)))
    return (values, Decimal(1)) if not reach or 1e-100 < reach < 1e100 else (values / reach, Decimal(reach))


def _of_part(a: Tensor, b: Tensor, box: Box, tolerance: Tolerance) -> Figures:
    with np.errstate(all="ignore"):
        x, y = arithmetic(a.read(box).ravel()), arithmetic(b.read(box).ravel())
        if x.dtype == y.dtype == np.float32 and not any(tolerance) and (quick := _in_float32(x, y)):
            return quick
        blocks = zip(small_blocks(x), small_blocks(y), strict=True)
        return reduce(Figures.merged, (_carefully(*pair, tolerance) for pair in blocks))


def _in_stored_order(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Views that are turned the same way line up just as well unturned."""
    if isinstance(a, StoredTensor) and isinstance(b, StoredTensor) and a.strides == b.strides:
        return (a, b) if a.contiguous or b.contiguous else (a.unordered(), b.unordered())
    return a, b


def figures_of_all(
    pairs: Sequence[tuple[Tensor, Tensor]], tolerance: Tolerance, progress: Progress
) -> Iterator[Figures]:
    """In order. The tensors of a pair have the same shape."""
    pairs = [_in_stored_order(a, b) for a, b in pairs]
    parts = [[] if a.device == b.device == "meta" else list(boxes(a.shape, TASK_ELEMENTS)) for a, b in pairs]
    tasks = (
        ((a.nbytes + b.nbytes) // len(own), partial(_of_part, a, b, box, tolerance))
        for (a, b), own in zip(pairs, parts, strict=True)
        for box in own
    )
    results = scan.run(tasks, progress)
    for own in parts:
        yield reduce(Figures.merged, islice(results, len(own))) if own else Figures()
