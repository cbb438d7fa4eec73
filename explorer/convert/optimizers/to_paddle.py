"""A torch optimizer's state as a .pdopt."""

import math
from collections.abc import Mapping
from typing import Any

from explorer.convert.optimizers.pairs import (
    ARGUMENTS,
    NADAM_BASE,
    PAIRS,
    Converted,
    Pair,
    at_paddle_scale,
    damping,
    no_equivalent,
    paddle_rate,
    which_adam,
)
from explorer.convert.optimizers.slots import Training
from explorer.convert.weights.conversion import Conversion
from explorer.convert.weights.moves import Move
from explorer.core import text
from explorer.core.derived import Cast, Packed
from explorer.core.dtypes import DTYPES, DType
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import StoredTensor, Tensor, Traits
from explorer.edits.scripts import paddle_script
from explorer.formats.paddle.pickled import NAME_TABLE
from explorer.formats.values import describe, number
from explorer.training.naming.names import INFERRED_STATE
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import (
    MASTER_WEIGHTS,
    PADDLE_SCHEDULER,
    Group,
    Optimizer,
    Slot,
    ratio,
)
from explorer.training.typed import plain

# In the metadata of a .pdopt whose master weights hold no more than the weights do.
COPIED_MASTERS = "master_weights_copied"


def pair_for(optimizer: Optimizer, kind: str | None) -> Pair:
    """`kind` is the user's word, where the file does not say which Adam it is."""
    name = optimizer.kind
    kind = kind and {"adam": "Adam", "adamw": "AdamW"}.get(kind.strip().lower(), kind)
    if name == catalog.ADAM_OR_ADAMW:
        if kind not in ("Adam", "AdamW"):
            raise which_adam(
                "This file has weight decay, and is too old to say whether it is Adam's or AdamW's."
            )
    elif kind not in (None, name) and (
        {kind, name} != {"Adam", "AdamW"} or any(group.weight_decay for group in optimizer.groups)
    ):
        raise Refused(f"The optimizer is {optimizer.title}, so it cannot be converted as {kind}.")
    name = kind or name
    groups = [{key: plain(value) for key, value in group.settings.items()} for group in optimizer.groups]
    pairs = [pair for pair in PAIRS if pair.torch == name]
    if not pairs:
        raise no_equivalent(
            f"Paddle has no equivalent of {'this optimizer' if name == catalog.UNKNOWN else name}."
        )
    pair = pairs[-1] if name == "SGD" and not any(group.get("momentum") for group in groups) else pairs[0]
    for group in groups:
        decoupled = (
            name in ("NAdam", "RAdam") and group.get("decoupled_weight_decay") and group.get("weight_decay")
        )
        for setting, used in (
            ("maximize", group.get("maximize")),
            ("lr_decay", group.get("lr_decay")),
            ("decoupled decay", decoupled),
            ("full dampening", group.get("dampening") == 1),
        ):
            if used:
                raise no_equivalent(
                    f"Paddle's {pair.paddle} has no {setting}, so training would go another way."
                )
        if different := [
            key
            for key in (*pair.defaults, "amsgrad")
            if key != "weight_decay" and group.get(key) != groups[0].get(key)
        ]:
            raise no_equivalent(f"The groups differ in {text.some(different)}, which Paddle's groups cannot.")
    return pair


def optimizer_to_paddle(
    training: Training,
    pair: Pair,
    conversion: Conversion,
    written: Mapping[str, Tensor],
    internal_names: Mapping[str, str],
    last_epoch: float | None,
) -> Converted:
    """`written` are the conversion's weights as the output has them, after any cast."""
    optimizer = training.optimizer
    _require_usable(optimizer, pair)
    state: dict[Any, Any] = {}
    masters: dict[str, Tensor] = {}
    members: dict[int, dict[str, str]] = {}
    for move in conversion.moves:
        slot, internal = training.slots.get(move.sources[0]), internal_names[move.target]
        if slot is None or internal in members.setdefault(slot.group, {}):
            continue
        members[slot.group][internal] = move.target
        weight, dtype, prefix = conversion.tensors[move.target], written[move.target].dtype, internal
        if dtype.size < 4:
            dtype, prefix = DTYPES["float32"], f"{internal}_fp32_master_0"
            master = weight if weight.dtype == dtype else Cast(weight, dtype, move.target)
            masters[internal] = Packed(master, traits=Traits(paddle_name=prefix))
        for name, tensor in _accumulators(
            pair, optimizer.groups[slot.group], slot, move, weight, dtype
        ).items():
            state[f"{prefix}_{name}_0"] = tensor
    metadata = {INFERRED_STATE: training.inferred} if training.inferred else {}
    if masters:
        # With these in it, paddle.save spells every tensor as a (name, array) pair and writes no name table.
        state = {key: Packed(tensor, traits=Traits(paddle_name=key)) for key, tensor in state.items()}
        state[MASTER_WEIGHTS] = masters
        if all(tensor.dtype == conversion.tensors[key].dtype for key, tensor in written.items()):
            metadata[COPIED_MASTERS] = "true"
    else:
        state[NAME_TABLE] = {key: key for key in state}
    notes = []
    if last_epoch is not None:
        state[PADDLE_SCHEDULER] = {"last_epoch": last_epoch, "last_lr": paddle_rate(_base_group(optimizer))}
        notes.append(
            "Paddle saves only a scheduler's position. Build the same schedule in the script and pass it "
            "as learning_rate."
        )
    trains_all = all(key in training.slots for key in conversion.source.parameters)
    code = _code(optimizer, pair, members, trains_all, bool(masters))
    return Converted(state, code, notes, pair.caveats, metadata)


