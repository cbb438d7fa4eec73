"""What each of torch's schedulers, and each that imitates one, does to a rate.

Every step of every scheduler is `rate = factor × rate + offset`. A rule gives both for many steps at once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from explorer.core.objects import fields_of
from explorer.core.shapes import Array
from explorer.formats.values import number
from explorer.training.optimizers.base import Group
from explorer.training.schedulers.base import Scheduler
from explorer.training.schedulers.catalog import START_LISTS
from explorer.training.schedulers.discovery import children

_PER_GROUP = (*START_LISTS, "max_lrs")


class Undetermined(Exception):
    """The saved state does not say what the scheduler will do."""


class RateSteps(NamedTuple):
    factors: Array
    offsets: Array


class GroupSchedule:
    """A scheduler's saved fields, as they apply to one group."""

    def __init__(self, scheduler: Scheduler, group: Group) -> None:
        self.scheduler, self.group = scheduler, group

    def __getitem__(self, key: str) -> Any:
        value = self.scheduler.fields[key]
        if key in _PER_GROUP:
            value = value[self.group.number]
        held = number(value)
        return value if held is None else held

    def get(self, key: str) -> Any:
        return self[key] if key in self.scheduler.fields else None

    @property
    def start(self) -> float:
        return float(self[self.scheduler.starts_key])

    @property
    def floor(self) -> float:
        share = self.get("eta_min_ratio")
        return float(self.get("eta_min") or 0) if share is None else self.start * float(share)

    @property
    def children(self) -> list["GroupSchedule"]:
        return [GroupSchedule(child, self.group) for child in children(self.scheduler)]


def _scaling(factors: Array, floor: float = 0.0) -> RateSteps:
    """The distance above `floor` is multiplied."""
    return RateSteps(factors, floor * (1 - factors))


def _setting(rates: Array) -> RateSteps:
    return RateSteps(np.zeros(len(rates)), rates)


def _wave(share: Array) -> Array:
    """From 1 down to 0 as `share` goes from 0 to 1."""
    return np.asarray((1 + np.cos(np.pi * share)) / 2)


def _step(saved: GroupSchedule, at: Array) -> RateSteps:
    return _scaling(np.where((at > 0) & (at % saved["step_size"] == 0), saved["gamma"], 1.0))


def _multi_step(saved: GroupSchedule, at: Array) -> RateSteps:
    factors = np.ones(len(at))
    for milestone, count in (fields_of(saved["milestones"]) or saved["milestones"] or {}).items():
        factors[at == milestone] = saved["gamma"] ** count
    return _scaling(factors)


def _exponential(saved: GroupSchedule, at: Array) -> RateSteps:
    return _scaling(np.where(at > 0, saved["gamma"], 1.0))


def _constant(saved: GroupSchedule, at: Array) -> RateSteps:
    factor = saved["factor"]
    return _scaling(np.select([at == 0, at == saved["total_iters"]], [factor, 1 / factor], 1.0))


def _linear(saved: GroupSchedule, at: Array) -> RateSteps:
    def reached(steps: Array) -> Array:
        ends = saved["start_factor"], saved["end_factor"]
        return np.asarray(np.interp(steps, (0, saved["total_iters"]), ends))

    moving = np.where(at > saved["total_iters"], 1.0, reached(at) / reached(at - 1))
    return _scaling(np.where(at == 0, saved["start_factor"], moving))


def _polynomial(saved: GroupSchedule, at: Array) -> RateSteps:
    left = saved["total_iters"] - at
    factors = np.where((at == 0) | (left < 0), 1.0, (left / (left + 1)) ** saved["power"])
    return _scaling(factors, saved.floor)


def _cosine(saved: GroupSchedule, at: Array) -> RateSteps:
    period, floor = saved["T_max"], saved.floor
    leaves_floor = (at > 0) & ((at - 1 - period) % (2 * period) == 0)
    factors = np.where((at == 0) | leaves_floor, 1.0, _wave(at / period) / _wave((at - 1) / period))
    rise = (saved.start - floor) * (1 - np.cos(np.pi / period)) / 2
    return RateSteps(factors, np.where(leaves_floor, rise, floor * (1 - factors)))


def cycle_at(step: float, length: float, growth: float) -> tuple[float, float]:
    """How far `step` is into its cycle, and that cycle's length, when the first cycle has `length`."""
    if growth <= 1:
        return step % length, length
    while step >= length:
        step, length = step - length, length * growth
    return step, length


def _warm_restarts(saved: GroupSchedule, at: Array) -> RateSteps:
    # Earlier cycles are of no account, since each step sets the rate afresh.
    into = np.maximum(at - max(saved["last_epoch"], 0) + max(saved["T_cur"], 0), 0).astype(float)
    lengths = np.full(len(at), float(saved["T_i"]))
    while saved["T_mult"] > 1 and (later := into >= lengths).any():
        into[later] -= lengths[later]
        lengths[later] *= saved["T_mult"]
    return _setting(saved.floor + (saved.start - saved.floor) * _wave(into % lengths / lengths))


