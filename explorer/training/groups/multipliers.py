"""Each group's lr and weight decay as multiples of a base. What the file stores comes before any guess."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.formats.values import number
from explorer.training.optimizers.finding import Group, Optimizer, ratio
from explorer.training.saved_config import configured
from explorer.training.schedulers.finding import FLOORS, TIMM, Stage, possible_stages

Setting = Literal["lr", "decay"]
# Where we note a multiplier that could not be worked out again. Torch carries a group's unknown keys along.
OUR_KEYS: dict[Setting, str] = {"lr": "ckpt_lr_mult", "decay": "ckpt_decay_mult"}
# Where scripts note theirs. Some apply it again every epoch.
SCRIPT_KEYS: dict[Setting, tuple[str, ...]] = {
    "lr": ("lr_mult", "lr_scale"),
    "decay": ("decay_mult", "wd_mult"),
}


class Level(NamedTuple):
    """A setting's present value, and the one that its schedule started from if the file has that."""

    now: float
    start: float | None

    def times(self, factor: float) -> "Level":
        return Level(self.now * factor, None if self.start is None else self.start * factor)


class Multipliers(NamedTuple):
    base: Level | None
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


class Bases(NamedTuple):
    """Both settings of one optimizer."""

    rates: Multipliers
    decays: Multipliers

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
    checkpoint: Checkpoint, optimizer: Optimizer, setting: Setting, use_config: bool = True
) -> Multipliers:
    return next(_Reading(checkpoint, optimizer, setting).by_trust(use_config))


def peak_rate(optimizer: Optimizer, rates: Multipliers, stages: list[Stage]) -> float | None:
    """The rate that the script gave the base group, if the file has it."""
    for group, factor in zip(optimizer.groups, rates.factors, strict=True):
        lists = (values for stage in stages for _, values in stage.lists(("max_lrs",)))
        tops = [values[group.number] for values in lists if group.number < len(values)]
        if any(stage.rule == "OneCycleLR" for stage in stages):
            tops.append(group.fields.get("max_lr"))
        if factor and tops and (top := number(tops[0])):
            return top / factor
    if rates.base and rates.base.start is not None:
        return rates.base.start
    # With no scheduler, nothing shows that the rate ever was another.
    is_scheduled = stages or any("lr_scale" in group.fields for group in optimizer.groups)
    return None if is_scheduled else rates.base_now


def _close(a: float, b: float) -> bool:
    # Some optimizers keep the rate in a float32 tensor.
    return math.isclose(a, b, rel_tol=1e-6)


class _Reading:
    def __init__(self, checkpoint: Checkpoint, optimizer: Optimizer, setting: Setting) -> None:
        self._checkpoint, self._optimizer, self._setting = checkpoint, optimizer, setting
        stages = possible_stages(checkpoint, optimizer)
        self._may_have_floor = not stages or any(number(s.fields.get(key)) for s in stages for key in FLOORS)
        self._scaled_by_script = all(stage.kind == TIMM for stage in stages)
        self._levels = [self._level(group) for group in optimizer.groups]

    def _level(self, group: Group) -> Level | None:
        now = group.lr if self._setting == "lr" else group.weight_decay
        if now is None or not math.isfinite(now):
            return None
        start = number(group.fields.get("initial_lr" if self._setting == "lr" else "initial_weight_decay"))
        scale = number(group.fields.get("lr_scale"))
        if start is not None and scale is not None and self._setting == "lr" and self._scaled_by_script:
            start *= scale
        return Level(now, start)

    def by_trust(self, use_config: bool) -> Iterator[Multipliers]:
        yield from self._stored_under(OUR_KEYS[self._setting], "the multipliers that were set")
        defaults = self._optimizer.defaults
        if defaults and (level := self._level(defaults)) and any(level):
            yield self._relative_to(level, "mmengine's saved base")
        for key in SCRIPT_KEYS[self._setting]:
            yield from self._stored_under(key, f"the groups' {key}")
        found = [
            (level, group.size)
            for level, group in zip(self._levels, self._optimizer.groups, strict=True)
            if level
        ]
        if use_config and len({level for level, _ in found}) > 1:
            wanted = configured(self._checkpoint, self._setting)
            named = {
                level for level, _ in found if any(_close(level.start or level.now, one) for one in wanted)
            }
            if len(named) == 1:
                yield self._relative_to(named.pop(), "the saved config")
        largest = max(found, key=lambda pair: (any(pair[0]), pair[1]), default=(None, 0))[0]
        yield self._relative_to(largest, "the largest group")

    def _stored_under(self, key: str, source: str) -> Iterator[Multipliers]:
        """Nothing if the groups no longer bear the stored multipliers out."""
        stored = [number(group.fields.get(key)) for group in self._optimizer.groups]
        pairs = [(level, k) for level, k in zip(self._levels, stored, strict=True) if level and k is not None]
        if not pairs or not all(0 <= k < math.inf for _, k in pairs):
            return
        nearest, factor = min(pairs, key=lambda pair: abs(math.log(pair[1])) if pair[1] else math.inf)
        if not factor:
            if len(pairs) == len(stored) and not any(level.now for level, _ in pairs):
                yield Multipliers(nearest, stored, source)
            return
        base = nearest.times(1 / factor)
        if all(self._shows(level, k / factor, nearest) for level, k in pairs):
            derived = self._relative_to(base, source).factors
            known = [ours if k is None else k for k, ours in zip(stored, derived, strict=True)]
            yield Multipliers(base, known, source)

    def _shows(self, level: Level, factor: float, other: Level) -> bool:
        found = self._ratio(level, other)
        return found is None or _close(found, factor)

    def _relative_to(self, base: Level | None, source: str) -> Multipliers:
        factors = [self._ratio(level, base) if level and base else None for level in self._levels]
        return Multipliers(base, factors, source)

    def _ratio(self, level: Level, base: Level) -> float | None:
        if level.start is None or not base.start:
            return ratio(level.now, base.now)
        started = level.start / base.start
        if not base.now and not level.now:
            return ratio(level.start, base.start)
        # A floor that all groups share draws their rates together, to anywhere between that ratio and 1.
        low, high = sorted((started * base.now, base.now))
        if self._may_have_floor and low * (1 - 1e-9) <= level.now <= high * (1 + 1e-9):
            return ratio(level.start, base.start)
        return ratio(level.now, base.now)
