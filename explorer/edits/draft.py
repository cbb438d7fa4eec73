"""The private copy of a tree that edits change, and what they must remember between them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.remedies import Remedy
from explorer.core.tree import Place, clone, is_within, join, locate
from explorer.edits.selection import matching_slots, whole_groups
from explorer.training.companions import named_part
from explorer.training.groups.multipliers import Level, Setting
from explorer.training.naming.names import INFERRED_NOTE, Naming, Weight, namings
from explorer.training.optimizers.finding import Optimizer, copied_optimizers, optimizers
from explorer.training.ranks import piece_of, state_is_elsewhere
from explorer.training.schedulers.finding import Scheduler, Stage, may_drive, schedulers
from explorer.training.verdict import Holds, Verdict

NO_SCHEDULER = "none"


class Edit(ABC):
    @property
    @abstractmethod
    def label(self) -> str:
        """What it does, in a few words."""

    @abstractmethod
    def apply(self, draft: Draft) -> None: ...


@dataclass
class Tuning:
    """One optimizer's edits so far."""

    # The latest base of each setting that was not 0.
    bases: dict[Setting, Level] = field(default_factory=dict)
    # By id() of a group's dict: what its rates have been multiplied by.
    factors: dict[int, float] = field(default_factory=dict)
    shared_factor: float = 1.0
    # Each rate field at a multiplier of 1, to rebuild a group whose rates are 0.
    base_rates: dict[str, float] = field(default_factory=dict)
    # Whether the saved rates were those that the saved schedulers give, before any was changed.
    followed_schedule: bool | None = None
    regrouped: bool = False
    # For a regrouped optimizer: where each parameter sat in the file, as (group, position).
    origins: dict[Any, tuple[int, int]] = field(default_factory=dict)
    chosen_schedulers: tuple[str, ...] | None = None
    # Paddle stores no betas, and a fresh Adam state is made from them.
    betas: tuple[float, ...] | None = None
    used_betas: bool = False
    # Paddle can hold no multipliers, so they are collected for the script: slot -> {setting: factor}.
    wishes: dict[int, dict[str, float]] = field(default_factory=dict)


