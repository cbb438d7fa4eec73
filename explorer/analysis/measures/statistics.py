"""Exact statistics over every element of a tensor. Finite floats of 16 or 32 bits need no numpy."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

from explorer.analysis.scan.tasks import Flat, has_numbers, part_slices, scan_each
from explorer.core import kernels
from explorer.core.progress import Progress
from explorer.core.shapes import Array
from explorer.core.tensor import Tensor

# Where the squared mean is this many times the variance, the variance has lost digits.
_FAR_FROM_ZERO = 1e4


class Statistics(NamedTuple):
    """`min`, `max`, `mean` and `std` cover the finite elements; `std` divides by their number."""

    finite: int = 0
    min: float = math.nan
    max: float = math.nan
    mean: float = math.nan
    std: float = math.nan
    nan: int = 0
    inf: int = 0

    @property
    def root_mean_square(self) -> float:
        return math.hypot(self.mean, self.std) if self.finite else 0.0

    def merged(self, other: Statistics) -> Statistics:
        nan, inf = self.nan + other.nan, self.inf + other.inf
        if not self.finite or not other.finite:
            return (self if self.finite else other)._replace(nan=nan, inf=inf)
        finite = self.finite + other.finite
        ours, theirs = self.finite / finite, other.finite / finite
        # Nothing is squared or subtracted at full size, so values near the top of float64 do not overflow.
        weight = math.sqrt(ours * theirs)
        std = math.hypot(
            self.std * math.sqrt(ours),
            other.std * math.sqrt(theirs),
            (self.mean / 2 - other.mean / 2) * weight * 2,
        )
        mean = self.mean if self.mean == other.mean else self.mean * ours + other.mean * theirs
        return Statistics(finite, min(self.min, other.min), max(self.max, other.max), mean, std, nan, inf)


def _of_parts(flats: Iterator[Flat], starts: list[int]) -> list[Statistics]:
    flat = next(flats)
    values = _real_values(flat)
    if values.format != "f":
        return [_of_any_type(values[part]) for part in part_slices(starts)]
    stored, dtype = (flat.raw.cast("H"), flat.dtype.name) if flat.is_half else (values, "float32")
    return [
        _of_float32(values[part], stored[part], dtype) or _of_any_type(values[part])
        for part in part_slices(starts)
    ]


def _real_values(flat: Flat) -> memoryview[Any]:
    if flat.is_half or flat.dtype.name == "float32":
        return flat.widened()
    import numpy as np

    from explorer.analysis.scan.blocks import numbers, real

    with np.errstate(all="ignore"):
        return real(numbers(flat)).data


def _of_float32(values: memoryview[Any], stored: memoryview[Any], dtype: str) -> Statistics | None:
    """None if something is not finite, or is too far from the mean for float32.

    `stored` has the same values as `dtype`, in which they may be quicker to search.
    """
    mean, variance = _moments(values)
    if not math.isfinite(variance):
        return None
    lowest, highest = kernels.extremes(stored, dtype)
    low, high = values[lowest], values[highest]
    if low == high:
        mean, variance = low, 0.0
    elif mean * mean > _FAR_FROM_ZERO * variance:
        _, variance = _moments(memoryview(kernels.shifted(values, -mean)))
    return Statistics(len(values), low, high, mean, math.sqrt(variance)) if math.isfinite(variance) else None


def _moments(values: memoryview[Any]) -> tuple[float, float]:
    total, squares = kernels.sum_and_squares(values)
    mean = total / len(values)
    return mean, squares / len(values) - mean * mean


def _of_any_type(values: memoryview[Any]) -> Statistics:
    import numpy as np

    block = np.asarray(values)
    with np.errstate(all="ignore"):
        low, high, nan, inf = block.min().item(), block.max().item(), 0, 0
        if not (math.isfinite(low) and math.isfinite(high)):
            nan = int(np.count_nonzero(np.isnan(block)))
            block = block[np.isfinite(block)]
            inf = len(values) - nan - block.size
            if not block.size:
                return Statistics(nan=nan, inf=inf)
            low, high = block.min().item(), block.max().item()
        if type(low) is bool:
            low, high = int(low), int(high)
        mean, std = (float(low), 0.0) if low == high else _mean_and_std(block, float(max(-low, high)))
        return Statistics(block.size, low, high, mean, std, nan, inf)


def _mean_and_std(block: Array, reach: float) -> tuple[float, float]:
    from explorer.analysis.scan.blocks import dot, scale_for

    wide, scale = block.astype("f8"), scale_for(reach)
    if scale != 1:
        wide /= scale
    mean = float(wide.sum()) / block.size
    wide -= mean
    return mean * scale, math.sqrt(dot(wide, wide) / block.size) * scale


def statistics_of_all(tensors: Sequence[Tensor], progress: Progress) -> Iterator[Statistics | None]:
    """In order; None for a tensor of packed bits or quantized codes."""
    for tensor, found in zip(tensors, scan_each(tensors, _of_parts, progress), strict=True):
        yield reduce(Statistics.merged, found or [Statistics()]) if has_numbers(tensor) else None
