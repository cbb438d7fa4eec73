"""The settings of a Paddle optimizer. A .pdopt saves none: they come from its state, or from the user."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from explorer.convert.optimizers.pairs import ARGUMENTS, NADAM_BASE, PAIRS, Pair, no_equivalent, which_adam
from explorer.core import text
from explorer.core.errors import Refused, ValueNeeded
from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.edits.settings import checked
from explorer.formats.values import number
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import PADDLE_SCHEDULER, Optimizer, Slot
from explorer.training.typed import parsed_like, rate, spelled

# The buffers that count steps. Adam's and Adamax's are one step ahead.
_POWERS = {
    "Adam": ("beta1_pow_acc", "beta2_pow_acc"),
    "AdamW": ("beta1_pow_acc", "beta2_pow_acc"),
    "Adamax": ("beta1_pow_acc",),
    "RAdam": ("beta1_pow", "beta2_pow"),
    "NAdam": ("momentum_decay_pow", "beta2_pow"),
}
_GIVE_BETAS = tr(
    "Give it with {betas}, as the Paddle script had them.", betas=Remedy("set", blank="betas=BETA1,BETA2")
)
_SMALLEST_PRODUCT = 1e-30


class Settings(NamedTuple):
    pair: Pair
    # The arguments of torch's optimizer.
    values: dict[str, Any]
    # By the key of each slot.
    steps: dict[Any, int]
    notes: list[str]
    warnings: list[str]


def settings_of(optimizer: Optimizer | None, given: Mapping[str, Any]) -> Settings:
    """`optimizer` is None for the empty .pdopt of plain SGD. `given` is in either framework's words."""
    given = _in_torch_words(given)
    pair = _pair(optimizer, given)
    given = _rmsprop_in_torch_terms(given) if pair.paddle == "RMSProp" else _renamed(given, epsilon="eps")
    halves = ("beta1", "beta2") if "betas" in pair.defaults else ()
    if unknown := [key for key in given if key not in (*pair.defaults, *halves, "lr", "kind", "step")]:
        raise Refused(
            f"{pair.torch} has no setting called {text.some(unknown)}. It has: lr, "
            f"{', '.join(pair.defaults)}."
        )
    lr = given.get("lr", optimizer.groups[0].lr if optimizer else None)
    if lr is None:
        raise ValueNeeded(
            "A .pdopt does not hold the learning rate.",
            "lr",
            tr(
                "Give it with {lr}, or leave the optimizer out with {weights_only}.",
                lr=Remedy("set", blank="lr=0.001"),
                weights_only=Remedy("weights_only", True),
            ),
        )
    values = {"lr": rate(lr, "lr")}
    for key, default in pair.defaults.items():
        values[key] = checked(catalog.HYPERPARAMETERS[key], default, given.get(key, default), key)
    found = Settings(pair, values, {}, [], pair.caveats)
    slots = optimizer.slots if optimizer else []
    assumed = {key: default for key, default in pair.defaults.items() if key not in given}
    if any("moment2_max" in slot.state for slot in slots):
        found.values["amsgrad"] = True
    if pair.paddle == "RMSProp":
        _read_rmsprop(found, slots, assumed)
    if halves:
        _read_betas(found, slots, given, assumed)
    _count_steps(found, slots, given, scheduler_step(optimizer))
    if assumed:
        taken = "; ".join(f"{key} = {spelled(value)}" for key, value in assumed.items())
        found.warnings.append(
            f"A .pdopt does not hold these settings, so Paddle's defaults were written: {taken}. Loading "
            "puts them in place of your script's. If the Paddle script had others, give them with --set "
            "KEY=VALUE."
        )
    found.notes.append(
        "A .pdopt holds no param groups, so all parameters get one rate and one decay. If the Paddle script "
        "had multipliers, set them with ckpt edit."
    )
    if pair.paddle == "Adam" and "kind" not in given:
        found.notes.append("Paddle's Adam, AdamW and Lamb save the same state; it was read as Adam's.")
    return found


def scheduler_step(optimizer: Optimizer | None) -> int | None:
    schedule = fields_of(optimizer.fields.get(PADDLE_SCHEDULER)) if optimizer else None
    step = number((schedule or {}).get("last_epoch"))
    return int(step) if step is not None and 0 <= step < 1e18 else None


def first_element(tensor: Any) -> float | None:
    if not isinstance(tensor, Tensor) or not tensor.numel:
        return None
    return float(tensor.read(tuple(slice(0, 1) for _ in tensor.shape)).item())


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


def _is_in_use(slots: list[Slot], buffer: str) -> bool:
    """Paddle's RMSProp saves all its buffers, and one that it does not use stays zero."""
    tensors = (slot.state.get(buffer) for slot in slots)
    starts = (next(one.chunks()) for one in tensors if isinstance(one, Tensor) and one.numel)
    return any(bytes(start).strip(b"\0") for start in starts)


def _read_rmsprop(found: Settings, slots: list[Slot], assumed: dict[str, Any]) -> None:
    if "centered" in assumed:
        found.values["centered"] = _is_in_use(slots, "mean_grad")
        del assumed["centered"]
    # Even at a momentum of 0, Paddle keeps the last update there.
    if assumed.pop("momentum", None) is not None and _is_in_use(slots, "momentum"):
        raise ValueNeeded(
            "The saved state does not show whether RMSProp had a momentum.",
            "momentum",
            tr(
                "Give it with {momentum}, which is 0 if the Paddle script gave none.",
                momentum=Remedy("set", blank="momentum=VALUE"),
            ),
        )


