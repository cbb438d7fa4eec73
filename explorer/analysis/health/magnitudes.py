"""Values that are finite, but that training cannot go on from: far too large, or rounded away to 0."""

import math
from collections.abc import Hashable, Iterator, Mapping

from explorer.analysis.health.findings import GO_BACK, Finding, fix_for_state
from explorer.analysis.measures.statistics import Statistics
from explorer.analysis.scan.tasks import Flat, part_slices, scan
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.formats.values import number
from explorer.training.naming.names import namings
from explorer.training.naming.relations import relations
from explorer.training.optimizers.finding import Group, Slot
from explorer.training.weights.finding import state_dicts

# By a tensor's identity.
Figures = Mapping[Hashable, Statistics]

# The root mean square of a trained layer is thousands of times below this.
_EXPLODED = 1e6
_MOMENTS = (("exp_avg", "exp_avg_sq"), ("moment1", "moment2"))
_DEFAULT_EPS = 1e-8
# With no second moment the step is momentum / eps times the rate. This many times is no longer Adam's step.
_HARMFUL_STEP = 10


def root_mean_square(found: Statistics) -> float:
    return math.hypot(found.mean, found.std) if found.finite else 0.0


def exploded(checkpoint: Checkpoint, figures: Figures) -> Iterator[Finding]:
    large = {identity for identity, found in figures.items() if root_mean_square(found) > _EXPLODED}
    for model in state_dicts(checkpoint) if large else ():
        for key, tensor in model.parameters.items():
            # Masks go by the name bias too, and are as low as their type allows.
            leaf = key.rpartition(".")[2]
            is_trained = leaf == "weight" or (leaf == "bias" and len(tensor.shape) == 1)
            if tensor.identity in large and (is_trained or tensor.identity in relations(checkpoint)):
                size = text.number(root_mean_square(figures[tensor.identity]), 2)
                yield Finding(
                    "error", model.path_of(key), f"{key} has exploded: its values are around {size}.", GO_BACK
                )


def flushed_moments(checkpoint: Checkpoint, figures: Figures, progress: Progress) -> Iterator[Finding]:
    """A cast to float16 rounds most squared gradients to 0, and leaves the momentum that they divide."""
    for optimizer, naming in namings(checkpoint).items():
        for slot, name in zip(optimizer.slots, naming.names, strict=True):
            for key, count in _flushed(slot, optimizer.groups[slot.group], figures, progress):
                yield Finding(
                    "error",
                    slot.buffer_path(key),
                    f"{key} of {name.text if name else 'an unnamed parameter'} is 0 in "
                    f"{text.counted(count, 'element')} "
                    "whose momentum is not, as after a cast to float16. The next steps there will be far "
                    "too large.",
                    fix_for_state(relations(checkpoint)[slot.state[key].identity]),
                )


def _flushed(slot: Slot, group: Group, figures: Figures, progress: Progress) -> Iterator[tuple[str, int]]:
    for first_key, second_key in _MOMENTS:
        first, second = slot.state.get(first_key), slot.state.get(second_key)
        if not isinstance(first, Tensor) or not isinstance(second, Tensor) or first.shape != second.shape:
            continue
        momentum, squares = figures.get(first.identity), figures.get(second.identity)
        limit = _HARMFUL_STEP * (number(group.fields.get("eps")) or _DEFAULT_EPS)
        if not momentum or not squares or squares.min != 0 or max(-momentum.min, momentum.max) <= limit:
            continue
        if count := _count_flushed(first, second, limit, progress):
            yield second_key, count


def _count_flushed(first: Tensor, second: Tensor, limit: float, progress: Progress) -> int:
    import numpy as np

    from explorer.analysis.scan.blocks import numbers

    def count(sides: list[Flat], starts: list[int]) -> list[int]:
        momentum, squares = map(numbers, sides)
        flushed = (squares == 0) & (np.abs(momentum) > limit)
        return [int(np.count_nonzero(flushed[part])) for part in part_slices(starts)]

    return sum(next(scan([(first, second)], count, progress)))
