"""The arithmetic of a weighted mean, on flat blocks of values."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from explorer.analysis.scan.blocks import arithmetic
from explorer.core.compiling import evaluating
from explorer.core.rounding import as_float32_for_rounding
from explorer.core.shapes import Array

# Of the blocks that one pass adds up. Their sum then counts as a block of the next.
_MOST_BLOCKS, _MOST_BYTES = 6, 6 << 20


def mean_into(
    out: Array,
    blocks: Iterator[Array],
    weights: Sequence[float],
    *,
    compiled: bool,
    for_16_bits: bool = False,
) -> None:
    """Summed in order in float64, and stored in `out`. It may overwrite the blocks.

    `for_16_bits`, the mean is rounded only once on its way to such a type, be that of `out` or a later one.
    """
    evaluate = evaluating.compiled if compiled else evaluating.with_numpy
    divisor, left = math.fsum(weights), tuple(weights)
    total = out if out.dtype == np.float64 else np.empty(len(out))
    held = [*_next_group(blocks, compiled)]
    while len(held) < len(left):
        evaluate(_sum, held, (left[: len(held)],), total)
        held, left = [total], (1.0, *left[len(held) :])
        held += _next_group(blocks, compiled)
    evaluate(_mean, held, (left, divisor, for_16_bits), out)


def quick_to_widen(values: Array) -> Array:
    """numpy widens an operand in runs that stay in the cache, but slowly from float16 and float8."""
    return arithmetic(values) if values.dtype == np.float16 or values.itemsize == 1 else values


def _compilable(values: Array) -> Array:
    """The compiler has no float8."""
    return arithmetic(values) if values.itemsize == 1 else values


def _next_group(blocks: Iterator[Array], compiled: bool) -> Iterator[Array]:
    size = 0
    for values in map(_compilable if compiled else quick_to_widen, islice(blocks, _MOST_BLOCKS)):
        yield values
        size += values.nbytes
        # numpy gains nothing from having more than one.
        if size >= _MOST_BYTES or not compiled:
            return


def _mean(blocks: Sequence[Array], weights: Sequence[float], divisor: float, for_16_bits: bool) -> Array:
    total = _sum(blocks, weights)
    if divisor != 1:
        total /= divisor
    return as_float32_for_rounding(total) if for_16_bits else total


def _sum(blocks: Sequence[Array], weights: Sequence[float]) -> Array:
    terms = map(_term, blocks, weights)
    total = next(terms).astype(np.float64, copy=False)
    for term in terms:
        total += term
    return total


def _term(values: Array, weight: float) -> Array:
    if weight != 1:
        values = values.astype(np.float64, copy=False)
        values *= weight
    return values
