"""Checks that an optimizer could take a step: its rates are finite, and its state fits the weights."""

import math
from collections import Counter
from collections.abc import Iterator

from explorer.analysis.health.findings import CLEAN_WEIGHTS, GO_BACK, Finding, fix_for_state
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.shapes import Shape
from explorer.core.tensor import Tensor
from explorer.core.tree import join
from explorer.training.naming.names import namings
from explorer.training.naming.relations import Relation
from explorer.training.naming.results import Naming, Weight
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Optimizer, Slot
from explorer.training.weights.state_dict import StateDict

# Their state need not have the shape of a parameter.
_FREE_FORM_KINDS = (catalog.UNKNOWN, "LBFGS")


def bad_optimizers(checkpoint: Checkpoint) -> Iterator[Finding]:
    for optimizer, naming in namings(checkpoint).items():
        yield from _non_finite_settings(optimizer)
        if optimizer.kind not in _FREE_FORM_KINDS:
            yield from _misshapen_state(optimizer, naming)
            yield from _misshapen_buffers(optimizer, naming)


def _non_finite_settings(optimizer: Optimizer) -> Iterator[Finding]:
    for group in optimizer.groups:
        for key, value in (("lr", group.lr), ("weight_decay", group.weight_decay)):
            if value is not None and not math.isfinite(value):
                message = tr(
                    "The {setting} of group {group} is {value}.", setting=key, group=group.number, value=value
                )
                yield Finding("error", join(group.path, key), message, GO_BACK)


def _misshapen_state(optimizer: Optimizer, naming: Naming) -> Iterator[Finding]:
    """A parameter's whole state against its weight, as after a head was replaced."""
    for slot, weight in _misfits(optimizer, naming):
        message = tr(
            "The state of {weight} has the shape {state_shape}, but the weight has {weight_shape}. The first "
            "step will fail.",
            weight=weight.key,
            state_shape=list(slot.shape or ()),
            weight_shape=list(weight.tensor.shape),
        )
        yield Finding("error", slot.path or "", message, CLEAN_WEIGHTS)


def _misshapen_buffers(optimizer: Optimizer, naming: Naming) -> Iterator[Finding]:
    """One buffer against the rest of its parameter's state."""
    for slot, name in zip(optimizer.slots, naming.names, strict=True):
        shape = slot.shape or ()
        for key in catalog.SHAPED_BUFFERS:
            buffer = slot.state.get(key)
            if isinstance(buffer, Tensor) and _squeezed(buffer.shape) != _squeezed(shape):
                message = tr(
                    "{buffer} of {parameter} has the shape {buffer_shape}, which does not fit its weight's "
                    "{weight_shape}.",
                    buffer=key,
                    parameter=name.text if name else tr("a parameter"),
                    buffer_shape=list(buffer.shape),
                    weight_shape=list(shape),
                )
                fix = fix_for_state(Relation(optimizer, slot, name))
                yield Finding("error", slot.buffer_path(key), message, fix)


def _squeezed(shape: Shape) -> list[int]:
    return [length for length in shape if length != 1]


def _misfits(optimizer: Optimizer, naming: Naming) -> list[tuple[Slot, Weight]]:
    """State whose weight is known, or is the only one left over, and has another shape."""
    if naming.misfits or not naming.unmatched:
        return [(optimizer.slots[position], weight) for position, weight in naming.misfits.items()]
    candidates = (_resized_in(model, optimizer) for model in naming.unmatched)
    return min(filter(None, candidates), key=len, default=[])


def _resized_in(model: StateDict, optimizer: Optimizer) -> list[tuple[Slot, Weight]]:
    """An optimizer may train things outside the model, so only a few leftovers of equal rank count."""
    pairs = _leftovers(model, optimizer)
    keep_their_rank = all(len(slot.shape or ()) == len(model.tensors[key].shape) for slot, key in pairs)
    are_few = len(pairs) <= max(2, len(optimizer.slots) // 2)
    return [(slot, Weight(model, key)) for slot, key in pairs] if keep_their_rank and are_few else []


def _leftovers(model: StateDict, optimizer: Optimizer) -> list[tuple[Slot, str]]:
    """Each slot whose shape no weight accounts for, with the key that it must belong to."""
    parameters = model.parameters
    if len(optimizer.groups) == 1 and len(optimizer.slots) == len(parameters):
        in_order = zip(optimizer.slots, parameters, strict=True)
        return [(slot, key) for slot, key in in_order if slot.shape not in (None, parameters[key].shape)]
    in_state = Counter(shape for slot in optimizer.slots if (shape := slot.shape) is not None)
    in_model = Counter(tensor.shape for tensor in parameters.values())
    only_in_state, only_in_model = in_state - in_model, in_model - in_state
    slots = [slot for slot in optimizer.slots if slot.shape in only_in_state]
    keys = [
        key
        for key, tensor in parameters.items()
        if tensor.shape in only_in_model and key.endswith(("weight", "bias"))
    ]
    if len(slots) != len(keys) or len(optimizer.slots) > len(parameters):
        return []
    slots.sort(key=lambda slot: len(slot.shape or ()))
    keys.sort(key=lambda key: len(parameters[key].shape))
    return list(zip(slots, keys, strict=True))
