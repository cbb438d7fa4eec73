"""Exact statistics and histograms over every element of a tensor."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from explorer.analysis import scan
from explorer.analysis.blocks import SAFE_SQUARES, TASK_ELEMENTS, dot, has_numbers, real, small_blocks
from explorer.core.progress import Progress
from explorer.core.tensor import Array, Box, Tensor, boxes

_MAX_BINS = 128


class Statistics(NamedTuple):
    """`min`, `max`, `mean` and `std` cover the finite elements; `std` divides by their number."""

    finite: int = 0
    min: float = math.nan
    max: float = math.nan
    mean: float = math.nan
    std: float = math.nan
    zeros: int = 0
    nan: int = 0
    inf: int = 0

    @property
    def elements(self) -> int:
        return self.finite + self.nan + self.inf

    @property
    def norm(self) -> float:
        return math.hypot(self.mean, self.std) * math.sqrt(self.finite) if self.finite else 0.0

    def merged(self, other: Statistics) -> Statistics:
        counts = (self.zeros + other.zeros, self.nan + other.nan, self.inf + other.inf)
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


def _of_block(block: Array) -> Statistics:
    low, high, nan, inf = block.min().item(), block.max().item(), 0, 0
    if not (math.isfinite(low) and math.isfinite(high)):
        nan, size, block = int(np.count_nonzero(np.isnan(block))), block.size, block[np.isfinite(block)]
        inf = size - nan - block.size
        if not block.size:
            return Statistics(nan=nan, inf=inf)
        low, high = block.min().item(), block.max().item()
    if type(low) is bool:
        low, high = int(low), int(high)
    zeros = int(np.count_nonzero(block == 0)) if low <= 0 <= high else 0
    if low == high:
        return Statistics(block.size, low, high, float(low), 0.0, zeros, nan, inf)
    return Statistics(
        block.size, low, high, *_mean_and_spread(block, float(max(-low, high))), zeros, nan, inf
    )


def _mean_and_spread(block: Array, reach: float) -> tuple[float, float]:
    if block.dtype == np.float32:
        mean, squares = float(np.einsum("i->", block, dtype=np.float64)) / block.size, dot(block, block)
        variance = squares / block.size - mean * mean
        # Otherwise the subtraction would cost digits, and the values must be centred first.
        if SAFE_SQUARES[0] < squares < SAFE_SQUARES[1] and mean * mean < 2 * variance:
            return mean, math.sqrt(variance)
    wide, scale = block.astype(np.float64), 1.0 if 1e-100 < reach < 1e100 else reach
    if scale != 1:
        wide /= scale
    mean = float(wide.sum()) / block.size
    wide -= mean
    return mean * scale, math.sqrt(dot(wide, wide) / block.size) * scale


def _parts(tensor: Tensor) -> list[tuple[int, Tensor, Box]]:
    tensor = tensor.unordered()
    parts = boxes(tensor.shape, TASK_ELEMENTS) if has_numbers(tensor) else ()
    return [
        (math.prod(part.stop - part.start for part in box) * tensor.dtype.size, tensor, box) for box in parts
    ]


def _of_part(tensor: Tensor, box: Box) -> Statistics:
    with np.errstate(all="ignore"):
        return _of_block(real(tensor.read(box).ravel()))


def statistics_of_all(tensors: Sequence[Tensor], progress: Progress) -> Iterator[Statistics | None]:
    """In order; None for a tensor of packed bits."""
    parts = [_parts(tensor) for tensor in tensors]
    tasks = ((nbytes, partial(_of_part, tensor, box)) for own in parts for nbytes, tensor, box in own)
    results = scan.run(tasks, progress)
    for tensor, own in zip(tensors, parts, strict=True):
        merged = reduce(Statistics.merged, islice(results, len(own))) if own else Statistics()
        yield merged if has_numbers(tensor) else None


def statistics(tensor: Tensor, progress: Progress | None = None) -> Statistics | None:
    return next(statistics_of_all([tensor], progress or Progress()))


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

    def count(tensor: Tensor, box: Box) -> Array:
        counts = np.zeros(bins + 1, np.int64)
        with np.errstate(all="ignore"):
            for block in map(real, small_blocks(tensor.read(box))):
                finite = np.isfinite(block)
                places = np.multiply(block if finite.all() else block[finite], 0.5, dtype=np.float64)
                places -= low / 2
                places /= high / 2 - low / 2
                places *= bins
                counts += np.bincount(places.astype(np.intp), minlength=bins + 1)
        # The highest value belongs to the last bin.
        counts[-2] += counts[-1]
        return counts[:-1]

    tasks = ((nbytes, partial(count, part, box)) for nbytes, part, box in _parts(tensor))
    counts = sum(scan.run(tasks, progress), np.zeros(bins, np.int64))
    return Histogram(np.linspace(low / 2, high / 2, bins + 1) * 2, counts)


def histograms(tensors: Sequence[Tensor], found: Sequence[Statistics], progress: Progress) -> list[Histogram]:
    """Over the same bins, so that they can be laid over each other. Some element must be finite."""
    low, high = min(one.min for one in found if one.finite), max(one.max for one in found if one.finite)
    whole = all(tensor.dtype.kind in ("int", "bool") for tensor in tensors)
    bins = min(_MAX_BINS, 8 + math.isqrt(max(one.finite for one in found)))
    return [_histogram(tensor, low, high, whole, bins, progress) for tensor in tensors]
