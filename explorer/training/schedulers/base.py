"""A saved learning-rate scheduler. Each library's schedulers are a subclass, in a module of their own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from explorer.core.messages import tr
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.schedulers.catalog import CUSTOM, LAST_VALUE_LISTS, SHARED_RATES, rule_shown_by
from explorer.training.values.plain import store, tidy


class Scheduler:
    """A view of one scheduler: `fields` is the dict in the tree."""

    # The key that only this library's schedulers have.
    mark: ClassVar[str]
    # Where it keeps each group's first value, and the steps that the run has taken.
    starts_key: ClassVar[str] = "base_lrs"
    steps_key: ClassVar[str] = "last_epoch"
    # Whether a group's lr_scale, if the group has one, comes on top of the rates that this scheduler keeps.
    leaves_out_lr_scale: ClassVar[bool] = False
    # Whether its saved state can show that the groups' rates came from it.
    accounts_for_rates: ClassVar[bool] = True

    def __init__(self, path: str, fields: dict[Any, Any]) -> None:
        self.path = path
        self.fields = fields
        # Filled in for an outermost scheduler only: those inside it, at any depth.
        self.nested: list[Scheduler] = []
        # Likewise: the optimizers that it may drive. There is one when the file settles that.
        self.candidates: list[Optimizer] = []

    @property
    def with_nested(self) -> list[Scheduler]:
        return [self, *self.nested]

    @property
    def rule(self) -> str:
        """The class that it behaves as, by torch's name."""
        return rule_shown_by(self.fields)

    @property
    def kind(self) -> str:
        """A fixed word, for JSON. People are shown `title`."""
        return self.rule

    @property
    def title(self) -> str:
        return tr("custom scheduler") if self.rule == CUSTOM else self.rule

    @property
    def is_known(self) -> bool:
        return self.rule != CUSTOM

    @property
    def target(self) -> str:
        """The key of the groups that it schedules."""
        return "lr"

    @property
    def active_steps(self) -> tuple[Any, Any] | None:
        """The step at which it starts to act and the one at which it stops, if it does not always act."""
        return None

    @property
    def obeys_lr_scale(self) -> bool:
        """Whether it multiplies each group's rate by the group's lr_scale."""
        return False

    @property
    def schedules_first_beta(self) -> bool:
        """Whether it schedules Adam's first beta under the key `momentum`, and copies it at each step."""
        return False

    @property
    def shared_rate_keys(self) -> Sequence[str]:
        """Of the rates that it may keep once for all groups."""
        return SHARED_RATES

    @property
    def peak(self) -> float | None:
        """The highest rate of its schedule, if it keeps one for all groups."""
        return None

    def fits(self, optimizer: Optimizer) -> bool:
        """False where its state speaks against its driving this optimizer."""
        return True

    def check_rates(self, factors: Sequence[float]) -> None:
        """Raises WouldNotHold if it would overwrite the groups' rates, once they are multiplied by these."""

    def lists(self, names: Iterable[str]) -> list[tuple[str, list[Any]]]:
        return [(name, self.fields[name]) for name in names if type(self.fields.get(name)) is list]

    def note_last_value(self, group: Group, value: float) -> None:
        for _, values in self.lists(LAST_VALUE_LISTS):
            if group.number < len(values):
                store(values, group.number, tidy(value))

    # After an edit, these bring along what the scheduler worked out when it was built.

    def follow_rates(self) -> None:
        """The rates in its lists were changed."""

    def follow_setting(self, key: str, old: dict[Any, Any], run_lengths: Sequence[Any]) -> None:
        """`key` was changed. `old` has all the fields as they were."""

    def follow_setting_in_groups(self, key: str, groups: Sequence[Group]) -> None:
        """`key` was changed, and the groups may hold something that was worked out from it."""

    def check_position(self) -> None:
        """Raises Refused if its next step would fail."""


def with_nested(schedulers: Iterable[Scheduler]) -> list[Scheduler]:
    return [one for scheduler in schedulers for one in scheduler.with_nested]