class Draft:
    def __init__(self, original: Checkpoint) -> None:
        self.checkpoint = original.with_root(clone(original.root))
        self.tunings: dict[str, Tuning] = {}
        self.verdicts: list[Verdict] = []
        self.notes: list[str] = []
        # By optimizer: its slots' keys, their names and the unclaimed weights, before any weight went away.
        self.first_namings: dict[str, tuple[list[Any], Naming, list[Weight]]] = {}

    def refresh(self) -> None:
        """Forget what was found in the tree, after a change to its structure."""
        self.checkpoint = self.checkpoint.with_root(self.checkpoint.root)

    def replace_root(self, path: str) -> None:
        whole = self.checkpoint
        owner = next((part for name, part in whole.parts.items() if is_within(path, name)), whole)
        self.checkpoint = replace(owner, root=whole.locate(path).value, parts={})
        self.tunings.clear()
        self.first_namings.clear()

    def remember_names(self) -> None:
        for optimizer, naming in namings(self.checkpoint).items():
            keys = [slot.key for slot in optimizer.slots]
            self.first_namings.setdefault(optimizer.path, (keys, naming, naming.unclaimed()))

    def find(self, path: str) -> tuple[str, Place] | None:
        """In a tree of several files, a path may leave out the file's name."""
        checkpoint, path = self.checkpoint, path.strip("/")
        for part in (named_part(checkpoint), "", *checkpoint.parts):
            if part is not None:
                full = join(part, path) if path else part
                if place := locate(checkpoint.root, full):
                    return full, place
        return None

    def require_whole(self) -> None:
        """A resume reads every rank and every part, so an edit that cannot reach them all would not hold."""
        piece = piece_of(self.checkpoint)
        if piece and not piece.has_whole_tensors:
            raise Refused(f"{piece.what} An edit here would not reach the other ranks.")
        if broken := [one.reason for one in self.checkpoint.broken]:
            raise Refused(f"{' '.join(broken)} A resume reads that too, so nothing was edited.")

    def optimizer(self, path: str | None) -> Optimizer:
        originals = copied_optimizers(self.checkpoint)
        found = [one for one in optimizers(self.checkpoint) if one not in originals]
        self.require_whole()
        if not found:
            advice = state_is_elsewhere(self.checkpoint) or "Open the file that has the optimizer's state."
            raise Refused(f"{self.checkpoint.name} holds no optimizer. {advice}")
        if path is None and len(found) > 1:
            answers = [Remedy("optimizer", one.path or "/") for one in found]
            raise ChoiceNeeded(f"{self.checkpoint.name} holds {len(found)} optimizers.", "optimizer", answers)
        if path is None:
            return found[0]
        full = (self.find(path) or (None,))[0]
        for optimizer in optimizers(self.checkpoint):
            if optimizer.path in (full, path):
                return originals.get(optimizer, optimizer)
        raise Refused(
            f"There is no optimizer at {path}. There is at: {text.some([one.path or '/' for one in found])}."
        )

    def tuning(self, optimizer: Optimizer) -> Tuning:
        return self.tunings.setdefault(optimizer.path, Tuning())

    def naming(self, optimizer: Optimizer) -> Naming:
        return namings(self.checkpoint)[optimizer]

    def select(self, optimizer: Optimizer, selector: str) -> list[int]:
        """Positions in `optimizer.slots`."""
        naming = self.naming(optimizer)
        positions = matching_slots(optimizer, naming, selector)
        if whole_groups(optimizer, selector) is None and naming.is_inferred:
            self.note(INFERRED_NOTE)
        return positions

    def schedulers(self, optimizer: Optimizer) -> list[Scheduler]:
        possible = may_drive(self.checkpoint, optimizer)
        if (chosen := self.tuning(optimizer).chosen_schedulers) is not None:
            return [scheduler for scheduler in schedulers(self.checkpoint) if scheduler.path in chosen]
        if unsettled := [scheduler.path for scheduler in possible if len(scheduler.candidates) > 1]:
            question = f"The file does not say which scheduler drives {optimizer.path}."
            answers = [Remedy("scheduler", path) for path in (*unsettled, NO_SCHEDULER)]
            raise ChoiceNeeded(question, "scheduler", answers)
        return possible

    def stages(self, optimizer: Optimizer) -> list[Stage]:
        return [stage for scheduler in self.schedulers(optimizer) for stage in scheduler.stages]

    def stages_of(self, optimizer: Optimizer, setting: str) -> list[Stage]:
        """Those that schedule this key of the groups. Asks nothing unless there is one."""
        if not any(stage.target == setting for one in schedulers(self.checkpoint) for stage in one.stages):
            return []
        return [stage for stage in self.stages(optimizer) if stage.target == setting]

    def outermost_stages(self, optimizer: Optimizer, setting: str) -> list[Stage]:
        return [one.stages[0] for one in self.schedulers(optimizer) if one.stages[0].target == setting]

    def driven_by(self, scheduler: Scheduler) -> Optimizer | None:
        for optimizer in optimizers(self.checkpoint):
            if scheduler.path in (self.tuning(optimizer).chosen_schedulers or ()):
                return optimizer
        if len(scheduler.candidates) > 1:
            paths = text.some([optimizer.path for optimizer in scheduler.candidates])
            raise Refused(
                f"The file does not say which optimizer {scheduler.path} drives, of {paths}. Say so with "
                f"--optimizer NODE --scheduler {scheduler.path}."
            )
        return scheduler.candidates[0] if scheduler.candidates else None

    def note(self, line: str) -> None:
        if line not in self.notes:
            self.notes.append(line)

    def judge(self, holds: Holds, reason: str) -> None:
        if (verdict := Verdict(holds, reason)) not in self.verdicts:
            self.verdicts.append(verdict)


@dataclass(frozen=True)
class ChooseSchedulers(Edit):
    """Settles which schedulers drive an optimizer, where the file does not."""

    paths: tuple[str, ...]
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return "Choose scheduler"

    def apply(self, draft: Draft) -> None:
        known = [scheduler.path for scheduler in schedulers(draft.checkpoint)]
        chosen = []
        for path in self.paths:
            if path != NO_SCHEDULER:
                full = (draft.find(path) or ("",))[0]
                if full not in known:
                    raise Refused(
                        f"There is no scheduler at {path}. There is at: {text.some(known) or 'no path'}."
                    )
                chosen.append(full)
        draft.tuning(draft.optimizer(self.optimizer)).chosen_schedulers = tuple(chosen)
