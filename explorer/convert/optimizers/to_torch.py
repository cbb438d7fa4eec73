"""A .pdopt as a torch optimizer's state_dict."""

from collections.abc import Mapping
from typing import Any

from explorer.convert.optimizers.order import torch_could_mix_up
from explorer.convert.optimizers.pairs import Converted, no_equivalent
from explorer.convert.optimizers.settings import Settings, first_element
from explorer.convert.optimizers.slots import Training
from explorer.convert.weights.conversion import Conversion
from explorer.convert.weights.moves import Move
from explorer.core import text
from explorer.core.derived import Packed, Scaled
from explorer.core.dtypes import DTYPES
from explorer.core.tensor import StoredTensor, Tensor
from explorer.training.naming.names import INFERRED_KEY
from explorer.training.optimizers.finding import Slot
from explorer.training.weights.state_dict import BUFFER_NAMES, StateDict
from explorer.training.weights.wrappers import unwrapped

# What torch's step() reads from a group besides the settings that both frameworks have.
_FLAGS = {"maximize": False, "foreach": None, "differentiable": False}
_FIXED: dict[str, dict[str, Any]] = {
    "SGD": {"momentum": 0.0, "dampening": 0.0, "nesterov": False, "fused": None},
    "Adam": {"amsgrad": False, "capturable": False, "fused": None, "decoupled_weight_decay": False},
    "AdamW": {"amsgrad": False, "capturable": False, "fused": None, "decoupled_weight_decay": True},
    "Adagrad": {"lr_decay": 0.0, "initial_accumulator_value": 0.0, "fused": None},
    "NAdam": {"capturable": False, "decoupled_weight_decay": False},
    "RAdam": {"capturable": False, "decoupled_weight_decay": False},
}


def optimizer_to_torch(
    training: Training | None, settings: Settings, conversion: Conversion, template: StateDict | None
) -> Converted:
    """`training` is None for the empty .pdopt of plain SGD."""
    slots, pair = training.slots if training else {}, settings.pair
    moves = {move.target: move for move in conversion.moves if _is_parameter(move, conversion, slots)}
    # A state_dict has these only if it is as the model gave it; safetensors sorts its keys.
    knows_order = template is not None and (template.metadata is not None or template.is_module)
    positions = {unwrapped(key): at for at, key in enumerate(template.tensors)} if template else {}
    order = sorted(moves, key=lambda key: positions.get(unwrapped(key), 0)) if knows_order else list(moves)
    first = {conversion.tensors[key].identity: key for key in reversed(order)}
    names = [key for key in order if first[conversion.tensors[key].identity] == key]
    state = {}
    for position, name in enumerate(names):
        own = [slots[key] for key in moves[name].sources if key in slots]
        if own and pair.buffers:
            if len(own) < len(moves[name].sources):
                raise no_equivalent(
                    f"Only a part of {name} was being trained, and torch keeps one state for all of it."
                )
            state[position] = _state(settings, moves[name], own)

    shared = {**_FLAGS, **_FIXED.get(pair.torch, {"capturable": False}), **settings.values}
    groups = [shared | {"params": list(range(len(names))), "param_names": names}]
    if training and training.inferred:
        groups[0][INFERRED_KEY] = True
    notes = list(dict.fromkeys(settings.notes))
    shapes = {name: conversion.tensors[name].shape if at in state else None for at, name in enumerate(names)}
    if state and not knows_order and torch_could_mix_up(shapes):
        groups.append(shared | {"params": [], "param_names": []})
        notes.append(
            "torch pairs state with parameters by position, and the files do not show the order of your "
            "model's. Load the optimizer with the code below, which goes by name, or give a state_dict that "
            "torch.save wrote as --like. An empty last group makes any other loading fail."
        )
    if state and (untrained := [name for name, shape in shapes.items() if shape is None]):
        notes.append(
            f"Paddle was not training {text.some(untrained)}. To keep that so, set requires_grad to False."
        )
    code = _code(settings, has_ties=len(names) < len(moves))
    return Converted({"state": state, "param_groups": groups}, code, notes, settings.warnings)


def _code(settings: Settings, has_ties: bool) -> str:
    arguments = ", ".join(f"{key}={value!r}" for key, value in settings.values.items())
    # Either name of a tied weight may be the one that the model declares first.
    listing = "remove_duplicate=False" if has_ties else ""
    lines = [
        f"parameters = dict(model.named_parameters({listing}))",
        "param_groups = [",
        '    {"params": [parameters[name] for name in group["param_names"]]}',
        '    for group in saved["optimizer"]["param_groups"]',
        "]",
    ]
    if has_ties:
        lines += [
            'listed = sorted(map(id, param_groups[0]["params"]))',
            'assert listed == sorted(map(id, model.parameters())), "This model ties other weights."',
        ]
    return "\n".join([*lines, f"optimizer = torch.optim.{settings.pair.torch}(param_groups, {arguments})"])


def _is_parameter(move: Move, conversion: Conversion, slots: Mapping[str, Slot]) -> bool:
    if not move.sources or move.target.rpartition(".")[2] in BUFFER_NAMES:
        return False
    internal = conversion.source.paddle_names.get(move.sources[0], "")
    is_buffer = internal.startswith(("eager_tmp", "generated_tensor", "dygraph_tmp"))
    return move.sources[0] in slots or (conversion.tensors[move.target].dtype.trainable and not is_buffer)


def _state(settings: Settings, move: Move, own: list[Slot]) -> dict[str, Tensor]:
    pair, values, single = settings.pair, settings.values, DTYPES["float32"]
    steps = {settings.steps[slot.key] for slot in own}
    if len(steps) > 1:
        raise no_equivalent(f"The parts of {move.target} are at different steps, and torch keeps one count.")
    state: dict[str, Tensor] = {}
    if pair.torch != "SGD":
        state["step"] = StoredTensor.holding(steps.pop(), single, ())
    if pair.torch == "NAdam":
        product = first_element(own[0].state.get("mu_product")) or 0
        state["mu_product"] = StoredTensor.holding(product, single, ())
    unused = {
        "momentum": not values.get("momentum"),
        "mean_grad": not values.get("centered"),
        "moment2_max": not values.get("amsgrad"),
    }
    for ours, theirs in pair.buffers.items():
        if unused.get(theirs):
            continue
        if not all(theirs in slot.state for slot in own):
            raise no_equivalent(f"The .pdopt lacks the {theirs} of {move.sources[0]}.")
        buffer = move.make(*(slot.state[theirs] for slot in own))
        state[ours] = Packed(Scaled(buffer, 1 / (values["lr"] or 1)) if theirs == "momentum" else buffer)
    return state
