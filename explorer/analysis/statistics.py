"""Exact statistics and histograms over every element of a tensor."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple, TypeVar

import numkong
import numpy as np

from explorer.analysis.blocks import dot, has_numbers, real, small_blocks
from explorer.analysis.parts import Measure, measured, split
from explorer.core.progress import Progress
from explorer.core.tensor import Array, Tensor

T = TypeVar("T")

_MAX_BINS = 128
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

    def merged(self, other: Statistics) -> Statistics:
        counts = (self.nan + other.nan, self.inf + other.inf)
        if not self.finite or not other.finite:
            return Statistics(*(self if self.finite else other)[:5], *counts)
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
        return Statistics(finite, min(self.min, other.min), max(self.max, other.max), mean, std, *counts)


def _of_parts(sides: list[Array], starts: list[int]) -> list[Statistics]:
    values = real(sides[0])
    quick: Sequence[Statistics | None] = [None] * len(starts)
    if values.dtype == np.float32:
        quick = [_of_one(values)] if len(starts) == 1 else _of_many(values, starts)
    return [found or _carefully(values[part]) for found, part in zip(quick, split(starts), strict=True)]


def _of_many(values: Array, starts: list[int]) -> list[Statistics | None]:
    """All at once, in float64. None for a part in which something is not finite."""
    sizes, wide = np.diff([*starts, values.size]), values.astype(np.float64)
    means = np.add.reduceat(wide, starts) / sizes
    wide -= np.repeat(means, sizes)
    spreads = np.sqrt(np.add.reduceat(wide * wide, starts) / sizes)
    columns = (
        sizes,
        np.minimum.reduceat(values, starts),
        np.maximum.reduceat(values, starts),
        means,
        spreads,
    )
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [Statistics(*row) if math.isfinite(row[-1]) else None for row in rows]


def _of_one(block: Array) -> Statistics | None:
    """None if something is not finite, or so far from zero that the variance would lose digits."""
    total, squares = numkong.moments(block)  # summed in float64
    mean = total / block.size
    variance = squares / block.size - mean * mean
    if not (math.isfinite(squares) and mean * mean < _FAR_FROM_ZERO * variance):
        return None
    extremes = numkong.minmax(block)
    assert extremes is not None
    return Statistics(block.size, extremes[0], extremes[2], mean, math.sqrt(variance))


def _carefully(block: Array) -> Statistics:
    low, high, nan, inf = block.min().item(), block.max().item(), 0, 0
    if not (math.isfinite(low) and math.isfinite(high)):
        nan, size, block = int(np.count_nonzero(np.isnan(block))), block.size, block[np.isfinite(block)]
        inf = size - nan - block.size
        if not block.size:
            return Statistics(nan=nan, inf=inf)
        low, high = block.min().item(), block.max().item()
    if type(low) is bool:
        low, high = int(low), int(high)
    mean, std = (float(low), 0.0) if low == high else _mean_and_spread(block, float(max(-low, high)))
    return Statistics(block.size, low, high, mean, std, nan, inf)


def _mean_and_spread(block: Array, reach: float) -> tuple[float, float]:
    wide, scale = block.astype(np.float64), 1.0 if 1e-100 < reach < 1e100 else reach
    if scale != 1:
        wide /= scale
    mean = float(wide.sum()) / block.size
    wide -= mean
    return mean * scale, math.sqrt(dot(wide, wide) / block.size) * scale


def _measured(tensors: Iterable[Tensor], measure: Measure[T], progress: Progress) -> Iterator[list[T]]:
    return measured(((one.unordered(),) if has_numbers(one) else () for one in tensors), measure, progress)


def statistics_of_all(tensors: Sequence[Tensor], progress: Progress) -> Iterator[Statistics | None]:
    """In order; None for a tensor of packed bits."""
    for tensor, found in zip(tensors, _measured(tensors, _of_parts, progress), strict=True):
        yield reduce(Statistics.merged, found or [Statistics()]) if has_numbers(tensor) else None


def _zeros(sides: list[Array], starts: list[int]) -> list[int]:
    return [int(np.count_nonzero(sides[0][part] == 0)) for part in split(starts)]


def zeros_of_all(tensors: Sequence[Tensor], progress: Progress) -> Iterator[int | None]:
    for tensor, found in zip(tensors, _measured(tensors, _zeros, progress), strict=True):
        yield sum(found) if has_numbers(tensor) else None


class Histogram(NamedTuple):
    edges: Array
    counts: Array


def _histogram(
    tensor: Tensor, low: float, high: float, whole: bool, bins: int, progress: Progress
) -> Histogram:
    """Counts the finite elements, all between `low` and `high`. A few `whole` numbers get a bin each."""
    if whole and high - low < _MAX_BINS:
        low, high, bins = low - 0.5, high + 0.5, int(high - low) + 1
    if low / 2 == high / 2:
        margin = abs(low) * 1e-3 or 0.5
        low, high, bins = low - margin, high + margin, 9

    def count(sides: list[Array], _: list[int]) -> list[Array]:
        counts = np.zeros(bins + 1, np.int64)
        for block in small_blocks(real(sides[0])):
            finite = np.isfinite(block)
            places = np.multiply(block if finite.all() else block[finite], 0.5, dtype=np.float64)
            places -= low / 2
            places /= high / 2 - low / 2
            places *= bins
            counts += np.bincount(places.astype(np.intp), minlength=bins + 1)
        # The highest value belongs to the last bin.
        counts[-2] += counts[-1]
        return [counts[:-1]]

    counts = sum(next(_measured([tensor], count, progress)), np.zeros(bins, np.int64))
    return Histogram(np.linspace(low / 2, high / 2, bins + 1) * 2, counts)


def histograms(tensors: Sequence[Tensor], found: Sequence[Statistics], progress: Progress) -> list[Histogram]:
    """Over the same bins, so that they can be laid over each other. Some element must be finite."""
    low, high = min(one.min for one in found if one.finite), max(one.max for one in found if one.finite)
    whole = all(tensor.dtype.kind in ("int", "bool") for tensor in tensors)
    bins = min(_MAX_BINS, 8 + math.isqrt(max(one.finite for one in found)))
    return [_histogram(tensor, low, high, whole, bins, progress) for tensor in tensors]
