"""Values that are finite, but that training cannot go on from: far too large, or rounded away to 0."""

from collections.abc import Hashable, Iterator, Mapping

from explorer.analysis.health.findings import GO_BACK, Finding, buffer_title, fix_for_moment
from explorer.analysis.measures.statistics import Statistics
from explorer.analysis.scan.tasks import Flat, part_slices, scan
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.dequantized import Dequantized
from explorer.core.messages import tr, tr_count
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.training.naming.names import namings
from explorer.training.naming.relations import relations
from explorer.training.optimizers.base import Group, Slot
from explorer.training.weights.discovery import state_dicts

_ByIdentity = Mapping[Hashable, Statistics]

# The root mean square of a trained layer is thousands of times below this.
_EXPLODED = 1e6
# Adam's first and second moment, under each framework's names.
_MOMENTS = (("exp_avg", "exp_avg_sq"), ("moment1", "moment2"))
# With no second moment, a step is the rate times momentum / eps. From this ratio up, that does harm.
_HARMFUL_STEP = 10


def exploded_weights(checkpoint: Checkpoint, statistics: _ByIdentity) -> Iterator[Finding]:
    large = {identity for identity, found in statistics.items() if found.root_mean_square > _EXPLODED}
    if not large:
        return
    for model in state_dicts(checkpoint):
        for key, tensor in model.parameters.items():
            if tensor.identity in large and _is_trained(checkpoint, key, tensor):
                size = text.number(statistics[tensor.identity].root_mean_square, 2)
                message = tr("{weight} has exploded: its values are around {size}.", weight=key, size=size)
                yield Finding("error", model.path_of(key), message, GO_BACK)


def _is_trained(checkpoint: Checkpoint, key: str, tensor: Tensor) -> bool:
    """Masks go by the name bias too, and are as low as their type allows."""
    leaf = key.rpartition(".")[2]
    if leaf == "weight" or (leaf == "bias" and len(tensor.shape) == 1):
        return True
    return tensor.identity in relations(checkpoint)


def flushed_moments(checkpoint: Checkpoint, statistics: _ByIdentity, progress: Progress) -> Iterator[Finding]:
    """A cast to float16 rounds most squared gradients to 0, and leaves the momentum that they divide."""
    for optimizer, naming in namings(checkpoint).items():
        for slot, name in zip(optimizer.slots, naming.names, strict=True):
            for key, count in _flushed(slot, optimizer.groups[slot.group], statistics, progress):
                message = tr_count(
                    "{buffer} is 0 in {count:,} element whose momentum is not, as after a cast to float16. "
                    "The next steps there will be far too large.",
                    "{buffer} is 0 in {count:,} elements whose momentum is not, as after a cast to float16. "
                    "The next steps there will be far too large.",
                    count,
                    buffer=buffer_title(key, name),
                )
                fix = fix_for_moment(checkpoint, relations(checkpoint)[slot.state[key].identity])
                yield Finding("error", slot.buffer_path(key), message, fix)


def _flushed(
    slot: Slot, group: Group, statistics: _ByIdentity, progress: Progress
) -> Iterator[tuple[str, int]]:
    """The key of each second moment that has harmful zeros, and how many it has."""
    for first_key, second_key in _MOMENTS:
        first, second = slot.state.get(first_key), slot.state.get(second_key)
        if not isinstance(first, Tensor) or not isinstance(second, Tensor) or first.shape != second.shape:
            continue
        if isinstance(second, Dequantized):  # the optimizer rounds it so at every step
            continue
        momentum, squares = statistics.get(first.identity), statistics.get(second.identity)
        limit = _HARMFUL_STEP * group.eps
        # The statistics rule out most pairs, which are then not read again.
        if not momentum or not squares or squares.min != 0 or max(-momentum.min, momentum.max) <= limit:
            continue
        if count := _count_flushed(first, second, limit, progress):
            yield second_key, count


def _count_flushed(first: Tensor, second: Tensor, limit: float, progress: Progress) -> int:
    import numpy as np

    from explorer.analysis.scan.blocks import numbers

    def count(flats: Iterator[Flat], starts: list[int]) -> list[int]:
        momentum, squares = map(numbers, flats)
        flushed = (squares == 0) & (np.abs(momentum) > limit)
        return [int(np.count_nonzero(flushed[part])) for part in part_slices(starts)]

    return sum(next(scan([(first, second)], count, progress)))
