"""Changes learning rates, in every field that resumed training reads."""

import math

from explorer.core import text
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.edits.draft import Draft
from explorer.edits.param_groups import bases
from explorer.edits.param_groups.overruled import check_rates_take_effect, check_reads_lr
from explorer.edits.param_groups.rate_fields import RateFields
from explorer.formats.values import number
from explorer.training.groups.multipliers import Multipliers, ScheduledValue, configured_peaks, peak_rate
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.schedulers.catalog import CUSTOM
from explorer.training.values.plain import store, tidy

# Relative differences below which two multipliers, and two rates, count as the same.
_SAME_FACTOR = 1e-12
_SAME_RATE = 1e-9


def _is_same(factor: float, other: float) -> bool:
    return math.isclose(factor, other, rel_tol=_SAME_FACTOR)


def _base(draft: Draft, optimizer: Optimizer) -> tuple[Multipliers, ScheduledValue]:
    found = bases.current(draft, optimizer, "lr")
    if found.base is None:
        raise Refused(tr("This optimizer has no learning rate; it computes its own."))
    return found, found.base


def _fields(draft: Draft, optimizer: Optimizer, found: Multipliers) -> RateFields:
    fields = RateFields(draft, optimizer)
    live = [(group, factor) for group, factor in zip(optimizer.groups, found.factors, strict=True) if factor]
    if live:
        group, factor = min(live, key=lambda pair: abs(pair[1] - 1))
        fields.remember_base(group, factor)
    return fields


def set_multipliers(
    draft: Draft, optimizer: Optimizer, wanted: dict[int, float], onto_schedule: bool = True
) -> None:
    """`wanted` goes by the groups' numbers."""
    found, base = _base(draft, optimizer)
    old = found.factors
    wanted = {at: factor for at, factor in wanted.items() if not _is_same(factor, old[at] or 0)}
    if not wanted:
        return
    if missing := [at for at in wanted if optimizer.groups[at].lr is None]:
        raise Refused(
            tr("Group {number} has no learning rate; this optimizer computes its own.", number=missing[0])
        )
    new = [wanted.get(at, factor) for at, factor in enumerate(old)]
    moves = [
        tidy(after / before) if before and after is not None else 1.0
        for before, after in zip(old, new, strict=True)
    ]
    check_rates_take_effect(draft, optimizer, moves, new)
    fields = _fields(draft, optimizer, found)
    with fields.moving(onto_schedule):
        for at, factor in wanted.items():
            group, before = optimizer.groups[at], old[at]
            if before:
                fields.scale(group, factor / before)
            else:
                fields.rebuild(group, factor)
            store(group.fields, "lr", tidy(base.now * factor))
            bases.follow_in_script_key(group, "lr_mult", before, factor)
    bases.record(draft, optimizer, "lr", new)


def _move_base(draft: Draft, optimizer: Optimizer, factor: float) -> None:
    if _is_same(factor, 1):
        return
    found, base = _base(draft, optimizer)
    check_rates_take_effect(draft, optimizer, [tidy(factor)] * len(optimizer.groups), found.factors)
    fields = _fields(draft, optimizer, found)
    with fields.moving():
        for group in optimizer.scheduled_groups:
            fields.scale(group, factor)
    edits = draft.edits_of(optimizer)
    edits.bases["lr"] = base.times(factor)
    edits.base_rates = {label: value * factor for label, value in edits.base_rates.items()}
    if factor:
        bases.record(draft, optimizer, "lr", found.factors)


def set_rates(draft: Draft, optimizer: Optimizer, groups: list[Group], lr: float) -> None:
    """Give these groups this rate now. Their schedules scale with it."""
    check_reads_lr(optimizer, lr)
    _, base = _base(draft, optimizer)
    if not base.now:
        if moved := [group for group in groups if group.lr != lr]:
            check_rates_take_effect(draft, optimizer, [1.0] * len(optimizer.groups), [])
            fields = RateFields(draft, optimizer)
            for group in moved:
                fields.start_from_zero(group, lr)
        return
    if len(groups) == len(optimizer.groups) and lr:
        _move_base(draft, optimizer, lr / base.now)
    found, base = _base(draft, optimizer)
    wanted = {}
    for group in groups:
        factor = found.factors[group.number]
        wanted[group.number] = factor * lr / group.lr if factor and group.lr else lr / base.now
    set_multipliers(draft, optimizer, wanted, onto_schedule=False)
    for group in groups:
        store(group.fields, "lr", lr)


