"""The learning rates that a resumed run will use, for the schedulers whose saved state determines them."""

import math
from bisect import bisect_right
from collections.abc import Callable
from typing import Any

from explorer.core.objects import fields_of
from explorer.formats.values import number
from explorer.training.optimizers import Group
from explorer.training.schedulers import Scheduler, kind_of

MIN_STEPS = 20
MAX_STEPS = 200_000


class _ScheduleEnded(Exception):
    """OneCycleLR refuses to go past its last step."""


class _Running:
    """A scheduler's state for one group, stepped as torch steps it."""

    def __init__(self, fields: dict[Any, Any], group: Group) -> None:
        self.kind = kind_of(fields)
        self.group = group
        self.values = {
            key: _plain(value[group.number] if key in ("base_lrs", "max_lrs") else value)
            for key, value in fields.items()
        }
        self.children = [_Running(fields_of(child) or {}, group) for child in fields.get("_schedulers", ())]
        self.epoch: int = self.values.get("last_epoch", 0)

    def __getitem__(self, key: str) -> Any:
        return self.values[key]

    def step(self, lr: float) -> float:
        self.epoch += 1
        return _RULES[self.kind](self, lr)

    def restart(self) -> float:
        """The rate at which a stage of a sequence begins."""
        self.epoch = 0
        if self.kind in ("LinearLR", "ConstantLR"):
            return float(self["base_lrs"] * self["start_factor" if self.kind == "LinearLR" else "factor"])
        if self.kind == "CosineAnnealingWarmRestarts":
            return _cosine_between(self["base_lrs"], self["eta_min"], self["T_cur"] / self["T_i"])
        return _RULES[self.kind](self, self["base_lrs"]) if self.kind in _CLOSED else float(self["base_lrs"])

    def steps_left(self) -> int:
        """Far enough to show the shape of the schedule."""
        if self.children:
            start = max(self.values.get("_milestones", [0]), default=0) - self.epoch
            return max(0, start) + max(child.steps_left() for child in self.children)
        ends = [self.values.get(key, 0) for key in ("T_max", "total_iters", "total_steps")]
        ends.append(1.2 * max(self.values.get("milestones") or [0]))
        periods = [self.values.get(key, 0) for key in ("step_size", "T_i", "total_size")]
        return int(max(max(ends) - self.epoch, 3 * max(periods), 100 * (self.kind == "ExponentialLR")))


def _plain(value: Any) -> Any:
    if (held := number(value)) is not None:
        return held
    return fields_of(value) if fields_of(value) is not None else value


def _cosine_between(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


def _linear(state: _Running, lr: float) -> float:
    def factor(epoch: int) -> float:
        share = min(epoch, state["total_iters"]) / state["total_iters"]
        return float(state["start_factor"] + (state["end_factor"] - state["start_factor"]) * share)

    return lr if state.epoch > state["total_iters"] else lr * factor(state.epoch) / factor(state.epoch - 1)


def _polynomial(state: _Running, lr: float) -> float:
    left = state["total_iters"] - state.epoch
    return lr if left < 0 else float(lr * (left / (left + 1)) ** state["power"])


def _cosine(state: _Running, lr: float) -> float:
    period, floor, epoch = state["T_max"], state["eta_min"], state.epoch
    if (epoch - 1 - period) % (2 * period) == 0:
        return float(lr + (state["base_lrs"] - floor) * (1 - math.cos(math.pi / period)) / 2)
    return float(
        floor
        + (lr - floor) * _cosine_between(1, 0, epoch / period) / _cosine_between(1, 0, (epoch - 1) / period)
    )


def _warm_restarts(state: _Running, lr: float) -> float:
    state.values["T_cur"] += 1
    if state["T_cur"] >= state["T_i"]:
        state.values["T_cur"] %= state["T_i"]
        state.values["T_i"] *= state["T_mult"]
    return _cosine_between(state["base_lrs"], state["eta_min"], state["T_cur"] / state["T_i"])


def _one_cycle(state: _Running, lr: float) -> float:
    if state.epoch > state["total_steps"]:
        raise _ScheduleEnded
    start = 0.0
    for phase in state["_schedule_phases"]:
        if state.epoch <= phase["end_step"] or phase is state["_schedule_phases"][-1]:
            break
        start = phase["end_step"]
    first, last = (number(state.group.fields[phase[end]]) or 0.0 for end in ("start_lr", "end_lr"))
    share = (state.epoch - start) / (phase["end_step"] - start)
    if state["_anneal_func_type"] == "cos":
        return _cosine_between(first, last, share)
    return float(first + (last - first) * share)


def _cyclic(state: _Running, lr: float) -> float:
    # A script's own scale function is not saved, and leaves the mode unchanged; only a callable object shows.
    if state.values.get("_scale_fn_custom") is not None:
        raise NotImplementedError
    cycle, share = divmod(state.epoch / state["total_size"], 1)
    rising = state["step_ratio"]
    height = share / rising if share <= rising else (share - 1) / (rising - 1)
    scale = {"triangular": 1, "triangular2": 0.5**cycle, "exp_range": state["gamma"] ** state.epoch}[
        state["mode"]
    ]
    return float(state["base_lrs"] + (state["max_lrs"] - state["base_lrs"]) * height * scale)


def _sequential(state: _Running, lr: float) -> float:
    stage = bisect_right(state["_milestones"], state.epoch)
    child = state.children[stage]
    return child.restart() if stage and state["_milestones"][stage - 1] == state.epoch else child.step(lr)


def _chained(state: _Running, lr: float) -> float:
    for child in state.children:
        lr = child.step(lr)
    return lr


_RULES: dict[str, Callable[[_Running, float], float]] = {
    "StepLR": lambda state, lr: lr if state.epoch % state["step_size"] else lr * state["gamma"],
    "MultiStepLR": lambda state, lr: lr * state["gamma"] ** state["milestones"].get(state.epoch, 0),
    "ExponentialLR": lambda state, lr: lr * state["gamma"],
    "ConstantLR": lambda state, lr: lr / state["factor"] if state.epoch == state["total_iters"] else lr,
    "LinearLR": _linear,
    "PolynomialLR": _polynomial,
    "CosineAnnealingLR": _cosine,
    "CosineAnnealingWarmRestarts": _warm_restarts,
    "OneCycleLR": _one_cycle,
    "CyclicLR": _cyclic,
    "SequentialLR": _sequential,
    "ChainedScheduler": _chained,
}
# Those whose rule, at step 0, gives the starting rate.
_CLOSED = ("MultiStepLR", "OneCycleLR", "CyclicLR")


def forecast(schedulers: list[Scheduler], group: Group, steps: int | None = None) -> list[float] | None:
    """The rate now and after each coming scheduler step; None where the file does not determine it."""
    lr = group.lr
    if (
        lr is None
        or not schedulers
        or any("restarts" in stage.fields for one in schedulers for stage in one.stages)
    ):
        return None
    rates = [float(lr)]
    try:
        running = [_Running(scheduler.stages[0].fields, group) for scheduler in schedulers]
        if steps is None:
            steps = min(MAX_STEPS, max(MIN_STEPS, *(state.steps_left() for state in running)))
        for _ in range(steps):
            for state in running:
                lr = state.step(lr)
            rates.append(float(lr))
    except _ScheduleEnded:
        pass
    except (NotImplementedError, LookupError, TypeError, AttributeError, ArithmeticError, ValueError):
        return None  # a kind with no rule, or a custom scheduler that only borrows the keys of one
    return rates
