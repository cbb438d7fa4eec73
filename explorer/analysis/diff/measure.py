"""Reads the tensors of a comparison: their distances, transposes and renames, and then the other files."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from explorer.analysis.diff.alignment.checkpoints import align
from explorer.analysis.diff.comparison import Comparison, TensorPair
from explorer.analysis.diff.distance import Tolerance
from explorer.analysis.diff.distances.pairs import distances
from explorer.analysis.diff.other_files import compare_other_files
from explorer.analysis.measures.hashing import hashes
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import Transposed
from explorer.core.progress import Progress
from explorer.core.speed import paused_gc

# A transpose keeps the norm, and is far from the original. Training does neither.
_SAME_NORM = 1e-5
_FAR = 0.05
# A matrix smaller than this is quick to read again, so it need not be far.
_SMALL_MATRIX = 1 << 16


def measure(
    comparison: Comparison,
    tolerance: Tolerance,
    progress: Progress,
    on_pair: Callable[[], None] = lambda: None,
) -> None:
    """Fills in each pair's distance in order, and calls `on_pair` after each."""
    comparable = [pair for pair in comparison.pairs if pair.comparable]
    of_numbers = [pair for pair in comparable if not pair.has_codes]
    progress.begin(sum(tensor.nbytes for pair in of_numbers for tensor in pair.both))
    tensors = (pair.both for pair in of_numbers)
    with paused_gc():
        for pair, distance in zip(of_numbers, distances(tensors, tolerance, progress), strict=True):
            pair.distance = distance
            on_pair()
    _compare_codes([pair for pair in comparable if pair.has_codes], progress)
    _find_transposes(comparison.pairs, tolerance, progress)
    _find_renames(comparison.pairs, progress)
    if comparison.other_files_pending:
        compare_other_files(comparison, partial(_aligned_and_measured, tolerance, progress), progress)
        comparison.other_files_pending = False


def _aligned_and_measured(
    tolerance: Tolerance, progress: Progress, a: Checkpoint, b: Checkpoint
) -> Comparison:
    comparison = align(a, b)
    measure(comparison, tolerance, progress)
    return comparison


def _compare_codes(pairs: list[TensorPair], progress: Progress) -> None:
    if not pairs:
        return
    digests = hashes([tensor for pair in pairs for tensor in pair.both], progress)
    for pair, of_a, of_b in zip(pairs, digests[::2], digests[1::2], strict=True):
        pair.equal_codes = of_a == of_b


def _find_transposes(pairs: list[TensorPair], tolerance: Tolerance, progress: Progress) -> None:
    suspects = list(filter(_may_be_transposed, pairs))
    tensors = [(a, Transposed(b)) for a, b in (pair.both for pair in suspects)]
    for pair, distance in zip(suspects, distances(tensors, tolerance, progress), strict=True):
        pair.equal_transposed = not distance.changed


def _may_be_transposed(pair: TensorPair) -> bool:
    if pair.a is None or pair.b is None:
        return False
    shape = pair.a.tensor.shape
    if len(shape) != 2 or shape != pair.b.tensor.shape[::-1] or pair.has_codes or pair.status == "same":
        return False
    distance = pair.distance
    if distance is None:
        return True
    keeps_norm = math.isclose(distance.rms_a, distance.rms_b, rel_tol=_SAME_NORM)
    return keeps_norm and (distance.rel_l2 > _FAR or distance.elements < _SMALL_MATRIX)


def _find_renames(pairs: list[TensorPair], progress: Progress) -> None:
    """Only where one removed and one added tensor are equal: fresh biases are all equal to each other."""
    alike: dict[object, list[TensorPair]] = defaultdict(list)
    for pair in pairs:
        if pair.a is None or pair.b is None:
            tensor = pair.first.tensor
            alike[pair.role == "optimizer", tensor.shape, tensor.dtype].append(pair)
    for candidates in alike.values():
        if not _has_added_and_removed(candidates):
            continue
        equal: dict[str, list[TensorPair]] = defaultdict(list)
        digests = hashes([pair.first.tensor for pair in candidates], progress)
        for pair, digest in zip(candidates, digests, strict=True):
            equal[digest].append(pair)
        for group in equal.values():
            if len(group) == 2 and _has_added_and_removed(group):
                group[0].renamed, group[1].renamed = group[1], group[0]


def _has_added_and_removed(pairs: list[TensorPair]) -> bool:
    return {pair.status for pair in pairs} == {"added", "removed"}
