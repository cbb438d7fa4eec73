"""Refuses new rates that the trainer or the optimizer would ignore, or would fail on."""

from explorer.core.errors import Refused, WouldNotHold
from explorer.edits.draft import Draft
from explorer.edits.verdicts import follows_schedule
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import Optimizer
from explorer.training.trainers import trainer_of
from explorer.training.trainers.base import RateChange


def check_reads_lr(optimizer: Optimizer, lr: float | None) -> None:
    """`lr` is the rate that was asked for, if one was."""
    if optimizer.has_relative_step:
        raise WouldNotHold(
            "With relative_step, Adafactor computes its own rate and ignores lr.",
            "# After optimizer.load_state_dict(...). Use no AdafactorSchedule from then on.\n"
            "for group in optimizer.param_groups:\n"
            f"    group.update(lr={1e-3 if lr is None else lr!r}, relative_step=False, warmup_init=False)",
        )


def check_rates_take_effect(
    draft: Draft, optimizer: Optimizer, factors: list[float], multipliers: list[float | None]
) -> None:
    """`factors` is how far each group moves, and `multipliers` is where that leaves it."""
    check_reads_lr(optimizer, None)
    tuning = draft.tuning(optimizer)
    if tuning.followed_schedule is None:
        tuning.followed_schedule = follows_schedule(draft, optimizer)
    change = RateChange(factors, bool(draft.stages_of(optimizer, "lr")))
    trainer_of(draft.checkpoint).check_rates(change)
    moved = [group for group, factor in zip(optimizer.groups, factors, strict=True) if factor != 1]
    if optimizer.kind == catalog.PRODIGY and len(set(filter(None, multipliers))) > 1:
        raise Refused(
            "Prodigy stops with an error when its groups have different rates, other than 0. Move them "
            "together (--peak-lr X), or give that part of the model an optimizer of its own."
        )
    if optimizer.kind == "Rprop" and any(
        optimizer.slots[at].state for group in moved for at in optimizer.members[group.number]
    ):
        raise WouldNotHold(
            "Once it has state, Rprop ignores lr and steps by each element's own step_size.",
            "# Once, after optimizer.load_state_dict(...):\n"
            f"for group, factor in zip(optimizer.param_groups, {factors!r}):\n"
            '    for parameter in group["params"]:\n'
            "        if parameter in optimizer.state:\n"
            '            optimizer.state[parameter]["step_size"] *= factor',
        )
