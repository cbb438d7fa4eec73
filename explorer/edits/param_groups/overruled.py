"""Refuses new rates that the trainer or the optimizer would ignore, or would fail on."""

from explorer.core.errors import Refused, WouldNotHold
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.edits.draft import Draft
from explorer.edits.param_groups.verdicts import follows_schedule
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Optimizer
from explorer.training.trainers import trainer_of
from explorer.training.trainers.configs import RateChange

_EXAMPLE_LR = 1e-3


def check_reads_lr(optimizer: Optimizer, lr: float | None) -> None:
    """`lr` is the rate that was asked for, if one was."""
    if optimizer.has_relative_step:
        shown = _EXAMPLE_LR if lr is None else lr
        # Not translated: code.
        code = (
            "# After optimizer.load_state_dict(...). Use no AdafactorSchedule from then on.\n"
            "for group in optimizer.param_groups:\n"
            f"    group.update(lr={shown!r}, relative_step=False, warmup_init=False)"
        )
        raise WouldNotHold(tr("With relative_step, Adafactor computes its own rate and ignores lr."), code)


def check_rates_take_effect(
    draft: Draft, optimizer: Optimizer, factors: list[float], multipliers: list[float | None]
) -> None:
    """`factors` is how far each group moves, and `multipliers` is where that leaves it."""
    check_reads_lr(optimizer, None)
    edits = draft.edits_of(optimizer)
    if edits.followed_schedule is None:
        edits.followed_schedule = follows_schedule(draft, optimizer)
    schedulers = draft.schedulers_of(optimizer, "lr")
    trainer_of(draft.checkpoint).check_rates(RateChange(factors, bool(schedulers)))
    for scheduler in schedulers:
        scheduler.check_rates(factors)
    if optimizer.kind == catalog.PRODIGY and len(set(filter(None, multipliers))) > 1:
        raise Refused(
            tr(
                "Prodigy stops with an error when its groups have different rates, other than 0. Move them "
                "together ({peak_lr}), or give that part of the model an optimizer of its own.",
                peak_lr=Remedy("peak_lr", blank="X"),
            )
        )
    if optimizer.kind == "Rprop":
        _check_rprop_has_no_state(optimizer, factors)


def _check_rprop_has_no_state(optimizer: Optimizer, factors: list[float]) -> None:
    if not any(slot.state and factors[slot.group] != 1 for slot in optimizer.slots):
        return
    # Not translated: code.
    code = (
        "# Once, after optimizer.load_state_dict(...):\n"
        f"for group, factor in zip(optimizer.param_groups, {factors!r}):\n"
        '    for parameter in group["params"]:\n'
        "        if parameter in optimizer.state:\n"
        '            optimizer.state[parameter]["step_size"] *= factor'
    )
    raise WouldNotHold(
        tr("Once it has state, Rprop ignores lr and steps by each element's own step_size."), code
    )
