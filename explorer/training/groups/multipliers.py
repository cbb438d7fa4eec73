"""Each group's lr and weight decay as multiples of a base. What the file stores comes before any guess."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.formats.values import number
from explorer.training.optimizers import optim_wrapper
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.run.saved_config import configured
from explorer.training.run.settings import settings_in
from explorer.training.schedulers.base import Scheduler, with_nested
from explorer.training.schedulers.catalog import FLOORS
from explorer.training.schedulers.discovery import may_drive
from explorer.training.trainers import all_trainers
from explorer.training.values.plain import ratio

MultipliedKey = Literal["lr", "decay"]
# The key of a group that holds each.
GROUP_KEYS: dict[MultipliedKey, str] = {"lr": "lr", "decay": "weight_decay"}
# Where we note a multiplier that could not be worked out again. Torch carries a group's unknown keys along.
OUR_KEYS: dict[MultipliedKey, str] = {"lr": "ckpt_lr_mult", "decay": "ckpt_decay_mult"}
# Where we note a layer-wise decay, in a model with too few blocks to show it.
LAYER_DECAY_KEY = "ckpt_layer_decay"
NOTE_KEYS = (*OUR_KEYS.values(), LAYER_DECAY_KEY)
# Where scripts note theirs. Some apply it again every epoch.
SCRIPT_KEYS: dict[MultipliedKey, tuple[str, ...]] = {
    "lr": ("lr_mult", "lr_scale"),
    "decay": ("decay_mult", "wd_mult"),
}


class ScheduledValue(NamedTuple):
    """A setting's present value, and the one that its schedule started from if the file has that."""

    now: float
    start: float | None

    def times(self, factor: float) -> "ScheduledValue":
        return ScheduledValue(self.now * factor, None if self.start is None else self.start * factor)


class Multipliers(NamedTuple):
    base: ScheduledValue | None
    # By group.
    factors: list[float | None]
    # What the base was taken from, in words.
    source: str

    @property
    def base_now(self) -> float | None:
        return float(f"{self.base.now:.15g}") if self.base else None

    def agrees_with(self, factors: list[float | None]) -> bool:
        pairs = zip(self.factors, factors, strict=True)
        return all(theirs is None or (ours is not None and _close(ours, theirs)) for ours, theirs in pairs)


class Bases:
    """Both settings of one optimizer."""

    def __init__(self, rates: Multipliers, decays: Multipliers) -> None:
        self.rates = rates
        self.decays = decays

    @property
    def lr(self) -> float | None:
        return self.rates.base_now

    @property
    def decay(self) -> float | None:
        return self.decays.base_now

    def lr_mult(self, group: Group) -> float | None:
        return self.rates.factors[group.number]

    def decay_mult(self, group: Group) -> float | None:
        return self.decays.factors[group.number]


def bases_of(checkpoint: Checkpoint, optimizer: Optimizer) -> Bases:
    return Bases(multipliers(checkpoint, optimizer, "lr"), multipliers(checkpoint, optimizer, "decay"))


def multipliers(
    checkpoint: Checkpoint, optimizer: Optimizer, setting: MultipliedKey, use_config: bool = True
) -> Multipliers:
    return next(_BaseSearch(checkpoint, optimizer, setting).by_trust(use_config))


def configured_peaks(checkpoint: Checkpoint, optimizer: Optimizer) -> list[float] | None:
    """None unless a trainer's scheduler takes its rates from a config."""
    settings, groups = partial(settings_in, checkpoint), len(optimizer.groups)
    answers = (trainer.configured_peaks(checkpoint, settings, groups) for trainer in all_trainers())
    return next((peaks for peaks in answers if peaks is not None), None)


def peak_rate(
    checkpoint: Checkpoint, optimizer: Optimizer, rates: Multipliers, schedulers: list[Scheduler]
) -> float | None:
    """The rate that the script gave the base group, if the file has it."""
    if not optimizer.saves_groups:
        return None
    if (peaks := configured_peaks(checkpoint, optimizer)) is not None:
        return next(
            (peak / factor for peak, factor in zip(peaks, rates.factors, strict=False) if factor), None
        )
    for group, factor in zip(optimizer.groups, rates.factors, strict=True):
        lists = (values for scheduler in schedulers for _, values in scheduler.lists(("max_lrs",)))
        tops = [values[group.number] for values in lists if group.number < len(values)]
        tops += filter(None, (scheduler.peak for scheduler in schedulers))
        if any(scheduler.rule == "OneCycleLR" for scheduler in schedulers):
            tops.append(group.fields.get("max_lr"))
        if factor and tops and (top := number(tops[0])):
            return top / factor
    if rates.base and rates.base.start is not None:
        return rates.base.start
    # With no scheduler, nothing shows that the rate ever was another.
    is_scheduled = schedulers or any("lr_scale" in group.fields for group in optimizer.groups)
    return None if is_scheduled else rates.base_now


