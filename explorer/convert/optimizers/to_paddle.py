"""A torch optimizer's state as a .pdopt."""

from collections.abc import Mapping
from typing import Any

from explorer.convert.optimizers.converted import ConvertedOptimizer
from explorer.convert.optimizers.matching import OptimizerMatch
from explorer.convert.optimizers.powers import power_buffers
from explorer.convert.optimizers.rules import OptimizerRule
from explorer.convert.optimizers.scaling import at_paddle_scale, base_group, paddle_rate
from explorer.convert.optimizers.scripts import paddle_code
from explorer.convert.weights.conversion import ConvertedWeights
from explorer.convert.weights.mappings import WeightMapping
from explorer.core.derived import Cast, Packed
from explorer.core.dtypes import DTYPES, DType
from explorer.core.messages import tr
from explorer.core.shapes import Shape
from explorer.core.tensor import StoredTensor, Tensor, Traits
from explorer.formats.metadata_keys import COPIED_MASTERS, INFERRED_STATE
from explorer.formats.paddle.specs import MASTER_WEIGHTS, PADDLE_SCHEDULER
from explorer.formats.values import number
from explorer.training.optimizers.base import Group, Slot
from explorer.training.weights.name_table import set_name_table

_FLOAT32 = DTYPES["float32"]


def optimizer_to_paddle(
    match: OptimizerMatch,
    rule: OptimizerRule,
    weights: ConvertedWeights,
    written: Mapping[str, Tensor],
    internal_names: Mapping[str, str],
    last_epoch: float | None,
) -> ConvertedOptimizer:
    """`written` has the converted weights as the output has them, after any cast."""
    optimizer = match.optimizer
    buffers: dict[str, Tensor] = {}
    masters: dict[str, Tensor] = {}
    members: dict[int, list[str]] = {}
    for mapping, slot in _trained(match, weights, internal_names):
        members.setdefault(slot.group, []).append(mapping.target)
        weight, dtype = weights.tensors[mapping.target], written[mapping.target].dtype
        internal = owner = internal_names[mapping.target]
        if dtype.size < _FLOAT32.size:
            # Paddle trains a narrow weight through a float32 copy, which then owns the state.
            dtype, owner = _FLOAT32, f"{internal}_fp32_master_0"
            masters[internal] = Packed(_cast(weight, dtype, mapping.target), traits=Traits(paddle_name=owner))
        own = _buffers(rule, optimizer.groups[slot.group], slot, mapping, dtype, weight.shape)
        buffers |= {f"{owner}_{name}_0": buffer for name, buffer in own.items()}

    root = _as_paddle_saves(buffers, masters)
    notes = []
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


def _trained(
    match: OptimizerMatch, weights: ConvertedWeights, internal_names: Mapping[str, str]
) -> list[tuple[WeightMapping, Slot]]:
    """The Paddle parameters that the optimizer trains. A tied one comes once, under its first key."""
    found: dict[tuple[int, str], tuple[WeightMapping, Slot]] = {}
    for mapping in weights.mappings:
        slot = match.by_weight.get(mapping.sources[0])
        if slot is not None:
            found.setdefault((slot.group, internal_names[mapping.target]), (mapping, slot))
    return list(found.values())


def _cast(tensor: Tensor, dtype: DType, path: str) -> Tensor:
    return tensor if tensor.dtype == dtype else Cast(tensor, dtype, path)


def _buffers(
    rule: OptimizerRule, group: Group, slot: Slot, mapping: WeightMapping, dtype: DType, shape: Shape
) -> dict[str, Tensor]:
    """A parameter without state gets that of step 0, since Paddle insists on finding some."""
    made: dict[str, Tensor] = {}
    for torch_name, paddle_name in rule.buffers.items():
        buffer = slot.state.get(torch_name)
        if isinstance(buffer, Tensor):
            buffer = mapping.make(_cast(buffer, dtype, slot.buffer_path(torch_name)))
            made[paddle_name] = Packed(at_paddle_scale(buffer, paddle_name, group))
        elif torch_name != "max_exp_avg_sq" or group.fields.get("amsgrad"):
            made[paddle_name] = StoredTensor.holding(_starting_value(torch_name, group), dtype, shape)
    if rule.has_betas:
        made |= power_buffers(rule, group, slot, dtype, shape)
    return made


def _starting_value(torch_name: str, group: Group) -> float:
    if torch_name == "step_size":
        return group.lr or 0
    if torch_name == "sum":
        return number(group.fields.get("initial_accumulator_value")) or 0
    return 0


def _as_paddle_saves(buffers: dict[str, Tensor], masters: dict[str, Tensor]) -> dict[Any, Any]:
    """Beside master weights, paddle.save writes each tensor as a (name, array) pair, and no name table."""
    if masters:
        named = {key: Packed(buffer, traits=Traits(paddle_name=key)) for key, buffer in buffers.items()}
        return {**named, MASTER_WEIGHTS: masters}
    root = dict(buffers)
    set_name_table(root, {key: key for key in buffers})
    return root