def _cosine_restarts(saved: GroupSchedule, at: Array) -> RateSteps:
    ends, periods = np.array(saved["cumulative_periods"]), np.array(saved["periods"])
    cycle = np.searchsorted(ends[:-1], at, side="right")
    into = at - np.array([0, *ends])[cycle]
    falling = _wave(into / periods[cycle]) / _wave((into - 1) / periods[cycle])
    factors, offsets = _scaling(np.where(at >= ends[-1], 1.0, falling), saved.floor)
    peaks = saved.start * np.array(saved["restart_weights"], float)[cycle]
    return RateSteps(np.where(into == 0, 0.0, factors), np.where(into == 0, peaks, offsets))


def _anneals_by_cosine(saved: GroupSchedule) -> bool:
    """Since 2.3, torch names the shape. Otherwise the method itself is pickled."""
    method = saved.get("anneal_func")
    name = saved.get("_anneal_func_type") or getattr(method, "name", None) or method.args[-1]
    return bool(name.endswith("cos"))


def _one_cycle(saved: GroupSchedule, at: Array) -> RateSteps:
    rates, start, target = np.zeros(len(at)), 0.0, saved.scheduler.target
    for phase in saved["_schedule_phases"]:
        first = number(saved.group.fields[phase[f"start_{target}"]]) or 0.0
        last = number(saved.group.fields[phase[f"end_{target}"]]) or 0.0
        share = (at - start) / (phase["end_step"] - start)
        left = _wave(share) if _anneals_by_cosine(saved) else 1 - share
        is_first = phase is saved["_schedule_phases"][0]
        rates = np.where((at > start) | is_first, last + (first - last) * left, rates)
        start = phase["end_step"]
    return _setting(rates)


def _cyclic(saved: GroupSchedule, at: Array) -> RateSteps:
    # A script's own scale function is not saved, and leaves the mode unchanged; only a callable object shows.
    if saved.get("_scale_fn_custom") is not None:
        raise Undetermined
    cycle, share = np.divmod(at / saved["total_size"], 1)
    rising = saved["step_ratio"]
    height = np.where(share <= rising, share / rising, (share - 1) / (rising - 1))
    scales = {"triangular": 1, "triangular2": 0.5**cycle, "exp_range": float(saved["gamma"]) ** at}
    return _setting(saved.start + (saved["max_lrs"] - saved.start) * height * scales[saved["mode"]])


def _sequential(saved: GroupSchedule, at: Array) -> RateSteps:
    found = _scaling(np.ones(len(at)))
    starts = [0, *saved["_milestones"]]
    for child, start, stop in zip(saved.children, starts, [*starts[1:], np.inf], strict=True):
        active = (at >= start) & (at < stop)
        if not active.any():
            continue
        factors, offsets = steps_of(child, at[active] - start)
        # Each scheduler of a sequence begins from its own base rate.
        begins = at[active] == start
        found.factors[active] = np.where(begins, 0.0, factors)
        found.offsets[active] = np.where(begins, factors * child.start + offsets, offsets)
    return found


def _chained(saved: GroupSchedule, at: Array) -> RateSteps:
    found = _scaling(np.ones(len(at)))
    for child in saved.children:
        factors, offsets = steps_of(child, at)
        found = RateSteps(factors * found.factors, factors * found.offsets + offsets)
    return found


_RULES: dict[str, Callable[[GroupSchedule, Array], RateSteps]] = {
    "StepLR": _step,
    "MultiStepLR": _multi_step,
    "ExponentialLR": _exponential,
    "ConstantLR": _constant,
    "LinearLR": _linear,
    "PolynomialLR": _polynomial,
    "CosineAnnealingLR": _cosine,
    "CosineAnnealingWarmRestarts": _warm_restarts,
    "CosineRestartLR": _cosine_restarts,
    "OneCycleLR": _one_cycle,
    "CyclicLR": _cyclic,
    "SequentialLR": _sequential,
    "ChainedScheduler": _chained,
}


def steps_of(saved: GroupSchedule, at: Array) -> RateSteps:
    """What the scheduler does at these steps of the run. Step 0 is taken when it is built."""
    if saved.scheduler.rule not in _RULES:
        raise Undetermined
    rule = _RULES[saved.scheduler.rule]
    with np.errstate(all="ignore"):
        if saved.scheduler.active_steps is None:
            return rule(saved, at)
        begin, end = saved.scheduler.active_steps
        active = (at >= begin) & (at < end)
        factors, offsets = rule(saved, np.maximum(at - begin, 0))
        return RateSteps(np.where(active, factors, 1.0), np.where(active, offsets, 0.0))
