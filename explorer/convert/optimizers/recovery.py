"""Recovers a Paddle optimizer's settings. A .pdopt saves none, so they come from its state or the user."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from explorer.convert.optimizers.given import read_given
from explorer.convert.optimizers.powers import saved_betas, step_counts
from explorer.convert.optimizers.rules import BETA_NAMES, OptimizerRule
from explorer.core.errors import Refused, ValueNeeded
from explorer.core.messages import clauses, tr
from explorer.core.remedies import Command, Remedy
from explorer.core.tensor import Tensor
from explorer.formats.values import number
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import MAX_STEP, Optimizer, Slot
from explorer.training.optimizers.paddle import PaddleOptimizer
from explorer.training.trainers.configs import SavedOptimizer
from explorer.training.values.parsing import checked, parsed_like, rate
from explorer.training.values.plain import spelled


@dataclass
class RecoveredSettings:
    rule: OptimizerRule
    # The arguments of torch's optimizer.
    values: dict[str, Any]
    # Those of them that nothing shows, so that Paddle's default stands.
    assumed: dict[str, Any]
    # By the key of each parameter's state.
    steps: dict[Any, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Whether the weight decay applies to the weight of this key.
    decays: Callable[[str], bool] | None = None

    @property
    def warnings(self) -> list[str]:
        warnings = list(self.rule.caveats)
        if self.assumed:
            warnings.append(
                tr(
                    "A .pdopt does not hold these settings, so Paddle's defaults were written: {settings}. "
                    "Loading puts them in place of your script's. If the Paddle script had others, give them "
                    "with {set}.",
                    settings=_listed(self.assumed),
                    set=Remedy("set", blank="KEY=VALUE"),
                )
            )
        return warnings


def recover_settings(
    optimizer: Optimizer | None, given: Mapping[str, Any], by_trainer: SavedOptimizer | None = None
) -> RecoveredSettings:
    """`optimizer` is None for the empty .pdopt of plain SGD. `given` is in either framework's words."""
    saved = by_trainer.settings if by_trainer and optimizer and optimizer.kind == "Adam" else {}
    if "betas" in given:
        saved = {key: value for key, value in saved.items() if key not in BETA_NAMES}
    rule, given = read_given(optimizer, {**saved, **given})
    values = {"lr": _learning_rate(optimizer, given)}
    for key, default in rule.defaults.items():
        values[key] = checked(catalog.HYPERPARAMETERS[key], default, given.get(key, default), key)
    assumed = {key: default for key, default in rule.defaults.items() if key not in given}
    found = RecoveredSettings(rule, values, assumed)
    slots = optimizer.slots if optimizer else []
    if any("moment2_max" in slot.state for slot in slots):
        found.values["amsgrad"] = True
    if rule.paddle == "RMSProp":
        _recover_rmsprop(found, slots)
    if rule.has_betas:
        _recover_betas(found, slots, given)
    _recover_steps(found, slots, given, scheduler_step(optimizer) or 0)
    if by_trainer and saved:
        found.decays = by_trainer.decays
        found.notes.append(
            tr(
                "The optimizer's settings are those of the saved training arguments, with decay where "
                "the trainer applies it. If the script built its own optimizer, give that one's with {set}.",
                set=Remedy("set", blank="KEY=VALUE"),
            )
        )
        return found
    found.notes.append(
        tr(
            "A .pdopt holds no param groups, so all parameters get one rate and one decay. If the Paddle "
            "script had multipliers, set them with {edit}.",
            edit=Command("edit"),
        )
    )
    if rule.paddle == "Adam" and "kind" not in given:
        found.notes.append(tr("Paddle's Adam, AdamW and Lamb save the same state; it was read as Adam's."))
    return found


def scheduler_step(optimizer: Optimizer | None) -> int | None:
    if not isinstance(optimizer, PaddleOptimizer) or not optimizer.schedule:
        return None
    step = number(optimizer.schedule.get("last_epoch"))
    return int(step) if step is not None and 0 <= step < MAX_STEP else None