def start_rate(group: Group) -> float | None:
    """The lr that a script gives the group."""
    start = number(group.fields.get("initial_lr"))
    return group.lr if start is None else start


def _close(a: float, b: float) -> bool:
    # Some optimizers keep the rate in a float32 tensor.
    return math.isclose(a, b, rel_tol=1e-6)


class _BaseSearch:
    """Finds the base of one setting, in each place that may show it."""

    def __init__(self, checkpoint: Checkpoint, optimizer: Optimizer, setting: MultipliedKey) -> None:
        self._checkpoint, self._optimizer, self._setting = checkpoint, optimizer, setting
        schedulers = with_nested(may_drive(checkpoint, optimizer))
        floors = [number(one.fields.get(key)) for one in schedulers for key in FLOORS]
        self._may_have_floor = not schedulers or any(floors)
        self._scaled_by_script = all(one.leaves_out_lr_scale for one in schedulers)
        self._values = [self._value_of(group) for group in optimizer.groups]

    def _value_of(self, group: Group) -> ScheduledValue | None:
        key = GROUP_KEYS[self._setting]
        now = number(group.fields.get(key))
        if now is None or not math.isfinite(now):
            return None
        start = number(group.fields.get(f"initial_{key}"))
        scale = number(group.fields.get("lr_scale"))
        if start is not None and scale is not None and self._setting == "lr" and self._scaled_by_script:
            start *= scale
        return ScheduledValue(now, start)

    def by_trust(self, use_config: bool) -> Iterator[Multipliers]:
        """The most trusted first. There is always one."""
        yield from self._stored_under(OUR_KEYS[self._setting], tr("the multipliers that were set"))
        defaults = self._optimizer.base_settings
        if defaults and (value := self._value_of(defaults)) and any(value):
            yield self._relative_to(value, optim_wrapper.BASE_SOURCE)
        for key in SCRIPT_KEYS[self._setting]:
            yield from self._stored_under(key, tr("the groups' {key}", key=key))
        if use_config and (value := self._named_by_config()):
            yield self._relative_to(value, tr("the saved config"))
        yield self._relative_to(self._of_largest_group(), tr("the largest group"))

    def _named_by_config(self) -> ScheduledValue | None:
        values = set(filter(None, self._values))
        if len(values) < 2:
            return None
        wanted = configured(self._checkpoint, GROUP_KEYS[self._setting])
        named = [value for value in values if any(_close(value.start or value.now, one) for one in wanted)]
        return named[0] if len(named) == 1 else None

    def _of_largest_group(self) -> ScheduledValue | None:
        """A group that is at 0 counts only if all are."""
        pairs = zip(self._values, self._optimizer.groups, strict=True)
        sized = [(value, group.size) for value, group in pairs if value]
        if not sized:
            return None
        return max(sized, key=lambda pair: (any(pair[0]), pair[1]))[0]

    def _stored_under(self, key: str, source: str) -> Iterator[Multipliers]:
        """Nothing unless the groups' values bear the stored multipliers out."""
        stored = [number(group.fields.get(key)) for group in self._optimizer.groups]
        pairs = [
            (value, factor)
            for value, factor in zip(self._values, stored, strict=True)
            if value and factor is not None
        ]
        if not pairs or not all(0 <= factor < math.inf for _, factor in pairs):
            return
        # The group whose multiplier is nearest to 1 shows the base best.
        nearest, nearest_factor = min(pairs, key=lambda pair: abs(math.log(pair[1])) if pair[1] else math.inf)
        if not nearest_factor:
            if len(pairs) == len(stored) and not any(value.now for value, _ in pairs):
                yield Multipliers(nearest, stored, source)
            return
        base = nearest.times(1 / nearest_factor)
        if all(self._shows(value, factor / nearest_factor, nearest) for value, factor in pairs):
            derived = self._relative_to(base, source).factors
            known = [ours if factor is None else factor for factor, ours in zip(stored, derived, strict=True)]
            yield Multipliers(base, known, source)

    def _shows(self, value: ScheduledValue, factor: float, other: ScheduledValue) -> bool:
        found = self._ratio(value, other)
        return found is None or _close(found, factor)

    def _relative_to(self, base: ScheduledValue | None, source: str) -> Multipliers:
        factors = [self._ratio(value, base) if value and base else None for value in self._values]
        return Multipliers(base, factors, source)

    def _ratio(self, value: ScheduledValue, base: ScheduledValue) -> float | None:
        if value.start is None or not base.start:
            return ratio(value.now, base.now)
        started = value.start / base.start
        if not base.now and not value.now:
            return ratio(value.start, base.start)
        # A floor that all groups share draws their rates together, to anywhere between that ratio and 1.
        low, high = sorted((started * base.now, base.now))
        if self._may_have_floor and low * (1 - 1e-9) <= value.now <= high * (1 + 1e-9):
            return ratio(value.start, base.start)
        return ratio(value.now, base.now)