def _powers(pair: Pair, slot: Slot) -> tuple[float, ...]:
    powers = [first_element(slot.state.get(name)) for name in _POWERS[pair.paddle]]
    if None in powers:
        raise no_equivalent(f"The .pdopt lacks the powers of the betas that count the steps of {slot.key}.")
    return tuple(power for power in powers if power is not None)


def _bases(pair: Pair, betas: tuple[Any, ...]) -> tuple[Any, ...]:
    """What the powers are powers of."""
    return {"NAdam": (NADAM_BASE, betas[1]), "Adamax": betas[:1]}.get(pair.paddle, betas)


def _read_betas(
    found: Settings, slots: list[Slot], given: Mapping[str, Any], assumed: dict[str, Any]
) -> None:
    from explorer.training.optimizers.paddle_powers import recovered_betas

    halves = ("beta1", "beta2")
    typed = [given.get(half, beta) for half, beta in zip(halves, found.values["betas"], strict=True)]
    betas = checked(catalog.HYPERPARAMETERS["betas"], found.values["betas"], typed, "betas")
    found.values["betas"] = betas
    if not slots or assumed.pop("betas", None) is None:
        return
    known = tuple(beta if half in given else None for half, beta in zip(halves, betas, strict=True))
    bases = recovered_betas(_bases(found.pair, known), {_powers(found.pair, slot) for slot in slots})
    if bases is None:
        raise ValueNeeded("The saved state does not settle the optimizer's betas.", "betas", _GIVE_BETAS)
    shown = dict(zip(halves, bases, strict=False))
    if found.pair.paddle == "NAdam":
        del shown["beta1"]
    found.values["betas"] = tuple(shown.get(half, beta) for half, beta in zip(halves, betas, strict=True))
    for half, beta in zip(halves, found.values["betas"], strict=True):
        if half not in given and half not in shown:
            assumed[half] = beta
    if read := [f"{half} = {spelled(beta)}" for half, beta in shown.items() if half not in given]:
        found.notes.append(f"Read from the saved powers of the betas: {'; '.join(read)}.")


def _count_steps(found: Settings, slots: list[Slot], given: Mapping[str, Any], scheduled: int | None) -> None:
    if "step" in given:
        step = parsed_like(0, given["step"], "step")
        if step < 0:
            raise Refused("step cannot be negative.")
        found.steps.update({slot.key: step for slot in slots})
    elif "betas" not in found.values:  # nothing in these optimizers reads the count
        found.steps.update({slot.key: scheduled or 0 for slot in slots})
    else:
        counted: dict[tuple[float, ...], int] = {}
        for slot in slots:
            powers = _powers(found.pair, slot)
            if powers not in counted:
                counted[powers] = _step(found, slot, powers, scheduled or 0)
            found.steps[slot.key] = counted[powers]


def _step(found: Settings, slot: Slot, powers: tuple[float, ...], scheduled: int) -> int:
    from explorer.training.optimizers.paddle_powers import exponent_of

    pair, betas = found.pair, found.values["betas"]
    counted = exponent_of(_bases(pair, betas), powers)
    if counted is None:
        raise ValueNeeded(f"The saved state does not fit betas of {spelled(betas)}.", "betas", _GIVE_BETAS)
    exponent, is_least = counted
    step = max(0, exponent - 1) if "beta1_pow_acc" in slot.state else exponent
    if not is_least:
        if pair.paddle == "NAdam":
            _require_nadam_product(found, slot, step)
        return step
    if pair.paddle == "NAdam":
        raise ValueNeeded(
            "The run is too long for Paddle's state to show its step count, and NAdam's momentum goes by it.",
            "step",
            tr("Give it with {step}.", step=Remedy("set", blank="step=N")),
        )
    step = max(step, scheduled)
    found.notes.append(
        f"The state shows only that the run is past its bias correction, so its step count is written as "
        f"{step:,}. Any larger count trains the same; --set step=N records the true one."
    )
    return step


def _require_nadam_product(found: Settings, slot: Slot, step: int) -> None:
    """mu_product is the only trace of beta1 and momentum_decay, until it underflows."""
    saved, expected = first_element(slot.state.get("mu_product")) or 0, 1.0
    beta1, decay = found.values["betas"][0], found.values["momentum_decay"]
    for taken in range(1, step + 1):
        expected *= beta1 * (1 - 0.5 * NADAM_BASE ** (taken * decay))
        if expected < _SMALLEST_PRODUCT:
            break
    if not math.isclose(saved, expected, rel_tol=1e-3, abs_tol=_SMALLEST_PRODUCT):
        raise ValueNeeded(
            f"The saved state does not fit a beta1 of {spelled(beta1)} with a momentum_decay of "
            f"{spelled(decay)}.",
            "betas",
            tr(
                "Give it with {betas}, as the Paddle script had them, and {decay}.",
                betas=Remedy("set", blank="betas=BETA1,BETA2"),
                decay=Remedy("set", blank="momentum_decay=VALUE"),
            ),
        )
