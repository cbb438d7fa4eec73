"""Which optimizer trains a model, and which of its slots belongs to each weight."""

from collections.abc import Hashable

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.mapping.pairs import no_equivalent
from explorer.training.naming import Naming, namings
from explorer.training.optimizers import Optimizer, Slot
from explorer.training.state_dict import StateDict


def optimizer_of(whole: Checkpoint, model: StateDict) -> tuple[Optimizer, Naming] | None:
    found = list(namings(whole).items())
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


def slots_by_key(
    optimizer: Optimizer, naming: Naming, model: StateDict, shaped: StateDict
) -> dict[str, Slot]:
    """Every name of a tied weight gets its slot."""
    by_identity: dict[Hashable, Slot] = {}
    for position, (slot, name) in enumerate(zip(optimizer.slots, naming.names, strict=True)):
        if name is None or name.weight is None:
            # Where all groups are alike, a parameter with no state needs no name.
            if slot.state or len(optimizer.groups) > 1:
                raise no_equivalent(
                    f"{text.counted(naming.names.count(None) or 1, 'parameter')} of the optimizer, such as "
                    f"number {position}, could not be matched to a weight ({naming.evidence}), so its "
                    "state cannot follow."
                )
        elif (
            name.weight.key in model.tensors
            and model.tensors[name.weight.key].shape == name.weight.tensor.shape
        ):
            by_identity[model.tensors[name.weight.key].identity] = slot
    if optimizer.slots and not by_identity and any(naming.names):
        raise no_equivalent(f"The optimizer trains other weights than those in {model.path}.")
    slots = {
        key: by_identity[tensor.identity]
        for key, tensor in shaped.tensors.items()
        if tensor.identity in by_identity
    }
    if optimizer.framework == "paddle":
        by_internal = {slot.key: slot for slot in slots.values()}
        return {
            key: by_internal[internal]
            for key, internal in shaped.paddle_names.items()
            if internal in by_internal
        }
    if not naming.complete:
        slots = {**{key: Slot(key, 0, {}, None) for key in shaped.parameters}, **slots}
    return slots
