"""The fields that hold one optimizer's learning rates, and how they move together."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from explorer.core.errors import Refused
from explorer.edits.draft import Draft
from explorer.formats.values import number
from explorer.training.optimizers.finding import Group, Optimizer
from explorer.training.schedulers.finding import (
    FLOORS,
    LAST_VALUE_LISTS,
    RATE_LISTS,
    SHARED_RATES,
    TIMM,
    Stage,
)
from explorer.training.trainers import trainer_of
from explorer.training.typed import store, tidy

_GROUP_RATES = ("lr", "initial_lr", "max_lr", "min_lr", "swa_lr")

Cell = tuple[Any, Any]


def scale(cell: Cell, factor: float) -> None:
    container, key = cell
    if old := number(container[key]):
        store(container, key, tidy(old * factor))


def shared_cells(stages: list[Stage]) -> list[Cell]:
    return [(stage.fields, key) for stage in stages for key in SHARED_RATES if number(stage.fields.get(key))]


def obeys_lr_scale(draft: Draft, optimizer: Optimizer) -> bool | None:
    """Whether timm's scheduler multiplies by each group's `lr_scale`. None if the file does not show."""
    for stage in draft.stages_of(optimizer, "lr"):
        if stage.kind == TIMM:
            # Before timm 0.8 this key came later. Editing base_values holds in every version.
            keys = [key for key in stage.fields if key in ("t_in_epochs", "noise_range_t")]
            return keys == ["t_in_epochs", "noise_range_t"]
        return False
    return trainer_of(draft.checkpoint).obeys_lr_scale


def goes_by_lr_scale(draft: Draft, optimizer: Optimizer) -> bool:
    """timm and its relatives compute one schedule and multiply it by each group's `lr_scale`."""
    if (known := obeys_lr_scale(draft, optimizer)) is not None:
        return known
    in_groups = any("lr_scale" in group.fields for group in optimizer.groups)
    return in_groups or trainer_of(draft.checkpoint).scales_groups


def store_value(stages: list[Stage], group: Group, value: float) -> None:
    """As a scheduler's step does: in the group, and in its own note of the last value."""
    key = stages[0].target
    store(group.fields, key, tidy(value))
    for stage in stages:
        for _, values in stage.lists(LAST_VALUE_LISTS):
            if group.number < len(values):
                store(values, group.number, tidy(value))


def is_as_scheduled(reached: float | None, group: Group, key: str = "lr") -> bool:
    """Whether the saved value is the one that replaying the schedule reaches."""
    saved, start = (number(group.fields.get(name)) or 0 for name in (key, f"initial_{key}"))
    return reached is not None and math.isclose(reached, saved, rel_tol=1e-4, abs_tol=1e-9 * start)


class RateFields:
    def __init__(self, draft: Draft, optimizer: Optimizer) -> None:
        self._optimizer = optimizer
        self._tuning = draft.tuning(optimizer)
        self._by_lr_scale = goes_by_lr_scale(draft, optimizer)
        self._stages = [] if self._by_lr_scale else draft.stages_of(optimizer, "lr")
        self._outermost = draft.outermost_stages(optimizer, "lr")

    def _cells(self, group: Group) -> dict[str, Cell]:
        keys = ("lr", "lr_scale") if self._by_lr_scale else _GROUP_RATES
        cells: dict[str, Cell] = {key: (group.fields, key) for key in keys if key in group.fields}
        # A composite scheduler shares some lists with its stages.
        lists = {
            id(values): (f"{stage.path}/{name}", values)
            for stage in self._stages
            for name, values in stage.lists(RATE_LISTS)
        }
        cells.update(
            {label: (values, group.number) for label, values in lists.values() if group.number < len(values)}
        )
        return cells

    def remember_base(self, group: Group, multiplier: float) -> None:
        """Its fields at a multiplier of 1 are what a group at 0 is rebuilt from."""
        held = {label: number(box[key]) or 0 for label, (box, key) in self._cells(group).items()}
        held.setdefault("lr_scale", 1.0)
        self._tuning.base_rates = {label: value / multiplier for label, value in held.items()}

    def scale(self, group: Group, factor: float) -> None:
        if self._by_lr_scale:
            group.fields.setdefault("lr_scale", 1.0)
        for cell in self._cells(group).values():
            scale(cell, factor)
        self._tuning.factors[id(group.fields)] = self._tuning.factors.get(id(group.fields), 1.0) * factor

    def rebuild(self, group: Group, multiplier: float) -> None:
        """For a group at 0, which no factor would move."""
        for label, (container, key) in self._cells(group).items():
            store(container, key, tidy(self._tuning.base_rates.get(label, 0) * multiplier))
        self._tuning.factors[id(group.fields)] = math.inf

    def start_from_zero(self, group: Group, lr: float) -> None:
        if len(self._cells(group)) > 1:
            raise Refused(
                f"Group {group.number} is at lr 0, as a schedule is at the start of a warm-up and at its "
                "end, so there is no rate to scale. Set the schedule's peak instead (--peak-lr X)."
            )
        store(group.fields, "lr", lr)
        self._tuning.factors[id(group.fields)] = math.inf

    @contextmanager
    def moving(self, onto_schedule: bool = False) -> Iterator[None]:
        """Brings along what depends on the rates that are changed inside.

        Above a shared floor, a rate is not in proportion to its start. With `onto_schedule` it becomes the
        one that a run with the new start would have reached.
        """
        groups = self._on_schedule() if onto_schedule and self._has_floor else []
        yield
        self._follow_with_shared()
        for stage in self._stages:
            if stage.kind == TIMM and (length := number(stage.fields.get("warmup_t"))):
                first = number(stage.fields.get("warmup_lr_init")) or 0
                starts = (number(start) or 0 for start in stage.fields["base_values"])
                stage.fields["warmup_steps"] = [(start - first) / length for start in starts]
        for group in groups:
            if (reached := self._replayed(group)) is not None and not is_as_scheduled(reached, group):
                store_value(self._stages, group, reached)

    @property
    def _has_floor(self) -> bool:
        return any(key in FLOORS for _, key in shared_cells(self._stages))

    def _on_schedule(self) -> list[Group]:
        groups = self._optimizer.scheduled_groups
        return [group for group in groups if is_as_scheduled(self._replayed(group), group)]

    def _replayed(self, group: Group) -> float | None:
        from explorer.training.schedulers.forecast import replayed

        return replayed(self._outermost, group)

    def _follow_with_shared(self) -> None:
        """Fields that all groups share can follow only when all groups moved alike."""
        tuning, groups = self._tuning, self._optimizer.groups
        factors = [tuning.factors.get(id(group.fields), 1.0) for group in groups if group.lr is not None]
        if not 0 < factors[0] < math.inf or not all(math.isclose(factor, factors[0]) for factor in factors):
            return
        factor, tuning.shared_factor = factors[0] / tuning.shared_factor, factors[0]
        if not math.isclose(factor, 1):
            for cell in shared_cells(self._stages):
                scale(cell, factor)
