"""Links between a weight, its group and its optimizer buffers, and what a place in the tree means."""

from collections.abc import Hashable
from typing import NamedTuple

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.messages import tr
from explorer.core.tensor import Tensor
from explorer.training.naming.names import namings
from explorer.training.naming.results import Name
from explorer.training.optimizers.base import LISTS_OF_PARAMETERS, Optimizer, Slot
from explorer.training.optimizers.discovery import optimizers
from explorer.training.schedulers.base import with_nested
from explorer.training.schedulers.catalog import SCHEDULER_SETTINGS
from explorer.training.schedulers.discovery import schedulers


class Relation(NamedTuple):
    optimizer: Optimizer
    slot: Slot
    name: Name | None
    # The names of which it has one, if it has no known name.
    candidates: tuple[str, ...] = ()

    def paths(self) -> dict[str, str]:
        """The weight and its buffers of the same size, by their labels."""
        weight = {tr("weight"): self.name.weight.path} if self.name and self.name.weight else {}
        buffers = [
            key for key, value in self.slot.state.items() if isinstance(value, Tensor) and value.numel > 1
        ]
        return weight | {str(key): self.slot.buffer_path(key) for key in buffers}


@per_checkpoint
def relations(checkpoint: Checkpoint) -> dict[Hashable, Relation]:
    """By the identity of a weight or of one of its buffers."""
    found: dict[Hashable, Relation] = {}
    for optimizer, naming in namings(checkpoint).items():
        for slot, name in zip(optimizer.slots, naming.names, strict=True):
            tensors = [*slot.state.values(), name.weight.tensor if name and name.weight else slot.key]
            relation = Relation(optimizer, slot, name)
            for tensor in tensors:
                if isinstance(tensor, Tensor):
                    found[tensor.identity] = relation
    return found


@per_checkpoint
def _buffer_meanings(checkpoint: Checkpoint) -> dict[str, str]:
    return {
        slot.buffer_path(key): optimizer.buffer_meaning(key)
        for optimizer in optimizers(checkpoint)
        for slot in optimizer.slots
        for key in slot.state
    }


def meaning_at(checkpoint: Checkpoint, path: str) -> str:
    """One line on a buffer, hyperparameter or scheduler setting; nothing for anything else."""
    parent, _, key = path.rpartition("/")
    for optimizer in optimizers(checkpoint):
        if optimizer.saves_groups and any(group.path == parent for group in optimizer.groups):
            return "" if key in LISTS_OF_PARAMETERS else optimizer.setting_meaning(key)
    if key in SCHEDULER_SETTINGS and any(one.path == parent for one in with_nested(schedulers(checkpoint))):
        return SCHEDULER_SETTINGS[key].meaning
    return _buffer_meanings(checkpoint).get(path, "")
