"""A .pdopt as a torch optimizer's state_dict. Paddle saves no hyperparameters, so the user supplies them."""

import math
from collections.abc import Mapping
from typing import Any

from explorer.core import text
from explorer.core.derived import Packed, Scaled
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Refused, ValueNeeded
from explorer.core.objects import fields_of
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.values import number
from explorer.mapping.convert import Conversion
from explorer.mapping.moves import Move
from explorer.mapping.pairs import ARGUMENTS, PAIRS, Converted, Pair, no_equivalent, which_adam
from explorer.training import catalog
from explorer.training.edits.settings import checked
from explorer.training.edits.typed import parsed_like, rate, spelled
from explorer.training.optimizers import MASTER_WEIGHTS, PADDLE_SCHEDULER, Optimizer, Slot
from explorer.training.state_dict import BUFFER_NAMES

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
# A float32 power of beta stops shrinking near here. Bias correction is long over by then.
_STUCK_POWER = 1e-40
_LONG_RUN = 100_000


def optimizer_to_torch(
    optimizer: Optimizer | None,
    slots: Mapping[str, Slot],
    conversion: Conversion,
    order: list[str],
    given: Mapping[str, Any],
) -> Converted:
    """`optimizer` is None for the empty .pdopt of plain SGD. `order` lists the target's weights."""
    pair = _pair(optimizer, given := _in_torch_words(given))
    given = _rmsprop_in_torch_terms(given) if pair.paddle == "RMSProp" else _renamed(given, epsilon="eps")
    settings, notes = _settings(optimizer, pair, given)
    moves = {move.target: move for move in conversion.moves if _is_parameter(move, conversion, slots)}
    first = {conversion.tensors[key].identity: key for key in reversed(order) if key in moves}
    names = [key for key in order if key in moves and first[conversion.tensors[key].identity] == key]
    schedule = fields_of(optimizer.fields.get(PADDLE_SCHEDULER)) if optimizer else None
    counted = parsed_like(0, given["step"], "step") if "step" in given else None
    last_epoch = number((schedule or {}).get("last_epoch")) or 0
    fallback = int(last_epoch) if 0 < last_epoch < 1e18 else 0
    state = {}
    for position, name in enumerate(names):
        own = [slots[key] for key in moves[name].sources if key in slots]
        if own and pair.buffers:
            if len(own) < len(moves[name].sources):
                raise no_equivalent(
                    f"Only a part of {name} was being trained, and torch keeps one state for all of it."
                )
            step = _step(own[0], pair, settings, fallback, notes) if counted is None else counted
            state[position] = _state(pair, settings, moves[name], own, step)
    if optimizer and MASTER_WEIGHTS in optimizer.fields:
        notes.append("Paddle's float32 master weights are left out; torch's optimizers keep none.")
    if schedule:
        notes.append(
            f"The scheduler was at step {fallback}. Paddle does not save which it is, so build it in the "
            "script."
        )
    group = {**_FLAGS, **_FIXED.get(pair.torch, {"capturable": False}), **settings}
    group |= {"params": list(range(len(names))), "param_names": names}
    arguments = ", ".join(f"{key}={value!r}" for key, value in settings.items())
    code = f"optimizer = torch.optim.{pair.torch}(model.parameters(), {arguments})"
    return Converted({"state": state, "param_groups": [group]}, code, list(dict.fromkeys(notes)))


def _renamed(given: Mapping[str, Any], **words: str) -> dict[str, Any]:
    return {words.get(key, key): value for key, value in given.items()}


def _rmsprop_in_torch_terms(given: Mapping[str, Any]) -> dict[str, Any]:
    """Paddle's epsilon sits inside the square root."""
    found = _renamed(given, rho="alpha")
    if "epsilon" in found:
        found["eps"] = math.sqrt(rate(found.pop("epsilon"), "epsilon"))
    return found


def _in_torch_words(given: Mapping[str, Any]) -> dict[str, Any]:
    words = {
        "learning_rate": "lr",
        "optimizer": "kind",
        **{theirs: ours for ours, theirs in ARGUMENTS.items() if theirs not in ("rho", "epsilon")},
    }
    found = _renamed(given, **words)
    if "beta1" in found or "beta2" in found:
        found["betas"] = (found.pop("beta1", 0.9), found.pop("beta2", 0.999))
    if "decoupled_weight_decay" in found:
        decoupled = parsed_like(False, found.pop("decoupled_weight_decay"), "decoupled_weight_decay")
        found.setdefault("kind", "AdamW" if decoupled else "Adam")
    return found


