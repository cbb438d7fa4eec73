"""A torch optimizer's state as a .pdopt."""

from collections.abc import Mapping
from typing import Any

from explorer.convert.optimizers.buffers import (
    as_dtype,
    at_different_steps,
    followed,
    notes_on_state,
    starting_value,
)
from explorer.convert.optimizers.converted import ConvertedOptimizer
from explorer.convert.optimizers.grouping import gone_from, homes_of
from explorer.convert.optimizers.matching import OptimizerMatch
from explorer.convert.optimizers.parameters import Parameter, parameters_of
from explorer.convert.optimizers.powers import power_buffers
from explorer.convert.optimizers.rules import OptimizerRule
from explorer.convert.optimizers.scaling import at_paddle_scale, base_group, paddle_rate
from explorer.convert.optimizers.scripts import paddle_code
from explorer.convert.weights.conversion import ConvertedWeights
from explorer.core.derived import Packed
from explorer.core.dtypes import DTYPES, DType
from explorer.core.messages import tr
from explorer.core.tensor import StoredTensor, Tensor, Traits
from explorer.formats.metadata_keys import COPIED_MASTERS, INFERRED_STATE
from explorer.formats.paddle.specs import MASTER_WEIGHTS, PADDLE_SCHEDULER
from explorer.training.optimizers.base import Group, Slot
from explorer.training.weights.name_table import set_name_table
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped

_FLOAT32 = DTYPES["float32"]


def optimizer_to_paddle(
    match: OptimizerMatch,
    rule: OptimizerRule,
    weights: ConvertedWeights,
    written: Mapping[str, Tensor],
    internal_names: Mapping[str, str],
    last_epoch: float | None,
    template: StateDict | None,
) -> ConvertedOptimizer:
    """`written` has the converted weights as the output has them, after any cast."""
    optimizer = match.optimizer
    buffers: dict[str, Tensor] = {}
    masters: dict[str, Tensor] = {}
    members: dict[int, list[str]] = {}
    parameters = parameters_of(weights, match.by_weight, template)
    homes = homes_of(parameters, optimizer.groups, gone_from(weights, match.by_weight, optimizer.groups))
    # Only the template can name a weight that the output leaves out.
    in_template = template.paddle_names if template else {}
    internal_names = {**{unwrapped(key): name for key, name in in_template.items()}, **internal_names}
    trained = [one for one in parameters if one.name in homes and one.name in internal_names]
    for parameter in trained:
        name, weight, group = parameter.name, parameter.weight, homes[parameter.name]
        members.setdefault(group.number, []).append(name)
        dtype = written.get(name, weight).dtype
        internal = owner = internal_names[name]
        if dtype.size < _FLOAT32.size:
            # Paddle trains a narrow weight through a float32 copy, which then owns the state.
            dtype, owner = _FLOAT32, f"{internal}_fp32_master_0"
            masters[internal] = Packed(as_dtype(weight, dtype, name), traits=Traits(paddle_name=owner))
        own = _buffers(rule, group, parameter, dtype)
        buffers |= {f"{owner}_{key}_0": buffer for key, buffer in own.items()}

    root = _as_paddle_saves(buffers, masters)
    notes = notes_on_state(trained, weights.source)
    if last_epoch is not None:
        root[PADDLE_SCHEDULER] = {"last_epoch": last_epoch, "last_lr": paddle_rate(base_group(optimizer))}
        notes.append(
            tr(
                "Paddle saves only a scheduler's position. Build the same schedule in the script and pass it "
                "as learning_rate."
            )
        )
    metadata = {}
    if match.inferred_basis:
        metadata[INFERRED_STATE] = match.inferred_basis
    if masters and all(tensor.dtype == weights.tensors[key].dtype for key, tensor in written.items()):
        metadata[COPIED_MASTERS] = "true"
    trains_all = all(key in match.by_weight for key in weights.source.parameters)
    code = paddle_code(optimizer, rule, members, trains_all, has_masters=bool(masters))
    return ConvertedOptimizer(root, code, notes, list(rule.caveats), metadata)


def _buffers(rule: OptimizerRule, group: Group, parameter: Parameter, dtype: DType) -> dict[str, Tensor]:
    """A parameter without state gets that of step 0, since Paddle insists on finding some."""
    parts, shape = parameter.parts, parameter.weight.shape
    if len({(part.step, bool(part.state)) for part in parts}) > 1:
        raise at_different_steps(parameter)
    made: dict[str, Tensor] = {}
    for torch_name, paddle_name in rule.buffers.items():
        start = starting_value(torch_name, group)
        saved = [
            as_dtype(buffer, dtype, part.buffer_path(torch_name))
            for part in parts
            if isinstance(buffer := part.state.get(torch_name), Tensor)
        ]
        if 0 < len(saved) < len(parts):
            raise at_different_steps(parameter)
        if saved:
            buffer = followed(parameter, torch_name, saved, start)
            made[paddle_name] = Packed(at_paddle_scale(buffer, paddle_name, group))
        elif torch_name != "max_exp_avg_sq" or group.fields.get("amsgrad"):
            made[paddle_name] = StoredTensor.holding(start, dtype, shape)
    if rule.has_betas:
        made |= power_buffers(rule, group, parts[0] if parts else Slot(None, 0, {}, None), dtype, shape)
    return made


def _as_paddle_saves(buffers: dict[str, Tensor], masters: dict[str, Tensor]) -> dict[Any, Any]:
    """Beside master weights, paddle.save writes each tensor as a (name, array) pair, and no name table."""
    if masters:
        named = {key: Packed(buffer, traits=Traits(paddle_name=key)) for key, buffer in buffers.items()}
        return {**named, MASTER_WEIGHTS: masters}
    root = dict(buffers)
    set_name_table(root, {key: key for key in buffers})
    return root
