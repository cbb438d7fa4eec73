"""The rates that a run's schedulers gave and will give, where their saved state determines them."""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np

from explorer.core.objects import fields_of
from explorer.core.shapes import Array
from explorer.formats.values import number
from explorer.training.optimizers.finding import Group
from explorer.training.schedulers.finding import Scheduler, Stage
from explorer.training.schedulers.rules import Settings, Steps, Undetermined, children, steps_of

P = ParamSpec("P")
T = TypeVar("T")

MIN_STEPS = 20
MAX_STEPS = 200_000
# A longer run is not replayed: it would take seconds and hundreds of megabytes.
_MAX_REPLAYED_STEPS = 3_000_000


def _if_determined(compute: Callable[P, T]) -> Callable[P, T | None]:
    """None for a kind with no rule, and for saved fields that are not what the rule takes."""

    @wraps(compute)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T | None:
        try:
            return compute(*args, **kwargs)
        except (Undetermined, LookupError, TypeError, AttributeError, ArithmeticError, ValueError):
            return None

    return guarded


def steps_taken(stage: Stage) -> int:
    if stage.rule == "ChainedScheduler":
        return steps_taken(children(stage)[0])
    return int(stage.fields["_global_step" if stage.is_mmengine else "last_epoch"])


def _steps_left(stage: Stage) -> int:
    """Far enough to show the shape of the schedule."""
    fields, taken = stage.fields, steps_taken(stage)
    if inner := children(stage):
        start = max(fields.get("_milestones", [0]), default=0) - taken
        return int(max(0, start) + max(map(_steps_left, inner)))
    ends = [number(fields.get(key)) or 0 for key in ("T_max", "total_iters", "total_steps")]
    ends.append(1.2 * max(fields_of(fields.get("milestones")) or [0]))
    ends.append(max(fields.get("cumulative_periods", [0])))
    periods = [number(fields.get(key)) or 0 for key in ("step_size", "T_i", "total_size")]
    shown = 100 if stage.rule == "ExponentialLR" else 3 * max(periods)
    return int(max(fields.get("begin", 0) + max(ends) - taken, shown))


def _in_turn(steps: Sequence[Steps], times: Sequence[Array]) -> Steps:
    order = np.argsort(np.concatenate(times), kind="stable")
    return Steps(*(np.concatenate(part)[order] for part in zip(*steps, strict=True)))


def _rates(first: float, steps: Steps) -> list[float]:
    rates = [float(first)]
    for factor, offset in zip(steps.factors.tolist(), steps.offsets.tolist(), strict=True):
        rates.append(factor * rates[-1] + offset)
    return rates


def _ahead(stage: Stage, group: Group, count: int) -> Steps:
    return steps_of(Settings(stage, group), steps_taken(stage) + 1 + np.arange(count))


@_if_determined
def forecast(schedulers: list[Scheduler], group: Group, steps: int | None = None) -> list[float]:
    """The rate now and after each coming scheduler step."""
    stages = [one.stages[0] for one in schedulers if one.stages[0].target == "lr"]
    # mmengine steps some by epoch and some by iteration, and does not save an epoch's length.
    if group.lr is None or len({stage.fields.get("by_epoch") for stage in stages}) != 1:
        raise Undetermined
    if steps is None:
        steps = min(MAX_STEPS, max(MIN_STEPS, *map(_steps_left, stages)))
    for stage in stages:
        if stage.rule == "OneCycleLR":  # it refuses to go past its last step
            steps = min(steps, _steps_left(stage))
    coming = _in_turn([_ahead(stage, group, steps) for stage in stages], [np.arange(steps)] * len(stages))
    return _rates(group.lr, coming)[:: len(stages)]


@_if_determined
def rises_ahead(stage: Stage, group: Group) -> bool:
    left = _steps_left(stage)
    if group.lr is None or left > _MAX_REPLAYED_STEPS:
        raise Undetermined
    return max(_rates(group.lr, _ahead(stage, group, left))) > group.lr * (1 + 1e-9)


@_if_determined
def replayed(stages: list[Stage], group: Group) -> float:
    """The value that a run with these schedulers from its start would have reached by now."""
    stages = sorted(stages, key=lambda stage: bool(stage.fields.get("by_epoch")))
    counts = [steps_taken(stage) for stage in stages]
    if not 0 <= min(counts) <= sum(counts) <= _MAX_REPLAYED_STEPS:
        raise Undetermined
    taken = [np.arange(count + 1) for count in counts]
    factors, offsets = _in_turn(
        [steps_of(Settings(stage, group), at) for stage, at in zip(stages, taken, strict=True)],
        # Whatever unit each counts in, all have covered the same time.
        [at / max(count, 1) for at, count in zip(taken, counts, strict=True)],
    )
    first = number(group.fields[f"initial_{stages[0].target}"]) or 0.0
    with np.errstate(all="ignore"):
        # What each offset, and the first value, has been multiplied by since.
        since = np.append(np.cumprod(factors[::-1])[::-1], 1.0)
        reached = float(first * since[0] + offsets @ since[1:])
    if not math.isfinite(reached):
        raise Undetermined
    return reached