def _pair(optimizer: Optimizer | None, given: Mapping[str, Any]) -> Pair:
    saved = optimizer.kind if optimizer and optimizer.slots else None
    fitting = [pair for pair in PAIRS if saved in (None, pair.paddle.removesuffix("W"))]
    if not fitting:
        raise no_equivalent(
            f"torch has no equivalent of Paddle's {'optimizer here' if saved == catalog.UNKNOWN else saved}."
        )
    if "kind" in given:
        word = str(given["kind"]).strip().lower()
        named = [pair for pair in fitting if word == pair.paddle.lower()] or [
            pair for pair in fitting if word == pair.torch.lower()
        ]
        if not named:
            raise no_equivalent(
                f"The saved state is not {given['kind']}'s. It fits "
                f"{' or '.join(pair.paddle for pair in fitting)}."
            )
        return named[0]
    if saved == "Adam" and rate(given.get("weight_decay", 0), "weight_decay"):
        raise which_adam("Adam and AdamW save the same state, but apply weight decay differently.")
    return fitting[0] if saved else next(pair for pair in PAIRS if pair.paddle == "SGD")


def _settings(
    optimizer: Optimizer | None, pair: Pair, given: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    if unknown := [key for key in given if key not in (*pair.defaults, "lr", "kind", "step")]:
        raise Refused(
            f"{pair.torch} has no setting called {text.some(unknown)}. It has: lr, "
            f"{', '.join(pair.defaults)}."
        )
    lr = given.get("lr", optimizer.groups[0].lr if optimizer else None)
    if lr is None:
        raise ValueNeeded(
            "A .pdopt does not hold the learning rate.",
            "lr",
            "--set lr=0.001, or leave the optimizer out with --weights-only",
        )
    settings = {"lr": rate(lr, "lr")}
    for key, default in pair.defaults.items():
        settings[key] = checked(catalog.HYPERPARAMETERS[key], default, given.get(key, default), key)
    if optimizer and any("moment2_max" in slot.state for slot in optimizer.slots):
        settings["amsgrad"] = True
    notes = pair.caveats
    if taken := [f"{key} = {spelled(value)}" for key, value in pair.defaults.items() if key not in given]:
        notes.append(
            f"A .pdopt holds no hyperparameters, so Paddle's defaults were taken: {'; '.join(taken)}. "
            "Change one with --set KEY=VALUE."
        )
    if pair.paddle == "Adam" and "kind" not in given:
        notes.append("Paddle's Adam, AdamW and Lamb save the same state; it was read as Adam's.")
    return settings, notes


def _is_parameter(move: Move, conversion: Conversion, slots: Mapping[str, Slot]) -> bool:
    if not move.sources or move.target.rpartition(".")[2] in BUFFER_NAMES:
        return False
    internal = conversion.source.paddle_names.get(move.sources[0], "")
    is_buffer = internal.startswith(("eager_tmp", "generated_tensor", "dygraph_tmp"))
    return move.sources[0] in slots or (conversion.tensors[move.target].dtype.trainable and not is_buffer)


def _first_element(tensor: Any) -> float | None:
    if not isinstance(tensor, Tensor) or not tensor.numel:
        return None
    return float(tensor.read(tuple(slice(0, 1) for _ in tensor.shape)).item())


def _step(slot: Slot, pair: Pair, settings: Mapping[str, Any], fallback: int, notes: list[str]) -> int:
    """Paddle counts steps only through powers of the betas."""
    counts = []
    for n, beta in enumerate(settings.get("betas", ()), 1):
        power = _first_element(slot.state.get(f"beta{n}_pow_acc", slot.state.get(f"beta{n}_pow")))
        if power is not None and _STUCK_POWER < power <= 1 and 0 < beta < 1:
            counts.append(math.log(power) / math.log(beta) - (f"beta{n}_pow_acc" in slot.state))
    if counts and any(abs(count - round(counts[-1])) > 0.05 + 1e-3 * abs(count) for count in counts):
        question = f"The saved state does not fit betas of {spelled(settings['betas'])}."
        raise ValueNeeded(question, "betas", "--set betas=BETA1,BETA2, as the Paddle script had them")
    if counts:
        return max(0, round(counts[-1]))
    if "betas" not in settings:
        return fallback
    notes.append(
        "The run is too long for Paddle's state to show its step count. Any large count trains the same; "
        "--set step=N records the true one."
    )
    return max(fallback, _LONG_RUN)


def _state(
    pair: Pair, settings: Mapping[str, Any], move: Move, own: list[Slot], step: int
) -> dict[str, Tensor]:
    single = DTYPES["float32"]
    state: dict[str, Tensor] = {} if pair.torch == "SGD" else {"step": StoredTensor.holding(step, single, ())}
    if pair.torch == "NAdam":
        state["mu_product"] = StoredTensor.holding(
            _first_element(own[0].state.get("mu_product")) or 0, single, ()
        )
    unused = {
        "momentum": not settings.get("momentum"),
        "mean_grad": not settings.get("centered"),
        "moment2_max": not settings.get("amsgrad"),
    }
    for ours, theirs in pair.buffers.items():
        if unused.get(theirs):
            continue
        if not all(theirs in slot.state for slot in own):
            raise no_equivalent(f"The .pdopt lacks the {theirs} of {move.sources[0]}.")
        buffer = move.make(*(slot.state[theirs] for slot in own))
        state[ours] = Packed(Scaled(buffer, 1 / (settings["lr"] or 1)) if theirs == "momentum" else buffer)
    return state
