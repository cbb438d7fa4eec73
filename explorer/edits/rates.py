"""Learning-rate edits, carried into every field that resumed training reads."""

import math
from dataclasses import dataclass
from typing import Literal

from explorer.core import text
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.remedies import Remedy
from explorer.edits import bases, decay, paddle_rates
from explorer.edits.draft import Draft, Edit
from explorer.edits.groups import isolate
from explorer.edits.overruled import check_rates_take_effect, check_reads_lr
from explorer.edits.rate_fields import RateFields
from explorer.formats.values import number
from explorer.training.groups.multipliers import Level, Multipliers, Setting, peak_rate
from explorer.training.optimizers.finding import Group, Optimizer
from explorer.training.schedulers.finding import CUSTOM
from explorer.training.typed import rate, store, tidy

Moment = Literal["now", "peak"]


def _base(draft: Draft, optimizer: Optimizer) -> tuple[Multipliers, Level]:
    found = bases.current(draft, optimizer, "lr")
    if found.base is None:
        raise Refused("This optimizer has no learning rate; it computes its own.")
    return found, found.base


def _fields(draft: Draft, optimizer: Optimizer, found: Multipliers) -> RateFields:
    fields = RateFields(draft, optimizer)
    live = [(group, factor) for group, factor in zip(optimizer.groups, found.factors, strict=True) if factor]
    if live:
        fields.remember_base(*min(live, key=lambda pair: abs(pair[1] - 1)))
    return fields


def set_multipliers(
    draft: Draft, optimizer: Optimizer, wanted: dict[int, float], onto_schedule: bool = True
) -> None:
    """`wanted` goes by the groups' numbers."""
    found, base = _base(draft, optimizer)
    old = found.factors
    wanted = {n: k for n, k in wanted.items() if not math.isclose(k, old[n] or 0, rel_tol=1e-12)}
    if not wanted:
        return
    if missing := [n for n in wanted if optimizer.groups[n].lr is None]:
        raise Refused(f"Group {missing[0]} has no learning rate; this optimizer computes its own.")
    new = [wanted.get(n, factor) for n, factor in enumerate(old)]
    moves = [
        tidy(after / before) if before and after is not None else 1.0
        for before, after in zip(old, new, strict=True)
    ]
    check_rates_take_effect(draft, optimizer, moves, new)
    fields = _fields(draft, optimizer, found)
    with fields.moving(onto_schedule):
        for group in (optimizer.groups[n] for n in wanted):
            factor, before = wanted[group.number], old[group.number]
            if before:
                fields.scale(group, factor / before)
            else:
                fields.rebuild(group, factor)
            store(group.fields, "lr", tidy(base.now * factor))
            bases.follow_in_script_key(group, "lr_mult", before, factor)
    bases.record(draft, optimizer, "lr", new)


def _move_base(draft: Draft, optimizer: Optimizer, factor: float) -> None:
    if math.isclose(factor, 1, rel_tol=1e-12):
        return
    found, base = _base(draft, optimizer)
    check_rates_take_effect(draft, optimizer, [tidy(factor)] * len(optimizer.groups), found.factors)
    fields = _fields(draft, optimizer, found)
    with fields.moving():
        for group in optimizer.scheduled_groups:
            fields.scale(group, factor)
    tuning = draft.tuning(optimizer)
    tuning.bases["lr"] = base.times(factor)
    tuning.base_rates = {label: value * factor for label, value in tuning.base_rates.items()}
    if factor:
        bases.record(draft, optimizer, "lr", found.factors)


def set_rates(draft: Draft, optimizer: Optimizer, groups: list[Group], lr: float) -> None:
    """Give these groups this rate now. Their schedules scale with it."""
    if optimizer.framework == "paddle":
        paddle_rates.set_rate(draft, optimizer, lr)
        return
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
    old = {n: number(optimizer.groups[n].fields.get("initial_lr")) or 0 for n in starts}
    if stuck := [n for n, start in old.items() if not start and starts[n]]:
        raise Refused(
            f"Group {stuck[0]} starts from 0, so its schedule cannot be rescaled. Set its multiplier."
        )
    factors = {n: starts[n] / start for n, start in old.items() if start}
    if len(factors) == len(optimizer.groups) and (first := factors[0]):
        _move_base(draft, optimizer, first)
        factors = {n: factor / first for n, factor in factors.items()}
    found, _ = _base(draft, optimizer)
    set_multipliers(draft, optimizer, {n: (found.factors[n] or 0) * factor for n, factor in factors.items()})


