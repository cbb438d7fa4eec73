"""What we need to know of a trainer. The defaults are those of a script that we know nothing about."""

from typing import Any, ClassVar, NamedTuple

from explorer.core.objects import fields_of
from explorer.training.verdict import Verdict


class RateChange(NamedTuple):
    # For each group: what its rates are multiplied by.
    factors: list[float]
    has_scheduler: bool

    def as_loop(self) -> str:
        """For a script that gives the groups their rates itself."""
        return (
            "# After the lines that set the groups' lr:\n"
            f"for group, factor in zip(optimizer.param_groups, {self.factors!r}):\n"
            '    group["lr"] *= factor'
        )


class Trainer:
    name: ClassVar[str | None] = None
    # The top-level keys that it is known by.
    marks: ClassVar[frozenset[str]] = frozenset()
    # Whether it builds groups from a paramwise_cfg.
    groups_from_config = False
    # Whether it saves its defaults as one more group, where there are several.
    schedules_defaults = False
    # Whether a group's rate is changed through its lr_scale, also where the group has none yet.
    scales_groups = False

    def __init__(self, top: dict[Any, Any]) -> None:
        self.top = top

    def section(self, key: str) -> dict[Any, Any]:
        return fields_of(self.top.get(key)) or {}

    @property
    def keeps_settings(self) -> bool:
        """Whether it is known to load the optimizer's settings and then leave them alone."""
        return False

    @property
    def has_known_schedulers(self) -> bool:
        """Whether its own scheduler classes all work from base_lrs or from the groups' rates."""
        return False

    @property
    def doubt(self) -> str | None:
        """What may overrule the saved rates, though the scheduler obeys them."""
        return None

    @property
    def obeys_lr_scale(self) -> bool | None:
        """Whether it multiplies each group's rate by the group's lr_scale. None if that is not known."""
        return None

    @property
    def config_text(self) -> str:
        """The config, where it is saved as Python source."""
        return ""

    @property
    def planned_lengths(self) -> list[Any]:
        """How long the run was to be, in each unit that the file has."""
        return []

    def check_rates(self, change: RateChange) -> None:
        """Raises WouldNotHold if it would overwrite the new rates."""

    def check_momentum(self, group: dict[Any, Any]) -> None:
        """Raises WouldNotHold if it would overwrite a new momentum."""

    def rate_verdict(self) -> Verdict | None:
        """For a file that holds no scheduler's state."""
        return None

    def follow_counter(self, key: str, shift: float) -> bool:
        """Carries a change of a top-level counter to where it is read. Returns whether it is known to be."""
        return False

    def averaged_and_raw(self) -> tuple[str, str] | None:
        """The keys of the two sets of weights, where their names would mislead."""
        return None
