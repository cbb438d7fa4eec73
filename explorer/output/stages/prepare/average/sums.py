"""The arithmetic of a weighted mean, on flat blocks of values."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from explorer.analysis.scan.blocks import arithmetic
from explorer.core.compiling import evaluating
from explorer.core.rounding import as_float32_for_rounding
from explorer.core.shapes import Array

# Of the blocks that one pass adds up. Their sum then counts as a block of the next.
_MOST_BLOCKS, _MOST_BYTES = 6, 6 << 20


def mean_in_float64(blocks: Iterable[Array], weights: Sequence[float]) -> Array:
    """With numpy. It holds one block at a time, and may overwrite them."""
    return _mean(map(quick_to_widen, blocks), weights, math.fsum(weights), for_16_bits=False)


def compiled_mean(out: Array, blocks: Iterator[Array], weights: Sequence[float], for_16_bits: bool) -> None:
    """The values of `mean_in_float64`, stored in `out`.

    `for_16_bits`, the mean is rounded only once on its way to such a type, be that of `out` or a later one.
    """
    divisor, left = math.fsum(weights), tuple(weights)
    total = out if out.dtype == np.float64 else np.empty(len(out))
    held = [*_next_group(blocks)]
    while len(held) < len(left):
        evaluating.compiled(_sum, held, (left[: len(held)],), total)
        held, left = [total], (1.0, *left[len(held) :])
        held += _next_group(blocks)
    evaluating.compiled(_mean, held, (left, divisor, for_16_bits), out)


def quick_to_widen(values: Array) -> Array:
    """numpy widens an operand in runs that stay in the cache, but slowly from float16 and float8."""
    return arithmetic(values) if values.dtype == np.float16 or values.itemsize == 1 else values


def _next_group(blocks: Iterator[Array]) -> Iterator[Array]:
    size = 0
    for block in islice(blocks, _MOST_BLOCKS):
        # The compiler has no float8.
        values = arithmetic(block) if block.itemsize == 1 else block
        yield values
        size += values.nbytes
        if size >= _MOST_BYTES:
            return


def _mean(blocks: Iterable[Array], weights: Sequence[float], divisor: float, for_16_bits: bool) -> Array:
    total = _sum(blocks, weights)
    if divisor != 1:
        total /= divisor
    return as_float32_for_rounding(total) if for_16_bits else total


def _sum(blocks: Iterable[Array], weights: Sequence[float]) -> Array:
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
