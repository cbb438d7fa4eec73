"""Links between a weight, its group and its optimizer buffers, and what a place in the tree means."""

from collections.abc import Hashable
from typing import NamedTuple

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.tensor import Tensor
from explorer.training.naming.names import Name, namings
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import LISTS_OF_PARAMETERS, Optimizer, Slot, optimizers
from explorer.training.schedulers.finding import schedulers


class Relation(NamedTuple):
    optimizer: Optimizer
    slot: Slot
    name: Name | None

    def paths(self) -> dict[str, str]:
        """The weight and its buffers of the same size."""
        weight = {"weight": self.name.weight.path} if self.name and self.name.weight else {}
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
            found.update(
                dict.fromkeys(
                    (one.identity for one in tensors if isinstance(one, Tensor)),
                    Relation(optimizer, slot, name),
                )
            )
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
    if any(
        group.path == parent
        for optimizer in optimizers(checkpoint)
        if optimizer.framework == "torch"
        for group in optimizer.groups
    ):
        return "" if key in LISTS_OF_PARAMETERS else catalog.meaning(key)
    if key in catalog.SCHEDULER_SETTINGS and any(
        stage.path == parent for one in schedulers(checkpoint) for stage in one.stages
    ):
        return catalog.SCHEDULER_SETTINGS[key].meaning
    return _buffer_meanings(checkpoint).get(path, "")