def _base_group(optimizer: Optimizer) -> Group:
    """Paddle's other groups multiply its rate, so that must not be 0 while theirs is not."""
    base = optimizer.base_group or optimizer.groups[0]
    return base if paddle_rate(base) else max(optimizer.groups, key=paddle_rate)


def _multiplier(group: Group, base: Group) -> float | None:
    """A schedule that stands at 0 still shows the groups' proportions in where it started."""
    starts = (number(one.fields.get("initial_lr")) for one in (group, base))
    return ratio(paddle_rate(group), paddle_rate(base)) if paddle_rate(base) else ratio(*starts)


def _require_usable(optimizer: Optimizer, pair: Pair) -> None:
    """The conversion computes with these, so each must be what torch itself could have trained with."""
    for group in optimizer.groups:
        for key, default in pair.defaults.items():
            value = group.fields.get(key, None if key == "betas" else default)
            listed = value if type(default) is tuple and isinstance(value, list | tuple) else [value]
            numbers = [number(one) for one in listed]
            limit = 1 if key == "betas" else 1e100
            usable = len(listed) == (2 if type(default) is tuple else 1) and all(
                one is not None and 0 <= one < limit for one in numbers
            )
            if not usable and type(default) is not bool:
                raise Refused(
                    tr(
                        "The {key} of group {group} is {value}, so the optimizer cannot be converted. "
                        "Correct it with {set}, or add {weights_only}.",
                        key=key,
                        group=group.number,
                        value=describe(value),
                        set=Remedy("set", blank=f"{key}=VALUE"),
                        weights_only=Remedy("weights_only", True),
                    )
                )
    if not all(map(damping, optimizer.groups)) or any((slot.step or 0) < 0 for slot in optimizer.slots):
        raise no_equivalent("The optimizer has a dampening of 1 or a negative step.")


def _accumulators(
    pair: Pair, group: Group, slot: Slot, move: Move, weight: Tensor, dtype: DType
) -> dict[str, Tensor]:
    """A parameter without state gets that of step 0, since Paddle insists on finding some."""
    starts = {"step_size": group.lr or 0, "sum": number(group.fields.get("initial_accumulator_value")) or 0}
    made: dict[str, Tensor] = {}
    for ours, theirs in pair.buffers.items():
        buffer = slot.state.get(ours)
        if isinstance(buffer, Tensor):
            buffer = move.make(
                buffer if buffer.dtype == dtype else Cast(buffer, dtype, slot.buffer_path(ours))
            )
            made[theirs] = Packed(at_paddle_scale(buffer, theirs, group))
        elif ours != "max_exp_avg_sq" or group.fields.get("amsgrad"):
            made[theirs] = StoredTensor.holding(starts.get(ours, 0), dtype, weight.shape)
    if "betas" not in pair.defaults:
        return made
    from explorer.training.optimizers.paddle_powers import power_of

    step, (beta1, beta2) = slot.step or 0, plain(group.fields["betas"])
    power = power_of if dtype.size == 4 else math.pow
    if pair.paddle == "NAdam":
        product = number(slot.state.get("mu_product"))
        powers = {
            "momentum_decay_pow": power(NADAM_BASE, step),
            "beta2_pow": power(beta2, step),
            "mu_product": 1 if product is None else product,
        }
    elif pair.paddle == "RAdam":
        # Paddle computes with beta2 in float32, and rho is sensitive to that rounding.
        second = power(beta2, 1) ** step
        powers = {
            "beta1_pow": power(beta1, step),
            "beta2_pow": power(beta2, step),
            "rho": step * second / (1 - second) if second < 1 else 1,
        }
    else:
        betas = (beta1,) if pair.paddle == "Adamax" else (beta1, beta2)
        return made | {
            f"beta{n}_pow_acc": StoredTensor.holding(power(beta, step + 1), dtype, (1,))
            for n, beta in enumerate(betas, 1)
        }
    return made | {name: StoredTensor.holding(value, dtype, weight.shape) for name, value in powers.items()}


def _code(
    optimizer: Optimizer, pair: Pair, members: dict[int, dict[str, str]], trains_all: bool, masters: bool
) -> str:
    base = _base_group(optimizer)
    arguments: dict[str, Any] = {"learning_rate": paddle_rate(base)}
    for key in pair.defaults:
        value = plain(base.fields.get(key, pair.defaults[key]))
        if key == "betas":
            arguments.update(beta1=value[0], beta2=value[1])
        else:
            value = float(f"{value**2:.12g}") if (pair.paddle, key) == ("RMSProp", "eps") else value
            arguments[ARGUMENTS.get(key, key)] = float(value) if type(value) is int else value
    arguments |= {"amsgrad": True} if base.fields.get("amsgrad") else {}
    arguments |= {"multi_precision": True} if masters else {}
    spelled = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    groups = [optimizer.groups[number] for number in members]
    alike = all(
        _multiplier(one, base) in (1, None) and one.weight_decay == base.weight_decay for one in groups
    )
    if trains_all and alike:
        return f"optimizer = paddle.optimizer.{pair.paddle}({spelled}, parameters=model.parameters())"
    listed = [
        (
            list(members[group.number].values()),
            _multiplier(group, base),
            None if group.weight_decay is None else repr(float(group.weight_decay)),
        )
        for group in groups
    ]
    return (
        f"{paddle_script(listed)}\noptimizer = paddle.optimizer.{pair.paddle}({spelled}, "
        "parameters=param_groups)"
    )
