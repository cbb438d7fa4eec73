"""The private copy of a tree that edits change, and what they must remember between them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.remedies import Remedy
from explorer.core.tree import Place, clone, is_within, join, locate
from explorer.edits.selection import matching_slots, whole_groups
from explorer.training.files.companions import named_part
from explorer.training.files.partial import partial_file, state_is_elsewhere
from explorer.training.groups.multipliers import MultipliedKey, ScheduledValue
from explorer.training.naming.names import namings
from explorer.training.naming.results import INFERRED_NOTE, Naming, Weight
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.optimizers.discovery import copied_optimizers, optimizers
from explorer.training.schedulers.base import Scheduler, with_nested
from explorer.training.schedulers.discovery import may_drive, schedulers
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
class OptimizerEdits:
    """What one optimizer's edits so far have left to remember, beyond what is in the tree."""

    # The latest base of each setting that was not 0.
    bases: dict[MultipliedKey, ScheduledValue] = field(default_factory=dict)
    # By id() of a group's dict: what its rates have been multiplied by.
    factors: dict[int, float] = field(default_factory=dict)
    # What the rates that all groups share have been multiplied by.
    shared_factor: float = 1.0
    # Each rate field at a multiplier of 1, to rebuild a group whose rates are 0.
    base_rates: dict[str, float] = field(default_factory=dict)
    # Whether the saved rates were those that the saved schedulers give, before any was changed.
    followed_schedule: bool | None = None
    regrouped: bool = False
    # For a regrouped optimizer: where each parameter sat in the file, as (group, position).
    origins: dict[Any, tuple[int, int]] = field(default_factory=dict)
    # And the fields of the groups that the file has.
    own_groups: list[dict[Any, Any]] = field(default_factory=list)
    # Whether groups were divided only to give a part other settings. Those that end up alike are then joined.
    was_divided: bool = False
    # Whether they were divided by depth.
    is_layered: bool = False
    # By key: a mark that parameters share if the user put them in a group of their own.
    set_apart: dict[Any, object] = field(default_factory=dict)
    # What the parts of named groups were called.
    given_names: set[str] = field(default_factory=set)
    chosen_schedulers: tuple[str, ...] | None = None
    # For a file that holds no betas: those that the user gave, and whether a reset has used them.
    betas: tuple[float, ...] | None = None
    used_betas: bool = False
    # For a file that holds no groups: each slot's multipliers, which can only go into the script.
    script_multipliers: dict[int, dict[MultipliedKey, float]] = field(default_factory=dict)

    def factor_of(self, group: Group) -> float:
        return self.factors.get(id(group.fields), 1.0)

    def keep_apart(self, groups: list[Group]) -> None:
        for group in groups:
            self.set_apart.update(dict.fromkeys(group.fields["params"], object()))

    def set_factor(self, group: Group, factor: float) -> None:
        self.factors[id(group.fields)] = factor


class OriginalNames(NamedTuple):
    """An optimizer's names from before any weight was dropped or renamed, which would unsettle them."""

    slot_keys: list[Any]
    naming: Naming
    unclaimed: list[Weight]


