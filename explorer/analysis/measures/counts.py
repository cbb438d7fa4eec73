"""Counts over every element of a tensor: its zeros, and its histogram."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from explorer.analysis.measures.statistics import Statistics
from explorer.analysis.scan.blocks import numbers, real, small_blocks
from explorer.analysis.scan.tasks import Flat, has_numbers, part_slices, scan_each
from explorer.core.progress import Progress
from explorer.core.shapes import Array
from explorer.core.tensor import Tensor

_MAX_BINS = 128
# A histogram has this many bins more than the square root of its elements.
_EXTRA_BINS = 8
# A constant tensor fills the middle one of these bins, which reach this share of its value to each side.
_CONSTANT_BINS = 9
_CONSTANT_MARGIN = 1e-3


@np.errstate(all="ignore")
def _zeros(flats: Iterator[Flat], starts: list[int]) -> list[int]:
    zeros = numbers(next(flats)) == 0
    return [int(np.count_nonzero(zeros[part])) for part in part_slices(starts)]


def zeros_of_all(tensors: Sequence[Tensor], progress: Progress) -> Iterator[int | None]:
    for tensor, found in zip(tensors, scan_each(tensors, _zeros, progress), strict=True):
        yield sum(found) if has_numbers(tensor) else None


class Histogram(NamedTuple):
    edges: Array
    counts: Array


def _histogram(
    tensor: Tensor, low: float, high: float, whole: bool, bins: int, progress: Progress
) -> Histogram:
    """Counts the finite elements, all between `low` and `high`. A few `whole` numbers get a bin each.

    Values are halved before they are subtracted, so that those near the top of float64 do not overflow.
    """
    if whole and high - low < _MAX_BINS:
        low, high, bins = low - 0.5, high + 0.5, int(high - low) + 1
    if low / 2 == high / 2:
        margin = abs(low) * _CONSTANT_MARGIN or 0.5
        low, high, bins = low - margin, high + margin, _CONSTANT_BINS

    @np.errstate(all="ignore")
    def count(flats: Iterator[Flat], _: list[int]) -> list[Array]:
        counts = np.zeros(bins + 1, np.int64)
        for block in small_blocks(real(numbers(next(flats)))):
            finite = np.isfinite(block)
            places = np.multiply(block if finite.all() else block[finite], 0.5, dtype=np.float64)
            places -= low / 2
            places /= high / 2 - low / 2
            places *= bins
            counts += np.bincount(places.astype(np.intp), minlength=bins + 1)
        # The highest value belongs to the last bin.
        counts[-2] += counts[-1]
        return [counts[:-1]]

    counts = sum(next(scan_each([tensor], count, progress)), np.zeros(bins, np.int64))
    return Histogram(np.linspace(low / 2, high / 2, bins + 1) * 2, counts)


def histograms(tensors: Sequence[Tensor], found: Sequence[Statistics], progress: Progress) -> list[Histogram]:
    """Over the same bins, so that they can be laid over each other. Some element must be finite."""
    low, high = min(one.min for one in found if one.finite), max(one.max for one in found if one.finite)
    whole = all(tensor.dtype.kind in ("int", "bool") for tensor in tensors)
    bins = min(_MAX_BINS, _EXTRA_BINS + math.isqrt(max(one.finite for one in found)))
    return [_histogram(tensor, low, high, whole, bins, progress) for tensor in tensors]