def set_starts(draft: Draft, optimizer: Optimizer, starts: dict[int, float]) -> None:
    """Give groups, by number, a new initial_lr. That works where the present rate is 0 too."""
    old = {at: number(optimizer.groups[at].fields.get("initial_lr")) or 0 for at in starts}
    if stuck := [at for at, start in old.items() if not start and starts[at]]:
        raise Refused(
            tr(
                "Group {number} starts from 0, so its schedule cannot be rescaled. Set its multiplier.",
                number=stuck[0],
            )
        )
    factors = {at: starts[at] / start for at, start in old.items() if start}
    if len(factors) == len(optimizer.groups) and (first := factors[0]):
        _move_base(draft, optimizer, first)
        factors = {at: factor / first for at, factor in factors.items()}
    found, _ = _base(draft, optimizer)
    set_multipliers(
        draft, optimizer, {at: (found.factors[at] or 0) * factor for at, factor in factors.items()}
    )


def _may_rise(draft: Draft, optimizer: Optimizer, base: ScheduledValue, peak: float) -> bool:
    from explorer.training.schedulers.forecast import rises_ahead

    if base.now >= peak * (1 - _SAME_RATE):
        return False
    group = max(optimizer.groups, key=lambda group: group.lr or 0)
    schedulers = draft.outermost_schedulers_of(optimizer, "lr")
    return not schedulers or any(
        scheduler.rule == CUSTOM or rises_ahead(scheduler, group) is not False for scheduler in schedulers
    )


def set_peak_rate(draft: Draft, optimizer: Optimizer, lr: float) -> None:
    check_reads_lr(optimizer, lr)
    found, _ = _base(draft, optimizer)
    peak = peak_rate(draft.checkpoint, optimizer, found, draft.schedulers_of(optimizer, "lr"))
    if peak is None:
        raise Refused(
            tr(
                "The file does not hold the rate that its schedule started from. Set the present rate "
                "instead ({lr_now}).",
                lr_now=Remedy("lr_now", blank="X"),
            )
        )
    if peak:
        _move_base(draft, optimizer, lr / peak)
    else:
        set_rates(draft, optimizer, optimizer.groups, lr)


def set_present_rate(draft: Draft, optimizer: Optimizer, lr: float, may_mean_peak: bool) -> None:
    """With `may_mean_peak`, asks before it raises a rate whose peak may still lie ahead."""
    check_reads_lr(optimizer, lr)
    found, base = _base(draft, optimizer)
    peak = peak_rate(draft.checkpoint, optimizer, found, draft.schedulers_of(optimizer, "lr"))
    if not base.now:
        set_rates(draft, optimizer, optimizer.groups, lr)
        return
    if may_mean_peak and peak and lr > base.now * (1 + _SAME_RATE):
        # An edit that would not hold is refused before anything is asked about it.
        check_rates_take_effect(draft, optimizer, [tidy(lr / base.now)] * len(optimizer.groups), [])
        if configured_peaks(draft.checkpoint, optimizer) is None and _may_rise(draft, optimizer, base, peak):
            raise _now_or_peak(lr, base.now, peak)
    _move_base(draft, optimizer, lr / base.now)


def _now_or_peak(lr: float, now: float, peak: float) -> ChoiceNeeded:
    spelled = text.number(lr, 12)
    question = tr(
        "The base lr is {now} now, and its peak of {peak} may still lie ahead. Making it {lr} now would "
        "raise that peak to {new_peak}.",
        now=text.number(now, 3),
        peak=text.number(peak, 3),
        lr=spelled,
        new_peak=text.number(peak * lr / now, 3),
    )
    return ChoiceNeeded(question, "moment", [Remedy("peak_lr", spelled), Remedy("lr_now", spelled)])


def add_initial_lr(draft: Draft, optimizer: Optimizer) -> None:
    schedulers = draft.schedulers_of(optimizer, "lr")
    lists = (values for scheduler in schedulers for _, values in scheduler.lists(("base_lrs",)))
    starts = next(lists, [])
    for group in optimizer.groups:
        if "initial_lr" in group.fields or group.lr is None:
            continue
        saved = number(starts[group.number]) if group.number < len(starts) else None
        if saved is not None:
            group.fields["initial_lr"] = saved
            continue
        group.fields["initial_lr"] = group.lr
        draft.judge(
            "depends",
            tr(
                "initial_lr was set to the present lr. If the run started from another rate, a scheduler "
                "that counts from step 0 will differ."
            ),
        )