def _may_rise(draft: Draft, optimizer: Optimizer, base: Level, peak: float) -> bool:
    from explorer.training.schedulers.forecast import rises_ahead

    if base.now >= peak * (1 - 1e-9):
        return False
    group = max(optimizer.groups, key=lambda group: group.lr or 0)
    stages = draft.outermost_stages(optimizer, "lr")
    return not stages or any(
        stage.rule == CUSTOM or rises_ahead(stage, group) is not False for stage in stages
    )


@dataclass(frozen=True)
class SetBaseRate(Edit):
    """Scales the whole schedule of every group, so that the base group has this rate now or at its peak."""

    value: float | str
    # None is now, unless the user may have meant the peak.
    moment: Moment | None = None
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return f"Set {'peak' if self.moment == 'peak' else 'base'} lr to {self.value}"

    def apply(self, draft: Draft) -> None:
        value, optimizer = rate(self.value, "The base lr"), draft.optimizer(self.optimizer)
        if optimizer.framework == "paddle":
            (paddle_rates.set_peak if self.moment == "peak" else paddle_rates.set_rate)(
                draft, optimizer, value
            )
            return
        check_reads_lr(optimizer, value)
        found, base = _base(draft, optimizer)
        peak = peak_rate(optimizer, found, draft.stages_of(optimizer, "lr"))
        if self.moment == "peak" and peak is None:
            raise Refused(
                "The file does not hold the rate that its schedule started from. Set the present rate "
                "instead (--lr-now X)."
            )
        old = peak if self.moment == "peak" else base.now
        if not old:
            set_rates(draft, optimizer, optimizer.groups, value)
            return
        if self.moment is None and peak and value > old * (1 + 1e-9):
            # An edit that would not hold is refused before anything is asked about it.
            check_rates_take_effect(draft, optimizer, [tidy(value / old)] * len(optimizer.groups), [])
            if _may_rise(draft, optimizer, base, peak):
                raise _now_or_peak(value, old, peak)
        _move_base(draft, optimizer, value / old)


def _now_or_peak(value: float, now: float, peak: float) -> ChoiceNeeded:
    spelled = text.number(value, 12)
    return ChoiceNeeded(
        f"The base lr is {text.number(now, 3)} now, and its peak of {text.number(peak, 3)} may still lie "
        f"ahead. Making it {spelled} now would raise that peak to {text.number(peak * value / now, 3)}.",
        "moment",
        [Remedy("peak_lr", spelled), Remedy("lr_now", spelled)],
    )


@dataclass(frozen=True)
class SetMultiplier(Edit):
    """As in mmcv: lr = lr_mult × base lr, and weight_decay = decay_mult × base decay."""

    setting: Setting
    selector: str
    value: float | str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return f"Set {self.setting} × of {self.selector} to {self.value}"

    def apply(self, draft: Draft) -> None:
        factor, optimizer = rate(self.value, "A multiplier"), draft.optimizer(self.optimizer)
        if optimizer.framework == "paddle":
            paddle_rates.collect_multiplier(draft, optimizer, self.setting, self.selector, factor)
            return
        if self.setting == "lr":
            check_reads_lr(optimizer, None)
        bases.with_base(draft, optimizer, self.setting, factor)
        optimizer, groups = isolate(draft, self.optimizer, self.selector)
        setter = set_multipliers if self.setting == "lr" else decay.set_multipliers
        setter(draft, optimizer, {group.number: factor for group in groups})


@dataclass(frozen=True)
class AddInitialLr(Edit):
    """A scheduler built with last_epoch > -1 insists on this key."""

    optimizer: str | None = None

    @property
    def label(self) -> str:
        return "Add initial_lr"

    def apply(self, draft: Draft) -> None:
        optimizer = draft.optimizer(self.optimizer)
        if optimizer.framework == "paddle":
            raise Refused("Paddle has no initial_lr.")
        stages = draft.stages_of(optimizer, "lr")
        starts = [values for stage in stages for _, values in stage.lists(("base_lrs",))]
        for group in optimizer.groups:
            if "initial_lr" not in group.fields and group.lr is not None:
                saved = number(starts[0][group.number]) if starts and group.number < len(starts[0]) else None
                group.fields["initial_lr"] = group.lr if saved is None else saved
                if saved is None:
                    draft.judge(
                        "depends",
                        "initial_lr was set to the present lr. If the run started from another rate, a "
                        "scheduler that counts from step 0 will differ.",
                    )
