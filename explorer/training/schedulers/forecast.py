"""The rates that a run's schedulers gave and will give, where their saved state determines them."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np

from explorer.core.objects import fields_of
from explorer.core.shapes import Array
from explorer.formats.values import number
from explorer.training.optimizers.base import Group
from explorer.training.schedulers.base import Scheduler
from explorer.training.schedulers.discovery import children
from explorer.training.schedulers.rules import GroupSchedule, RateSteps, Undetermined, steps_of

P = ParamSpec("P")
T = TypeVar("T")

MIN_STEPS = 20
MAX_STEPS = 200_000
# A longer run is not replayed: it would take seconds and hundreds of megabytes.
_MAX_REPLAYED_STEPS = 3_000_000
# How much is shown of a schedule that has no end.
_PAST_LAST_MILESTONE = 1.2
_PERIODS_SHOWN = 3
_EXPONENTIAL_STEPS = 100


def _if_determined(compute: Callable[P, T]) -> Callable[P, T | None]:
    """None for a kind with no rule, and for saved fields that are not what the rule takes."""

    @wraps(compute)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return compute(*args, **kwargs)
        except (Undetermined, LookupError, TypeError, AttributeError, ArithmeticError, ValueError):
            return None

    return guarded


def steps_taken(scheduler: Scheduler) -> int:
    if scheduler.rule == "ChainedScheduler":
        return steps_taken(children(scheduler)[0])
    return int(scheduler.fields[scheduler.steps_key])


def _steps_left(scheduler: Scheduler) -> int:
    """Far enough to show the shape of the schedule."""
    fields, taken = scheduler.fields, steps_taken(scheduler)
    if inner := children(scheduler):
        start = max(fields.get("_milestones", [0]), default=0) - taken
        return int(max(0, start) + max(map(_steps_left, inner)))
    ends = [number(fields.get(key)) or 0 for key in ("T_max", "total_iters", "total_steps")]
    ends.append(_PAST_LAST_MILESTONE * max(fields_of(fields.get("milestones")) or [0]))
    ends.append(max(fields.get("cumulative_periods", [0])))
    periods = [number(fields.get(key)) or 0 for key in ("step_size", "T_i", "total_size")]
    shown = _EXPONENTIAL_STEPS if scheduler.rule == "ExponentialLR" else _PERIODS_SHOWN * max(periods)
    return int(max(fields.get("begin", 0) + max(ends) - taken, shown))


def _in_turn(steps: Sequence[RateSteps], times: Sequence[Array]) -> RateSteps:
    order = np.argsort(np.concatenate(times), kind="stable")
    return RateSteps(*(np.concatenate(part)[order] for part in zip(*steps, strict=True)))


def _rates(first: float, steps: RateSteps) -> list[float]:
    rates = [float(first)]
    for factor, offset in zip(steps.factors.tolist(), steps.offsets.tolist(), strict=True):
        rates.append(factor * rates[-1] + offset)
    return rates


def _ahead(scheduler: Scheduler, group: Group, count: int) -> RateSteps:
    return steps_of(GroupSchedule(scheduler, group), steps_taken(scheduler) + 1 + np.arange(count))


@_if_determined
def forecast(schedulers: list[Scheduler], group: Group, steps: int | None = None) -> list[float]:
    """The rate now and after each coming scheduler step."""
    schedulers = [one for one in schedulers if one.target == "lr"]
    # Some may step by epoch and others by iteration, and the file does not hold an epoch's length.
    if group.lr is None or len({scheduler.fields.get("by_epoch") for scheduler in schedulers}) != 1:
        raise Undetermined
    if steps is None:
        steps = min(MAX_STEPS, max(MIN_STEPS, *map(_steps_left, schedulers)))
    for scheduler in schedulers:
        if scheduler.rule == "OneCycleLR":  # it refuses to go past its last step
            steps = min(steps, _steps_left(scheduler))
    coming = _in_turn(
        [_ahead(scheduler, group, steps) for scheduler in schedulers], [np.arange(steps)] * len(schedulers)
    )
    return _rates(group.lr, coming)[:: len(schedulers)]


@_if_determined
def rises_ahead(scheduler: Scheduler, group: Group) -> bool:
    left = _steps_left(scheduler)
    if group.lr is None or left > _MAX_REPLAYED_STEPS:
        raise Undetermined
    return max(_rates(group.lr, _ahead(scheduler, group, left))) > group.lr * (1 + 1e-9)


@_if_determined
def replayed(schedulers: list[Scheduler], group: Group) -> float:
    """The value that a run with these schedulers from its start would have reached by now."""
    schedulers = sorted(schedulers, key=lambda scheduler: bool(scheduler.fields.get("by_epoch")))
    counts = [steps_taken(scheduler) for scheduler in schedulers]
    if not 0 <= min(counts) <= sum(counts) <= _MAX_REPLAYED_STEPS:
        raise Undetermined
    taken = [np.arange(count + 1) for count in counts]
    factors, offsets = _in_turn(
        [
            steps_of(GroupSchedule(scheduler, group), at)
            for scheduler, at in zip(schedulers, taken, strict=True)
        ],
        # Whatever unit each counts in, all have covered the same time.
        [at / max(count, 1) for at, count in zip(taken, counts, strict=True)],
    )
    first = number(group.fields[f"initial_{schedulers[0].target}"]) or 0.0
    with np.errstate(all="ignore"):
        # What each offset, and the first value, has been multiplied by since.
        since = np.append(np.cumprod(factors[::-1])[::-1], 1.0)
        reached = float(first * since[0] + offsets @ since[1:])
    if not math.isfinite(reached):
        raise Undetermined
    return reached
