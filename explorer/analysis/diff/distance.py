"""How far one tensor is from another."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

from explorer.core.shapes import Array


class Tolerance(NamedTuple):
    """An element counts as changed when |B − A| > atol + rtol × |A|."""

    atol: float = 0.0
    rtol: float = 0.0

    def limits(self, a: Array) -> Array | float:
        return abs(a) * self.rtol + self.atol if self.rtol else self.atol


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

    def merged(self, other: Distance) -> Distance:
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


def from_sums(
    size: int, changed: int, largest: float, aa: float, bb: float, ab: float, dd: float
) -> Distance:
    """`ab` is the sum of A × B, `dd` is the sum of (B − A)², and so on."""
    a, b = math.sqrt(aa / size), math.sqrt(bb / size)
    overlap = ab / size / a / b if a and b else 0.0
    return Distance(size, changed, largest, a, b, math.sqrt(dd / size), overlap)
