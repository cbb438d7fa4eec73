"""Which weights training changes, as far as the checkpoint shows."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, TypeVar

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.messages import tr
from explorer.training.naming.names import namings
from explorer.training.naming.results import Naming, Weight
from explorer.training.optimizers.base import Optimizer
from explorer.training.weights.discovery import state_dicts

T = TypeVar("T")
Training = Literal["trained", "idle", "frozen", "buffer"]

TRAINING_LABELS: dict[Training, str] = {
    # TRANSLATORS: of a weight.
    "trained": tr("trained"),
    "idle": tr("no gradient"),
    "frozen": tr("frozen"),
    # TRANSLATORS: a tensor of a model that is no parameter, such as a running mean.
    "buffer": tr("buffer"),
}
TRAINING_MEANINGS: dict[Training, str] = {
    "trained": tr("Trained: an optimizer in this checkpoint updates it."),
    "idle": tr("Its optimizer has no state for it: it is frozen or unused, or its momentum was reset."),
    "frozen": tr("Frozen: no optimizer in this checkpoint updates it."),
    "buffer": tr("A buffer: no optimizer updates it, though a forward pass may."),
}
# Where optimizers differ about a weight, the earlier of these holds.
_BY_PRECEDENCE: tuple[Training | None, ...] = ("trained", None, "idle", "frozen")


@per_checkpoint
def training_of(checkpoint: Checkpoint) -> dict[str, Training]:
    """By the path of each weight. One is left out if the checkpoint does not settle it."""
    by_identity = _by_optimizers(namings(checkpoint))
    found: dict[str, Training] = {}
    for model in state_dicts(checkpoint):
        for key, tensor in model.tensors.items():
            answer = by_identity.get(tensor.identity) if by_identity else None
            if tensor.traits.parameter and not tensor.traits.requires_grad and not model.is_average:
                answer = "frozen"
            if answer != "trained" and model.is_buffer(key):
                answer = "buffer"
            if answer:
                found[model.path_of(key)] = answer
    return found


def _by_optimizers(found: dict[Optimizer, Naming]) -> dict[Hashable, Training | None]:
    answers: dict[Hashable, list[Training | None]] = {}
    for optimizer, naming in found.items():
        for weight, answer in by_weight(naming, _of_slots(optimizer)):
            answers.setdefault(weight.tensor.identity, []).append(None if naming.twins else answer)
    if all(map(_is_accounted_for, found.values())):
        for model in {model for naming in found.values() if any(naming.names) for model in naming.models}:
            for identity in model.identities:
                answers.setdefault(identity, ["frozen"])
    return {identity: min(own, key=_BY_PRECEDENCE.index) for identity, own in answers.items()}


def _is_accounted_for(naming: Naming) -> bool:
    """Whether each slot is known to hold some weight, or one of a few. Then the other weights are in none."""
    stacked = naming.stacked()
    return not naming.twins and all(
        position in naming.candidates or (name is not None and (name.weight or name.text in stacked))
        for position, name in enumerate(naming.names)
    )


def by_weight(naming: Naming, answers: Sequence[T | None]) -> Iterator[tuple[Weight, T | None]]:
    """Each weight that an optimizer may hold, with the answer for its slot if that is settled."""
    stacked = naming.stacked()
    for name, answer in zip(naming.names, answers, strict=True):
        if name and name.weight:
            yield name.weight, answer
        elif name:
            yield from ((weight, answer) for weight in stacked.get(name.text, ()))
    # With as many open slots as candidates, each candidate is in one of them.
    keys = set[str]().union(*naming.open_choices())
    shared = {answers[position] for position in naming.candidates}
    answer = shared.pop() if len(shared) == 1 and len(keys) == len(naming.candidates) else None
    for model in naming.models:
        yield from ((Weight(model, key), answer) for key in keys if key in model.tensors)
    yield from ((weight, answer) for key in keys for weight in stacked.get(key, ()))


def _of_slots(optimizer: Optimizer) -> list[Training | None]:
    """State shows that a parameter has had a gradient. Plain SGD keeps none, so it shows nothing."""
    # A schedule may end with every rate at 0.
    any_rate = any(group.lr for group in optimizer.groups)
    halted = {group.number for group in optimizer.groups if any_rate and group.lr == 0}
    stateless: Training | None = "idle" if any(slot.state for slot in optimizer.slots) else None
    return [
        "frozen" if slot.group in halted else "trained" if slot.state else stateless
        for slot in optimizer.slots
    ]
