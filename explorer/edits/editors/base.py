"""The edits that every kind of optimizer must answer: by making them, or by saying what to do instead."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, Literal, TypeVar

from explorer.edits.draft import Draft
from explorer.training.groups.multipliers import MultipliedKey
from explorer.training.optimizers.base import Group, Optimizer, Slot

AnyOptimizer = TypeVar("AnyOptimizer", bound=Optimizer)
# Which of a schedule's rates a new value stands for.
Moment = Literal["now", "peak"]


class OptimizerEditor(ABC, Generic[AnyOptimizer]):
    """Made for one call, since an edit may leave its view of the optimizer out of date."""

    def __init__(self, draft: Draft, optimizer: AnyOptimizer) -> None:
        self.draft = draft
        self.optimizer = optimizer

    @abstractmethod
    def set_base_rate(self, lr: float, moment: Moment | None) -> None: ...

    @abstractmethod
    def set_base_decay(self, value: float) -> None: ...

    @abstractmethod
    def set_multiplier(self, key: MultipliedKey, selector: str, factor: float) -> None: ...

    @abstractmethod
    def rate_multipliers(self) -> list[float | None]:
        """By slot."""

    @abstractmethod
    def set_layered_rates(self, factors: list[float], decay: float, is_evident: bool) -> None:
        """Gives each slot its own lr multiplier. `is_evident` says that those alone show the `decay`."""

    @abstractmethod
    def set_in_groups(self, groups: list[Group], key: str, given: Any) -> None:
        """`given` is as the user typed it."""

    @abstractmethod
    def add_initial_lr(self) -> None: ...

    @abstractmethod
    def reset_state(self, positions: list[int]) -> None:
        """Makes these slots start afresh."""

    @abstractmethod
    def remove_state(self, slot: Slot) -> None:
        """For a parameter whose weight was dropped."""

    @abstractmethod
    def rename_parameters(self, rename: Callable[[str], str]) -> None:
        """Follows a renaming of the weights."""

    @abstractmethod
    def finish(self) -> None:
        """After the last edit: judges them together, or refuses them together."""
