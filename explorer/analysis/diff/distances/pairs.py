"""The scan of pairs of tensors, which takes the quickest way that each part allows."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import repeat

import numpy as np

from explorer.analysis.diff.distance import Distance, Tolerance, combined
from explorer.analysis.diff.distances.any_type import of_any_type
from explorer.analysis.diff.distances.floats import of_many, of_one
from explorer.analysis.scan.blocks import numbers, small_blocks
from explorer.analysis.scan.tasks import Flat, Operands, part_slices, scan
from explorer.core.progress import Progress
from explorer.core.tensor import StoredTensor, Tensor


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


@np.errstate(all="ignore")
def _of_parts(tolerance: Tolerance, flats: Iterator[Flat], starts: list[int]) -> list[Distance]:
    stored_a, stored_b = flats
    a, b = numbers(stored_a), numbers(stored_b)
    quick: Sequence[Distance | None]
    if not a.dtype == b.dtype == np.float32:
        quick = [None] * len(starts)
    elif len(starts) == 1:
        quick = [of_one(a, b, stored_a, stored_b, tolerance)]
    else:
        quick = of_many(a, b, starts, tolerance)
    return [
        found or combined(map(of_any_type, small_blocks(a[part]), small_blocks(b[part]), repeat(tolerance)))
        for found, part in zip(quick, part_slices(starts), strict=True)
    ]