def _listed(settings: Mapping[str, Any]) -> str:
    return clauses((f"{key} = {spelled(value)}" for key, value in settings.items()))


def _learning_rate(optimizer: Optimizer | None, given: Mapping[str, Any]) -> float:
    lr = given.get("lr", optimizer.groups[0].lr if optimizer else None)
    if lr is None:
        raise ValueNeeded(
            tr("A .pdopt does not hold the learning rate."),
            "lr",
            tr(
                "Give it with {lr}, or leave the optimizer out with {weights_only}.",
                lr=Remedy("set", blank="lr=0.001"),
                weights_only=Remedy("weights_only", True),
            ),
        )
    return rate(lr, "lr")


def _is_in_use(slots: list[Slot], buffer: str) -> bool:
    """Paddle's RMSProp saves all its buffers, and one that it does not use stays zero."""
    for slot in slots:
        tensor = slot.state.get(buffer)
        if isinstance(tensor, Tensor) and tensor.numel and bytes(next(tensor.chunks())).strip(b"\0"):
            return True
    return False


def _recover_rmsprop(found: RecoveredSettings, slots: list[Slot]) -> None:
    if "centered" in found.assumed:
        del found.assumed["centered"]
        found.values["centered"] = _is_in_use(slots, "mean_grad")
    if "momentum" in found.assumed:
        del found.assumed["momentum"]
        # Even at a momentum of 0, Paddle keeps the last update there.
        if _is_in_use(slots, "momentum"):
            raise ValueNeeded(
                tr("The saved state does not show whether RMSProp had a momentum."),
                "momentum",
                tr(
                    "Give it with {momentum}, which is 0 if the Paddle script gave none.",
                    momentum=Remedy("set", blank="momentum=VALUE"),
                ),
            )


def _recover_betas(found: RecoveredSettings, slots: list[Slot], given: Mapping[str, Any]) -> None:
    """The user may give both betas, one of them or neither."""
    typed = [given.get(name, beta) for name, beta in zip(BETA_NAMES, found.values["betas"], strict=True)]
    found.values["betas"] = checked(catalog.HYPERPARAMETERS["betas"], found.values["betas"], typed, "betas")
    if not slots or "betas" in given:
        return
    betas = dict(zip(BETA_NAMES, found.values["betas"], strict=True))
    saved = saved_betas(found.rule, slots, [betas[name] if name in given else None for name in BETA_NAMES])
    found.values["betas"] = tuple((betas | saved).values())
    del found.assumed["betas"]
    found.assumed |= {name: beta for name, beta in betas.items() if name not in given and name not in saved}
    if read := {name: beta for name, beta in saved.items() if name not in given}:
        found.notes.append(tr("Read from the saved powers of the betas: {betas}.", betas=_listed(read)))


def _recover_steps(
    found: RecoveredSettings, slots: list[Slot], given: Mapping[str, Any], scheduled: int
) -> None:
    if "step" in given:
        step = parsed_like(0, given["step"], "step")
        if step < 0:
            raise Refused(tr("step cannot be negative."))
        found.steps = {slot.key: step for slot in slots}
    elif found.rule.has_betas:
        _recover_steps_from_powers(found, slots, scheduled)
    else:
        # Nothing in these optimizers reads the count.
        found.steps = {slot.key: scheduled for slot in slots}


def _recover_steps_from_powers(found: RecoveredSettings, slots: list[Slot], scheduled: int) -> None:
    noted: set[int] = set()
    for key, count in step_counts(found.rule, slots, found.values).items():
        step = max(count.steps, scheduled) if count.is_lower_bound else count.steps
        found.steps[key] = step
        if count.is_lower_bound and step not in noted:
            noted.add(step)
            found.notes.append(
                tr(
                    "The state shows only that the run is past its bias correction, so its step count is "
                    "written as {step:,}. Any larger count trains the same; {set} records the true one.",
                    step=step,
                    set=Remedy("set", blank="step=N"),
                )
            )
