"""Weights that look meant to be frozen and moved all the same, where no optimizer says so."""

import math
from collections import Counter
from collections.abc import Collection

from explorer.analysis.diff.comparison import TensorPair
from explorer.analysis.diff.headline.weights import Weights
from explorer.training.structure.layers import block_of

# Rounding hides the direction of a smaller change, and decay does not make a larger one.
_LEAST_DECAY, _MOST_DECAY = 1e-5, 0.5
_TOLERANCE = 0.02
# A few numbers may all fall by chance.
_FEWEST_ELEMENTS = 64
# A block counts as kept if at most one of this many weights moved.
_WEIGHTS_PER_STRAY = 4


def only_shrunk(weights: Weights) -> Collection[str]:
    """Those that are a smaller multiple of what they were, if a matrix is among them."""
    pairs = {name: pair for name in weights.differing if _only_shrank(pair := weights.parameters[name])}
    tensors = (pair.first.tensor for pair in pairs.values())
    return pairs if any(len(one.shape) > 1 and one.numel >= _FEWEST_ELEMENTS for one in tensors) else ()


def _only_shrank(pair: TensorPair) -> bool:
    """A norm falls by the whole length of the change only if the direction stays."""
    distance = pair.distance
    if distance is None or pair.stored_as or not _LEAST_DECAY <= distance.rel_l2 <= _MOST_DECAY:
        return False
    return math.isclose(distance.rms_a - distance.rms_b, distance.rms_change, rel_tol=_TOLERANCE)


def moved_in_kept_blocks(weights: Weights) -> Collection[str]:
    """The few that changed in blocks that otherwise did not, if another block changed throughout."""
    sizes, changed = (Counter(map(block_of, names)) for names in (weights.parameters, weights.differing))
    if not any(block and count == sizes[block] for block, count in changed.items()):
        return ()
    kept = {block for block, count in changed.items() if block and count * _WEIGHTS_PER_STRAY <= sizes[block]}
    return dict.fromkeys(
        name
        for name in weights.differing
        if block_of(name) in kept and weights.parameters[name].status == "changed"
    )
