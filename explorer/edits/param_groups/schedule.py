"""Changes a scheduler's setting, so that the run goes on as one that had it from the start."""

from typing import Any

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.edits.draft import Draft
from explorer.edits.param_groups.rate_fields import is_as_scheduled, store_value
from explorer.edits.param_groups.rates import set_starts
from explorer.edits.param_groups.verdicts import unknown_optimizer
from explorer.formats.values import number
from explorer.training.optimizers.base import Optimizer
from explorer.training.schedulers.base import Scheduler
from explorer.training.schedulers.catalog import SCHEDULER_SETTINGS, START_LISTS
from explorer.training.schedulers.discovery import children
from explorer.training.schedulers.forecast import replayed
from explorer.training.schedulers.rules import cycle_at
from explorer.training.trainers import trainer_of
from explorer.training.values.parsing import checked, rate
from explorer.training.values.plain import plain, store, tidy
from explorer.training.verdict import Verdict

# Worked out from other settings, which are the ones to change.
_DERIVED = {
    "_last_lr": "lr",
    "_last_value": "lr",
    "cumulative_periods": "periods",
    "T_cur": "last_epoch",
    "T_i": "T_0",
}


def set_in_scheduler(draft: Draft, outer: Scheduler, scheduler: Scheduler, key: str, given: Any) -> None:
    """`scheduler` has the key. It is `outer`, or is nested in that."""
    value = checked(SCHEDULER_SETTINGS.get(key), scheduler.fields[key], given, key)
    if value == plain(scheduler.fields[key]):
        return
    _check_is_free(outer, scheduler, key)
    optimizer = draft.driven_by(outer)
    if optimizer is None:
        _store_with_derived(draft, outer, scheduler, key, value)
        draft.judge(
            "depends",
            tr(
                "The scheduler's optimizer is not in this file, and most schedulers go on from its present "
                "lr. Edit the two together."
            ),
        )
    elif key in START_LISTS and scheduler.target == "lr":
        starts = zip(optimizer.groups, value, strict=False)
        set_starts(draft, optimizer, {group.number: rate(start, key) for group, start in starts})
        store(scheduler.fields, key, value)
    else:
        draft.judge(*_store_and_replay(draft, optimizer, outer, scheduler, key, value))


def _check_is_free(outer: Scheduler, scheduler: Scheduler, key: str) -> None:
    if key in _DERIVED and scheduler.is_known:
        raise Refused(tr("{key} follows from {source}. Set that instead.", key=key, source=_DERIVED[key]))
    if key == "last_epoch" and scheduler is not outer and outer.rule == "SequentialLR":
        raise Refused(
            tr(
                "The sequence sets the position of each of its schedulers. Set {path}.",
                path=f"{outer.path}/{key}",
            )
        )


def _store_and_replay(
    draft: Draft, optimizer: Optimizer, outer: Scheduler, scheduler: Scheduler, key: str, value: Any
) -> Verdict:
    """Moves each group to where the changed schedule would have brought it, if that can be worked out."""
    target, groups = outer.target, optimizer.scheduled_groups
    together = draft.outermost_schedulers_of(optimizer, target)
    before = [replayed(together, group) for group in groups]
    on_schedule = all(is_as_scheduled(old, group, target) for old, group in zip(before, groups, strict=True))
    _store_with_derived(draft, outer, scheduler, key, value)
    scheduler.follow_setting_in_groups(key, groups)
    after = [replayed(together, group) for group in groups]
    if None in before or None in after:
        return _without_replay(scheduler, key)
    for group, old, new in zip(groups, before, after, strict=True):
        assert old is not None
        assert new is not None
        if is_as_scheduled(new, group, target) and abs(new - old) <= 1e-12 * abs(old):
            continue
        if old and not on_schedule:  # a rate that the script had moved off the schedule stays as far off it
            new = new * (number(group.fields.get(target)) or 0) / old
        store_value(draft.schedulers_of(optimizer, target), group, new)
        if outer.schedules_first_beta:
            store(group.fields, "betas", (tidy(new), plain(group.fields["betas"])[1]))
    return _after_replay(draft, optimizer, on_schedule)


