"""Paddle saves no betas and no step count, only powers of the betas. This writes them, and reads them.

The arithmetic needs numpy, so it is imported only for an optimizer that has betas.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from explorer.convert.optimizers.refusals import no_equivalent
from explorer.convert.optimizers.rules import BETA_NAMES, OptimizerRule
from explorer.core.dtypes import DType
from explorer.core.errors import ValueNeeded
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.shapes import Shape
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.values import number
from explorer.training.optimizers.base import Group, Slot
from explorer.training.values.plain import plain, spelled

# A constant of NAdam's momentum schedule, whose power it saves in place of beta1's.
_NADAM_BASE = 0.96
# Below this, NAdam's mu_product has underflowed.
_SMALLEST_PRODUCT = 1e-30
_SET_BETAS = Remedy("set", blank="betas=BETA1,BETA2")
_GIVE_BETAS = tr("Give it with {betas}, as the Paddle script had them.", betas=_SET_BETAS)


class StepCount(NamedTuple):
    steps: int
    # The powers have underflowed, and show only that the run took at least this many steps.
    is_lower_bound: bool


def power_buffers(
    rule: OptimizerRule, group: Group, slot: Slot, dtype: DType, shape: Shape
) -> dict[str, Tensor]:
    """What Paddle would have saved after the steps that a torch parameter of this shape has taken."""
    from explorer.training.optimizers.paddle_powers import power_of

    power = power_of if dtype.size == 4 else math.pow
    step, betas = slot.step or 0, plain(group.fields["betas"])
    bases = dict(zip(rule.powers, _bases(rule, betas), strict=True))
    if _counts_ahead(rule):
        return {
            name: StoredTensor.holding(power(base, step + 1), dtype, (1,)) for name, base in bases.items()
        }
    values = {name: power(base, step) for name, base in bases.items()}
    if rule.paddle == "NAdam":
        product = number(slot.state.get("mu_product"))
        values["mu_product"] = 1 if product is None else product
    elif rule.paddle == "RAdam":
        # Paddle computes with beta2 in float32, and rho is sensitive to that rounding.
        decayed = power(betas[1], 1) ** step
        values["rho"] = step * decayed / (1 - decayed) if decayed < 1 else 1
    return {name: StoredTensor.holding(value, dtype, shape) for name, value in values.items()}


def saved_betas(rule: OptimizerRule, slots: list[Slot], known: Sequence[float | None]) -> dict[str, float]:
    """The betas that the powers show, by name. `known` has those that the user gave."""
    from explorer.training.optimizers.paddle_powers import recovered_betas

    bases = recovered_betas(_bases(rule, known), {_saved_powers(rule, slot) for slot in slots})
    if bases is None:
        raise ValueNeeded(tr("The saved state does not settle the optimizer's betas."), "betas", _GIVE_BETAS)
    betas = dict(zip(BETA_NAMES, bases, strict=False))
    if rule.paddle == "NAdam":
        del betas["beta1"]
    return betas


def step_counts(rule: OptimizerRule, slots: list[Slot], settings: Mapping[str, Any]) -> dict[Any, StepCount]:
    """By the key of each parameter's state."""
    counts: dict[Any, StepCount] = {}
    by_powers: dict[tuple[float, ...], StepCount] = {}
    for slot in slots:
        powers = _saved_powers(rule, slot)
        if powers not in by_powers:
            by_powers[powers] = _step_count(rule, powers, settings["betas"])
            if rule.paddle == "NAdam":
                _require_nadam_fits(slot, by_powers[powers], settings)
        counts[slot.key] = by_powers[powers]
    return counts


def nadam_product(slot: Slot) -> float:
    return first_element(slot.state.get("mu_product")) or 0


def _counts_ahead(rule: OptimizerRule) -> bool:
    """Adam and Adamax keep one number for a parameter, and it is the power for the step to come."""
    return "beta1_pow_acc" in rule.powers


def _bases(rule: OptimizerRule, betas: Sequence[Any]) -> tuple[Any, ...]:
    """What the rule's powers are powers of."""
    if rule.paddle == "NAdam":
        return _NADAM_BASE, betas[1]
    return tuple(betas[: len(rule.powers)])


def first_element(tensor: Any) -> float | None:
    if not isinstance(tensor, Tensor) or not tensor.numel:
        return None
    return float(tensor.read(tuple(slice(0, 1) for _ in tensor.shape)).item())


def _saved_powers(rule: OptimizerRule, slot: Slot) -> tuple[float, ...]:
    powers = []
    for name in rule.powers:
        power = first_element(slot.state.get(name))
        if power is None:
            raise no_equivalent(
                tr(
                    "The .pdopt lacks the powers of the betas that count the steps of {parameter}.",
                    parameter=slot.key,
                )
            )
        powers.append(power)
    return tuple(powers)


def _step_count(rule: OptimizerRule, powers: tuple[float, ...], betas: Sequence[float]) -> StepCount:
    from explorer.training.optimizers.paddle_powers import exponent_of

    counted = exponent_of(_bases(rule, betas), powers)
    if counted is None:
        question = tr("The saved state does not fit betas of {betas}.", betas=spelled(betas))
        raise ValueNeeded(question, "betas", _GIVE_BETAS)
    exponent, is_lower_bound = counted
    return StepCount(max(0, exponent - 1) if _counts_ahead(rule) else exponent, is_lower_bound)


def _require_nadam_fits(slot: Slot, count: StepCount, settings: Mapping[str, Any]) -> None:
    """mu_product is the only trace of beta1 and momentum_decay, until it underflows."""
    if count.is_lower_bound:
        raise ValueNeeded(
            tr(
                "The run is too long for Paddle's state to show its step count, and NAdam's momentum goes "
                "by it."
            ),
            "step",
            tr("Give it with {step}.", step=Remedy("set", blank="step=N")),
        )
    beta1, decay = settings["betas"][0], settings["momentum_decay"]
    expected = 1.0
    for step in range(1, count.steps + 1):
        expected *= beta1 * (1 - 0.5 * _NADAM_BASE ** (step * decay))
        if expected < _SMALLEST_PRODUCT:
            break
    if not math.isclose(nadam_product(slot), expected, rel_tol=1e-3, abs_tol=_SMALLEST_PRODUCT):
        raise ValueNeeded(
            tr(
                "The saved state does not fit a beta1 of {beta1} with a momentum_decay of {decay}.",
                beta1=spelled(beta1),
                decay=spelled(decay),
            ),
            "betas",
            tr(
                "Give it with {betas}, as the Paddle script had them, and {decay}.",
                betas=_SET_BETAS,
                decay=Remedy("set", blank="momentum_decay=VALUE"),
            ),
        )
