"""The fields that hold one optimizer's learning rates, and how they move together."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.edits.draft import Draft
from explorer.formats.values import number
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.schedulers.base import Scheduler
from explorer.training.schedulers.catalog import FLOORS, RATE_LISTS
from explorer.training.trainers import trainer_of
from explorer.training.values.plain import store, tidy

_GROUP_RATES = ("lr", "initial_lr", "max_lr", "min_lr", "swa_lr")

# A dict or a list, and a key in it.
ValuePlace = tuple[Any, Any]


def scale(place: ValuePlace, factor: float) -> None:
    container, key = place
    if old := number(container[key]):
        store(container, key, tidy(old * factor))


def shared_rates(schedulers: list[Scheduler]) -> list[ValuePlace]:
    """The rates that all groups share, where they are not 0."""
    return [
        (one.fields, key) for one in schedulers for key in one.shared_rate_keys if number(one.fields.get(key))
    ]


def obeys_lr_scale(draft: Draft, optimizer: Optimizer) -> bool | None:
    """Whether the run multiplies each group's rate by its `lr_scale`. None if the file does not show."""
    if schedulers := draft.schedulers_of(optimizer, "lr"):
        return schedulers[0].obeys_lr_scale
    return trainer_of(draft.checkpoint).obeys_lr_scale


def goes_by_lr_scale(draft: Draft, optimizer: Optimizer) -> bool:
    """Whether rates are changed through `lr_scale`, as the run computes one schedule for all groups."""
    if (known := obeys_lr_scale(draft, optimizer)) is not None:
        return known
    in_groups = any("lr_scale" in group.fields for group in optimizer.groups)
    return in_groups or trainer_of(draft.checkpoint).scales_groups


def store_value(schedulers: list[Scheduler], group: Group, value: float) -> None:
    """As a scheduler's step does: in the group, and in its own note of the last value."""
    store(group.fields, schedulers[0].target, tidy(value))
    for scheduler in schedulers:
        scheduler.note_last_value(group, value)


def is_as_scheduled(reached: float | None, group: Group, key: str = "lr") -> bool:
    """Whether the saved value is the one that replaying the schedule reaches."""
    saved, start = (number(group.fields.get(name)) or 0 for name in (key, f"initial_{key}"))
    return reached is not None and math.isclose(reached, saved, rel_tol=1e-4, abs_tol=1e-9 * start)


class RateFields:
    """Moves every field that holds a group's rate, in the group and in its schedulers."""

    def __init__(self, draft: Draft, optimizer: Optimizer) -> None:
        self._optimizer = optimizer
        self._edits = draft.edits_of(optimizer)
        self._by_lr_scale = goes_by_lr_scale(draft, optimizer)
        self._schedulers = [] if self._by_lr_scale else draft.schedulers_of(optimizer, "lr")
        self._outermost = draft.outermost_schedulers_of(optimizer, "lr")

    def _places(self, group: Group) -> dict[str, ValuePlace]:
        keys = ("lr", "lr_scale") if self._by_lr_scale else _GROUP_RATES
        places: dict[str, ValuePlace] = {key: (group.fields, key) for key in keys if key in group.fields}
        # A composite scheduler shares some lists with those inside it.
        lists = {
            id(values): (f"{scheduler.path}/{name}", values)
            for scheduler in self._schedulers
            for name, values in scheduler.lists(RATE_LISTS)
        }
        for label, values in lists.values():
            if group.number < len(values):
                places[label] = (values, group.number)
        return places

    def remember_base(self, group: Group, multiplier: float) -> None:
        """Its fields at a multiplier of 1 are what a group at 0 is rebuilt from."""
        held = {label: number(box[key]) or 0 for label, (box, key) in self._places(group).items()}
        held.setdefault("lr_scale", 1.0)
        self._edits.base_rates = {label: value / multiplier for label, value in held.items()}

    def scale(self, group: Group, factor: float) -> None:
        if self._by_lr_scale:
            group.fields.setdefault("lr_scale", 1.0)
        for place in self._places(group).values():
            scale(place, factor)
        self._edits.set_factor(group, self._edits.factor_of(group) * factor)

    def rebuild(self, group: Group, multiplier: float) -> None:
        """For a group at 0, which no factor would move."""
        for label, (container, key) in self._places(group).items():
            store(container, key, tidy(self._edits.base_rates.get(label, 0) * multiplier))
        self._edits.set_factor(group, math.inf)

    def start_from_zero(self, group: Group, lr: float) -> None:
        if len(self._places(group)) > 1:
            raise Refused(
                tr(
                    "Group {number} is at lr 0, as a schedule is at the start of a warm-up and at its end, "
                    "so there is no rate to scale. Set the schedule's peak instead ({peak_lr}).",
                    number=group.number,
                    peak_lr=Remedy("peak_lr", blank="X"),
                )
            )
        store(group.fields, "lr", lr)
        self._edits.set_factor(group, math.inf)

    @contextmanager
    def moving(self, onto_schedule: bool = False) -> Iterator[None]:
        """Brings along what depends on the rates that are changed inside.

        Above a shared floor, a rate is not in proportion to its start. With `onto_schedule` it becomes the
        one that a run with the new start would have reached.
        """
        groups = self._on_schedule() if onto_schedule and self._has_floor else []
        yield
        self._follow_with_shared()
        for scheduler in self._schedulers:
            scheduler.follow_rates()
        for group in groups:
            if (reached := self._replayed(group)) is not None and not is_as_scheduled(reached, group):
                store_value(self._schedulers, group, reached)

    @property
    def _has_floor(self) -> bool:
        return any(key in FLOORS for _, key in shared_rates(self._schedulers))

    def _on_schedule(self) -> list[Group]:
        groups = self._optimizer.scheduled_groups
        return [group for group in groups if is_as_scheduled(self._replayed(group), group)]

    def _replayed(self, group: Group) -> float | None:
        from explorer.training.schedulers.forecast import replayed

        return replayed(self._outermost, group)

    def _follow_with_shared(self) -> None:
        """Fields that all groups share can follow only when all groups moved alike."""
        edits, groups = self._edits, self._optimizer.groups
        factors = [edits.factor_of(group) for group in groups if group.lr is not None]
        if not 0 < factors[0] < math.inf or not all(math.isclose(factor, factors[0]) for factor in factors):
            return
        factor = factors[0] / edits.shared_factor
        edits.shared_factor = factors[0]
        if not math.isclose(factor, 1):
            for place in shared_rates(self._schedulers):
                scale(place, factor)
