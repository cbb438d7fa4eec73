"""Which optimizer trains a model, and which of its slots belongs to each weight."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from explorer.convert.optimizers.pairs import no_equivalent
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.training.naming.names import INFERRED_STATE, Naming, Weight, namings
from explorer.training.optimizers.finding import Optimizer, Slot, copied_optimizers
from explorer.training.weights.state_dict import StateDict


class Training(NamedTuple):
    optimizer: Optimizer
    # By the key of each weight that it trains. Every name of a tied weight is there.
    slots: dict[str, Slot]
    # What the match rests on, if it is an inference.
    inferred: str | None
    # The path of the weights that it really trains, if those are only like the chosen ones.
    trains_instead: str | None


def training_of(
    whole: Checkpoint,
    model: StateDict,
    shaped: StateDict,
    is_dropped: Callable[[str], bool] = lambda path: False,
) -> Training | None:
    """`model` is as `whole` has it, and `shaped` is the same after dropping and renaming."""
    found = _optimizer_of(whole, model, is_dropped)
    if found is None:
        return None
    optimizer, naming = found
    weights = _weights_of_slots(optimizer, naming)
    own = [(slot, weight) for slot, weight in weights if weight.tensor.identity in model.identities]
    by_identity: dict[Hashable, Slot] = {weight.tensor.identity: slot for slot, weight in own}
    trains_instead = None
    # An averaged copy has the raw model's keys and shapes.
    for slot, weight in () if own else weights:
        if weight.key in model.tensors and model.tensors[weight.key].shape == weight.tensor.shape:
            by_identity[model.tensors[weight.key].identity] = slot
            trains_instead = weight.model.path
    if optimizer.slots and not by_identity and any(naming.names):
        raise no_equivalent(f"The optimizer trains other weights than those in {model.path}.")
    slots = {
        key: by_identity[tensor.identity]
        for key, tensor in shaped.tensors.items()
        if tensor.identity in by_identity
    }
    if optimizer.framework == "paddle":
        by_internal = {slot.key: slot for slot in by_identity.values()}
        slots = {key: by_internal[name] for key, name in shaped.paddle_names.items() if name in by_internal}
    elif not naming.complete:
        slots = {**{key: Slot(key, 0, {}, None) for key in shaped.parameters}, **slots}
    if naming.is_inferred:
        return Training(optimizer, slots, naming.evidence, trains_instead)
    return Training(optimizer, slots, whole.metadata_at(optimizer.path).get(INFERRED_STATE), trains_instead)


def _optimizer_of(
    whole: Checkpoint, model: StateDict, is_dropped: Callable[[str], bool]
) -> tuple[Optimizer, Naming] | None:
    copies = copied_optimizers(whole)
    found = [
        pair for pair in namings(whole).items() if pair[0] not in copies and not is_dropped(pair[0].path)
    ]
    if len(found) > 1:
        own = [pair for pair in found if model in pair[1].models and any(pair[1].names)]
        own = own or [
            pair
            for pair in found
            if any(one.tensors.keys() == model.tensors.keys() for one in pair[1].models)
        ]
        if len(own) != 1:
            paths = text.some([optimizer.path for optimizer, _ in own or found])
            raise no_equivalent(
                f"The file does not show one optimizer for these weights; it has {paths}. Leave out the "
                "others with --drop."
            )
        return own[0]
    return found[0] if found else None


def _weights_of_slots(optimizer: Optimizer, naming: Naming) -> list[tuple[Slot, Weight]]:
    weights = []
    for position, (slot, name) in enumerate(zip(optimizer.slots, naming.names, strict=True)):
        if name and name.weight:
            weights.append((slot, name.weight))
        # Where all groups are alike, a parameter with no state needs no name.
        elif slot.state or len(optimizer.groups) > 1:
            raise no_equivalent(
                f"{text.counted(naming.names.count(None) or 1, 'parameter')} of the optimizer, such as "
                f"number {position}, could not be matched to a weight ({naming.evidence}), so its "
                "state cannot follow."
            )
    return weights