class Draft:
    def __init__(self, original: Checkpoint) -> None:
        self.checkpoint = original.with_root(clone(original.root))
        self.verdicts: list[Verdict] = []
        self.notes: list[str] = []
        # Both by the optimizer's path.
        self.optimizer_edits: dict[str, OptimizerEdits] = {}
        self.original_names: dict[str, OriginalNames] = {}

    def refresh(self) -> None:
        """Forget what was found in the tree, after a change to its structure."""
        self.checkpoint = self.checkpoint.with_root(self.checkpoint.root)

    def replace_root(self, path: str) -> None:
        whole = self.checkpoint
        owner = next((part for name, part in whole.parts.items() if is_within(path, name)), whole)
        self.checkpoint = replace(owner, root=whole.locate(path).value, parts={})
        self.optimizer_edits.clear()
        self.original_names.clear()

    def remember_names(self) -> None:
        for optimizer, naming in namings(self.checkpoint).items():
            keys = [slot.key for slot in optimizer.slots]
            self.original_names.setdefault(optimizer.path, OriginalNames(keys, naming, naming.unclaimed()))

    def find(self, path: str) -> tuple[str, Place] | None:
        """The full path and the place. In a tree of several files, `path` may leave out the file's name."""
        checkpoint, path = self.checkpoint, path.strip("/")
        for part in (named_part(checkpoint), "", *checkpoint.file_keys):
            if part is not None:
                full = join(part, path) if path else part
                if place := locate(checkpoint.root, full):
                    return full, place
        return None

    def full_path(self, path: str) -> str | None:
        found = self.find(path)
        return found[0] if found else None

    def require_whole(self) -> None:
        """A resume reads every rank and every part, so an edit that cannot reach them all would not hold."""
        partial = partial_file(self.checkpoint)
        if partial and not partial.has_whole_tensors:
            raise Refused(sentences(partial.what, tr("An edit here would not reach the other ranks.")))
        if reasons := [one.reason for one in self.checkpoint.broken]:
            raise Refused(sentences(*reasons, tr("A resume reads that too, so nothing was edited.")))

    def optimizer(self, path: str | None) -> Optimizer:
        """The one at `path`, or else the only one."""
        self.require_whole()
        checkpoint = self.checkpoint
        originals = copied_optimizers(checkpoint)
        found = [one for one in optimizers(checkpoint) if one not in originals]
        paths = [one.path or "/" for one in found]
        if not found:
            advice = state_is_elsewhere(checkpoint) or tr("Open the file that has the optimizer's state.")
            raise Refused(sentences(tr("{name} holds no optimizer.", name=checkpoint.name), advice))
        if path is None and len(found) > 1:
            question = tr_count(
                "{name} holds {count} optimizer.",
                "{name} holds {count} optimizers.",
                len(found),
                name=checkpoint.name,
            )
            raise ChoiceNeeded(question, "optimizer", [Remedy("optimizer", one) for one in paths])
        if path is None:
            return found[0]
        full = self.full_path(path)
        for optimizer in optimizers(checkpoint):
            if optimizer.path in (full, path):
                return originals.get(optimizer, optimizer)
        raise Refused(
            tr("There is no optimizer at {path}. There is at: {paths}.", path=path, paths=text.some(paths))
        )

    def edits_of(self, optimizer: Optimizer) -> OptimizerEdits:
        self.mark_edited(optimizer)
        return self.optimizer_edits[optimizer.path]

    def mark_edited(self, optimizer: Optimizer) -> None:
        if optimizer.path not in self.optimizer_edits:
            self.optimizer_edits[optimizer.path] = OptimizerEdits()

    def edited_optimizers(self) -> list[Optimizer]:
        """In the order of their first edits, without those that were dropped since."""
        if not self.optimizer_edits:
            return []
        present = {optimizer.path: optimizer for optimizer in optimizers(self.checkpoint)}
        return [present[path] for path in self.optimizer_edits if path in present]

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
        """The outermost ones that drive it. Asks where the file does not settle that."""
        if (chosen := self.edits_of(optimizer).chosen_schedulers) is not None:
            return [scheduler for scheduler in schedulers(self.checkpoint) if scheduler.path in chosen]
        possible = may_drive(self.checkpoint, optimizer)
        if unsettled := [scheduler.path for scheduler in possible if len(scheduler.candidates) > 1]:
            question = tr(
                "The file does not say which scheduler drives {optimizer}.", optimizer=optimizer.path
            )
            answers = [Remedy("scheduler", path) for path in (*unsettled, NO_SCHEDULER)]
            raise ChoiceNeeded(question, "scheduler", answers)
        return possible

    def schedulers_of(self, optimizer: Optimizer, key: str) -> list[Scheduler]:
        """Those that schedule this key of the groups, nested ones too. Asks nothing unless there is one."""
        if not any(one.target == key for one in with_nested(schedulers(self.checkpoint))):
            return []
        return [one for one in with_nested(self.schedulers(optimizer)) if one.target == key]

    def outermost_schedulers_of(self, optimizer: Optimizer, key: str) -> list[Scheduler]:
        return [one for one in self.schedulers(optimizer) if one.target == key]

    def driven_by(self, scheduler: Scheduler) -> Optimizer | None:
        for optimizer in optimizers(self.checkpoint):
            if scheduler.path in (self.edits_of(optimizer).chosen_schedulers or ()):
                return optimizer
        if len(scheduler.candidates) > 1:
            raise Refused(
                tr(
                    "The file does not say which optimizer {path} drives, of {candidates}. Say so with "
                    "{optimizer} {scheduler}.",
                    path=scheduler.path,
                    candidates=text.some([optimizer.path for optimizer in scheduler.candidates]),
                    optimizer=Remedy("optimizer", blank="NODE"),
                    scheduler=Remedy("scheduler", scheduler.path),
                )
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
        return tr("Choose scheduler")

    def apply(self, draft: Draft) -> None:
        known = [scheduler.path for scheduler in schedulers(draft.checkpoint)]
        chosen = []
        for path in self.paths:
            if path == NO_SCHEDULER:
                continue
            full = draft.full_path(path) or ""
            if full not in known:
                raise Refused(
                    tr(
                        "There is no scheduler at {path}. There is at: {paths}.",
                        path=path,
                        paths=text.some(known) or tr("no path"),
                    )
                )
            chosen.append(full)
        draft.edits_of(draft.optimizer(self.optimizer)).chosen_schedulers = tuple(chosen)
