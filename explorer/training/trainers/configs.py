"""What a trainer is shown of an edit, and the config or code that it offers for one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar


class RateChange:
    def __init__(self, factors: list[float], has_scheduler: bool) -> None:
        # For each group: what its rates are multiplied by.
        self.factors = factors
        self.has_scheduler = has_scheduler


class NamedGroup:
    """A param group as a config would give it."""

    def __init__(self, parameters: list[str], lr_mult: float | None, decay_mult: float | None) -> None:
        self.parameters = parameters
        self.lr_mult = lr_mult
        self.decay_mult = decay_mult


class SavedOptimizer:
    def __init__(self, settings: dict[str, Any], decays: Callable[[str], bool]) -> None:
        # Its kind and its arguments, as the option `set` would give them.
        self.settings = settings
        # Whether the weight decay applies to the weight of this key.
        self.decays = decays


class GroupConfig(ABC):
    """A kind of config from which a trainer builds param groups."""

    # A fixed word, for JSON.
    key: ClassVar[str]
    title: ClassVar[str]

    @abstractmethod
    def write(self, groups: Sequence[NamedGroup]) -> str | None:
        """The config for these groups, or None if it cannot express them."""

    @abstractmethod
    def advice(self, group_sizes: Sequence[int]) -> str | None:
        """What else the user must do to get a config for such groups, if anything."""


class GroupHook:
    """Where a script replaces the groups of a trainer that builds the optimizer itself."""

    def __init__(self, key: str, title: str, code: str, model: str, requirement: str) -> None:
        # A fixed word, for JSON.
        self.key = key
        self.title = title
        # It has a line with {groups}, for code that makes `param_groups` from `optimizer`.
        self.code = code
        # An expression for the model, at that line.
        self.model = model
        # Whole sentences: why a resume needs the code.
        self.requirement = requirement