def _after_replay(draft: Draft, optimizer: Optimizer, on_schedule: bool) -> Verdict:
    if not optimizer.is_known:
        return unknown_optimizer("lr")
    if optimizer.computes_own_rate:
        return Verdict(
            "depends",
            tr("{title} computes its own rate here, and ignores the schedule.", title=optimizer.title),
        )
    if doubt := trainer_of(draft.checkpoint).doubt:
        return Verdict("depends", doubt)
    if not on_schedule:
        return Verdict(
            "depends",
            tr(
                "The saved rate was not the one that the saved scheduler gives, so it was moved in "
                'proportion. Look for group["lr"] = ... in the training loop.'
            ),
        )
    return Verdict(
        "yes",
        tr(
            "From this step on, the rates are those of a run that had the new setting from its start. Load "
            "the optimizer and the scheduler when you resume."
        ),
    )


def _without_replay(scheduler: Scheduler, key: str) -> Verdict:
    if scheduler.rule == "ReduceLROnPlateau":
        return Verdict("yes", tr("The scheduler goes on from the present rate with the new setting."))
    if scheduler.rule == "LambdaLR" and key == "last_epoch":
        return Verdict(
            "approximately",
            tr("The schedule is in your script, so the first step still uses the saved rate."),
        )
    return Verdict(
        "depends",
        tr(
            "The file does not hold the whole schedule, so the present rate was left as it is. See that the "
            "scheduler reads {key} at each step, and does not go on from the present rate.",
            key=key,
        ),
    )


def _store_with_derived(draft: Draft, outer: Scheduler, scheduler: Scheduler, key: str, value: Any) -> None:
    fields = scheduler.fields
    old = {name: plain(held) for name, held in fields.items()}
    store(fields, key, value)
    scheduler.follow_setting(key, old, trainer_of(draft.checkpoint).planned_lengths)
    total = plain(fields.get("total_steps"))
    if scheduler.rule == "OneCycleLR" and total != old.get("total_steps"):
        _rescale_phases(fields, old["total_steps"], total)
    scheduler.check_position()
    if scheduler.rule == "CosineAnnealingWarmRestarts" and key in ("T_0", "T_mult", "last_epoch"):
        _place_in_cycle(scheduler)
    if outer.rule == "SequentialLR" and scheduler is outer:
        _place_children(outer)


def _rescale_phases(fields: dict[Any, Any], old_total: int, total: int) -> None:
    """torch ends them at pct_start × total − 1, at twice that in a three-phase cycle, and at total − 1."""
    phases = fields["_schedule_phases"]
    rise = tidy((phases[0]["end_step"] + 1) * total / old_total - 1)
    ends = [rise, 2 * rise][: len(phases) - 1]
    for phase, end in zip(phases, [*ends, total - 1], strict=True):
        phase["end_step"] = end


def _place_in_cycle(scheduler: Scheduler) -> None:
    fields = scheduler.fields
    into, length = cycle_at(
        max(0, plain(fields["last_epoch"])), plain(fields["T_0"]), plain(fields["T_mult"])
    )
    store(fields, "T_cur", into)
    store(fields, "T_i", length)


def _place_children(sequence: Scheduler) -> None:
    now, starts = plain(sequence.fields["last_epoch"]), [0, *plain(sequence.fields["_milestones"])]
    for child, start, stop in zip(children(sequence), starts, [*starts[1:], now + 1], strict=False):
        if "last_epoch" in child.fields:
            store(child.fields, "last_epoch", max(-1, min(now, stop - 1) - start))
            # At a count of 1, torch's cosine would jump to its closed form.
            if "_step_count" in child.fields and now > start:
                store(child.fields, "_step_count", max(plain(child.fields["_step_count"]), 2))
        if child.rule == "CosineAnnealingWarmRestarts":
            _place_in_cycle(child)
