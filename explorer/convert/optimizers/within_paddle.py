"""Rebuilds a Paddle optimizer's state for the template's model, under that model's internal names."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from explorer.convert.optimizers.buffers import (
    as_dtype,
    at_different_steps,
    followed,
    is_overlap,
    is_unchanged,
    not_elementwise,
    notes_on_state,
)
from explorer.convert.optimizers.parameters import Parameter, parameters_of
from explorer.convert.optimizers.powers import first_element
from explorer.convert.optimizers.refusals import cannot_follow
from explorer.convert.weights.conversion import ConvertedWeights
from explorer.core import text
from explorer.core.derived import Packed
from explorer.core.dtypes import DTYPES
from explorer.core.errors import ValueNeeded
from explorer.core.messages import tr
from explorer.core.tensor import StoredTensor, Tensor, Traits
from explorer.edits.draft import Draft
from explorer.edits.editors.paddle import PaddleEditor
from explorer.formats.paddle.specs import MASTER_WEIGHTS
from explorer.training.optimizers.base import Slot
from explorer.training.optimizers.paddle import PaddleOptimizer, goes_by_weights_key
from explorer.training.weights.name_table import has_name_table, name_table_of, set_name_table
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.state_keys import state_keys
from explorer.training.weights.wrappers import unwrapped

# These count a parameter's steps. Some have its shape, with the same value in every element.
_COUNTERS = frozenset(
    {
        "beta1_pow_acc",
        "beta2_pow_acc",
        "beta1_pow",
        "beta2_pow",
        "momentum_decay_pow",
        "mu_product",
        "rho",
        "m",
    }
)
_FLOAT32 = DTYPES["float32"]


def rebuild(
    draft: Draft,
    optimizer: PaddleOptimizer,
    model: StateDict,
    weights: ConvertedWeights,
    former_keys: Mapping[str, str],
    template: StateDict,
) -> list[str]:
    """`model` is as the file has it, and `former_keys` has its key for each source weight. Returns notes."""
    slots = _slots_by_weight(optimizer, model, former_keys)
    editor = PaddleEditor(draft, optimizer)
    starts = cache(lambda: _starting_values(editor))
    internal_names = {unwrapped(key): name for key, name in template.paddle_names.items()}
    by_own_keys = any(map(goes_by_weights_key, optimizer.slots))
    old_masters = dict(optimizer.master_weights)
    # A new parameter's state is spelled as an old one's, which differs with and without a master weight.
    examples = {slot.key in old_masters: slot for slot in slots.values()}
    trained = [
        one for one in parameters_of(weights, slots, template) if one.parts or (one.is_new and examples)
    ]
    buffers: dict[str, Tensor] = {}
    masters: dict[str, Tensor] = {}
    for parameter in trained:
        owner = parameter.name if by_own_keys else internal_names[unwrapped(parameter.name)]
        is_narrow = parameter.weight.dtype.size < _FLOAT32.size
        like = parameter.parts[0] if parameter.parts else examples.get(is_narrow, examples.get(not is_narrow))
        assert like is not None
        if like.key in old_masters:
            master = _master(parameter, old_masters)
            masters[owner] = _respelled(master, old_masters[like.key], like, owner)
        made = (
            _followed(parameter, weights.source, starts)
            if parameter.parts
            else _fresh(parameter, like, starts())
        )
        for name, key in (like.buffer_keys or {}).items():
            buffers[owner + key[len(like.key) :]] = _respelled(made[name], like.state[name], like, owner)

    for slot in [*optimizer.slots, *slots.values()]:
        editor.remove_state(slot)
    _put(optimizer, buffers, masters)
    draft.refresh()
    return notes_on_state(trained, weights.source)


def _slots_by_weight(
    optimizer: PaddleOptimizer, model: StateDict, former_keys: Mapping[str, str]
) -> dict[str, Slot]:
    # Plain SGD has master weights and no other state.
    saved = {key: Slot(key, 0, {}, None) for key in optimizer.master_weights}
    saved |= {slot.key: slot for slot in optimizer.slots}
    old_keys = state_keys(model, saved)
    names = {key: old_keys.get(old) for key, old in former_keys.items()}
    # State that goes by its weight's key may have been renamed with it.
    if any(map(goes_by_weights_key, optimizer.slots)) and saved.keys() <= former_keys.keys():
        names = {key: key for key in former_keys}
    if strays := sorted(saved.keys() - {*old_keys.values(), *names.values()}):
        raise cannot_follow(
            tr(
                "The optimizer has state for {names}, which are not among these weights.",
                names=text.some(strays),
            )
        )
    return {key: saved[name] for key, name in names.items() if name in saved}


def _starting_values(editor: PaddleEditor) -> dict[str, float]:
    optimizer = editor.optimizer
    if "learning_rates" not in optimizer.buffer_names:
        with suppress(ValueNeeded):
            return editor.starting_values()
    elif rate := optimizer.groups[0].lr:
        return {"learning_rates": rate}
    raise cannot_follow(
        tr("New weights start their state from the script's betas or rate, which the .pdopt does not show.")
    )


def _followed(
    parameter: Parameter, source: StateDict, starts: Callable[[], Mapping[str, float]]
) -> dict[str, Tensor]:
    parts, shapes = parameter.parts, [source.tensors[key].shape for key in parameter.mapping.sources]
    if any(part.state.keys() != parts[0].state.keys() for part in parts):
        raise at_different_steps(parameter)
    made: dict[str, Tensor] = {}
    for name in parts[0].state:
        saved = [part.state[name] for part in parts]
        if name in _COUNTERS:
            if len(parts) > 1 and len(set(map(first_element, saved))) > 1:
                raise at_different_steps(parameter)
            made[name] = (
                saved[0]
                if _is_one_number(name)
                else _filled(parameter, name, saved[0], first_element(saved[0]) or 0)
            )
        elif [buffer.shape for buffer in saved] == shapes:
            needs_rate = name == "learning_rates" and is_overlap(parameter, source)
            made[name] = followed(parameter, name, saved, starts()[name] if needs_rate else 0)
        elif is_unchanged(parameter, source):
            made[name] = saved[0]
        else:
            raise not_elementwise(parameter, name)
    return made


def _fresh(parameter: Parameter, like: Slot, starts: Mapping[str, float]) -> dict[str, Tensor]:
    """Paddle insists on finding every accumulator."""
    if "y" in like.state:
        raise not_elementwise(parameter, "y")
    return {name: _filled(parameter, name, other, starts.get(name, 0)) for name, other in like.state.items()}


def _is_one_number(name: str) -> bool:
    return name.endswith("_acc") or name == "m"


def _filled(parameter: Parameter, name: str, other: Tensor, value: float) -> Tensor:
    return StoredTensor.holding(
        value, other.dtype, other.shape if _is_one_number(name) else parameter.weight.shape
    )


def _master(parameter: Parameter, masters: Mapping[Any, Any]) -> Tensor:
    if not parameter.parts:
        return as_dtype(parameter.weight, _FLOAT32, parameter.name)
    if not all(part.key in masters for part in parameter.parts):
        raise cannot_follow(tr("Only a part of {parameter} has a master weight.", parameter=parameter.name))
    return followed(parameter, "master_weight", [masters[part.key] for part in parameter.parts])


def _respelled(tensor: Tensor, old: Tensor, slot: Slot, owner: str) -> Tensor:
    """A tensor that was saved with its name gets the new owner's."""
    name = old.traits.paddle_name
    return Packed(tensor, traits=Traits(paddle_name=name and name.replace(slot.key, owner, 1)))


def _put(optimizer: PaddleOptimizer, buffers: dict[str, Tensor], masters: dict[str, Tensor]) -> None:
    """The buffers come first, as Paddle saves them."""
    fields, rest = optimizer.fields, dict(optimizer.fields)
    fields.clear()
    fields.update(buffers | rest)
    if masters:
        fields[MASTER_WEIGHTS] = masters
    if has_name_table(fields):
        set_name_table(fields, {key: key for key in buffers} | name_table_of(fields))
