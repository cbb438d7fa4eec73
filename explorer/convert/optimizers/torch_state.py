"""One parameter's state in a torch optimizer, made from the state of its sources."""

from collections.abc import Sequence
from typing import Any

from explorer.convert.optimizers.buffers import (
    ELEMENTWISE,
    at_different_steps,
    followed,
    is_unchanged,
    not_elementwise,
    starting_value,
)
from explorer.convert.optimizers.parameters import Parameter
from explorer.convert.optimizers.refusals import cannot_follow
from explorer.core.dequantized import Dequantized
from explorer.core.derived import Packed
from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.tensor import Tensor
from explorer.core.tree import clone
from explorer.edits.param_groups.state import copied, fresh_adagrad_state
from explorer.formats.pytorch.rebuild import is_special_tensor
from explorer.formats.values import number
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.weights.state_dict import StateDict


def state_of(parameter: Parameter, group: Group, optimizer: Optimizer, source: StateDict) -> Any:
    """None if torch is to create it at the next step."""
    states = [optimizer.state.get(part.key) or {} for part in parameter.parts]
    if not any(states):
        return _fresh(parameter, group, optimizer)
    if is_unchanged(parameter, source):
        return states[0]
    if any(_is_low_bit(value) for part in parameter.parts for value in part.state.values()):
        raise cannot_follow(
            tr(
                "The optimizer keeps quantized state in blocks, which cannot be rearranged as {parameter} "
                "is.",
                parameter=parameter.name,
            )
        )
    weights = [source.tensors[key] for key in parameter.mapping.sources]
    return _joined(parameter, group, [fields_of(state) or {} for state in states], weights)


def own_copy(state: Any) -> Any:
    """torch updates state in place, so two parameters must not share any."""

    def copy(value: object) -> Tensor | None:
        if isinstance(value, Dequantized):
            raise cannot_follow(tr("The quantized state of a tied weight cannot be given to two parameters."))
        return copied(value) if isinstance(value, Tensor) else None

    return clone(state, copy)


def _is_low_bit(value: object) -> bool:
    """bitsandbytes saves bare codes, and torchao a subclass of tensor that holds them."""
    if isinstance(value, Tensor) and not isinstance(value, Dequantized):
        return value.dtype.size == 1 and value.numel > 1
    return isinstance(value, Dequantized) or is_special_tensor(value)


def _joined(
    parameter: Parameter, group: Group, states: Sequence[dict[Any, Any]], weights: Sequence[Tensor]
) -> dict[Any, Any]:
    if any(state.keys() != states[0].keys() for state in states):
        raise at_different_steps(parameter)
    made: dict[Any, Any] = {}
    for name in states[0]:
        values = [state[name] for state in states]
        if name in ELEMENTWISE and all(map(_is_shaped_like, values, weights)):
            made[name] = Packed(followed(parameter, name, values, starting_value(name, group)))
        elif all(type(value) is dict for value in values):
            made[name] = _joined(parameter, group, values, weights)
        elif not all(value is None or number(value) is not None for value in values):
            raise not_elementwise(parameter, name)
        elif len(set(map(number, values))) == 1:
            made[name] = own_copy(values[0])
        elif name in ("step", "mu_product", "eta", "mu"):
            raise at_different_steps(parameter)
        else:
            raise not_elementwise(parameter, name)
    return made


def _is_shaped_like(value: object, weight: Tensor) -> bool:
    return isinstance(value, Tensor) and value.dtype.trainable and value.shape == weight.shape


def _fresh(parameter: Parameter, group: Group, optimizer: Optimizer) -> Any:
    if optimizer.kind == "Adagrad":
        return fresh_adagrad_state(group, parameter.weight)
    if parameter.is_new and _counts_in_groups(group, optimizer):
        raise cannot_follow(
            tr(
                "This optimizer ({title}) keeps one count of steps for a whole group, so {parameter} cannot "
                "start afresh in it.",
                title=optimizer.title,
                parameter=parameter.name,
            )
        )
    return None


def _counts_in_groups(group: Group, optimizer: Optimizer) -> bool:
    """With the old count, fresh state would step far too much."""
    if optimizer.kind in (catalog.PRODIGY, catalog.SCHEDULE_FREE):
        return bool(optimizer.state)
    return bool(number(group.fields.get("step"))) and "step" not in optimizer.buffer_names
