"""The checkpoints that the window is to average, each with its weight."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused, Unreadable
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.run_names import short_names
from explorer.output.averaging.sources import Save, find_saves, open_saves
from explorer.output.averaging.weights import checked_weights
from explorer.output.stages.state import Averaging
from explorer.training.weights.discovery import state_dicts


class Entry(NamedTuple):
    save: Save
    checkpoint: Checkpoint
    has_several_models: bool
    weight: float = 1.0


class Added(NamedTuple):
    entries: list[Entry]
    # Why something that was named, or that a run's folder holds, is not among them.
    problems: list[str]
    notes: list[str]


class Row(NamedTuple):
    entry: Entry
    name: str
    is_taken: bool
    # None unless it is taken, and the weights can be used.
    share: float | None


def open_entries(locations: Sequence[Location], present: Sequence[Entry], progress: Progress) -> Added:
    """In number order, as files are dropped in any. One that cannot be opened does not stop the rest."""
    try:
        found = find_saves(sorted(locations, key=lambda one: text.number_order(str(one))), progress)
    except (Refused, Unreadable) as error:
        return Added([], [str(error)], [])
    added = Added([], found.warnings, found.notes)
    known = {entry.save.path: entry for entry in present}
    files = sum(len(entry.checkpoint.files) for entry in present)
    progress.begin(len(found.saves))
    for save in {save.path: save for save in found.saves}.values():
        if save.path in known:
            added.entries.append(known[save.path])
        else:
            try:
                (checkpoint,) = open_saves([save], salvage=True, already_open=files)
            except Unreadable as error:
                added.problems.append(str(error))
            else:
                files += len(checkpoint.files)
                added.entries.append(Entry(save, checkpoint, len(state_dicts(checkpoint)) > 1))
        progress.advance(1)
    return added


@dataclass(frozen=True)
class AverageSources:
    entries: tuple[Entry, ...] = ()
    # How many are taken from the end of the list. None for all.
    last: int | None = None

    @property
    def taken(self) -> tuple[Entry, ...]:
        return self.entries[-self.last :] if self.last else self.entries

    @property
    def lead(self) -> Checkpoint | None:
        """The one that the choices go by: the latest that has a choice of weights, or else the latest."""
        entry = max(reversed(self.taken), key=lambda one: one.has_several_models, default=None)
        return entry.checkpoint if entry else None

    def averaging(self) -> Averaging:
        """Raises Refused if the weights cannot be used."""
        return Averaging(checked_weights([entry.weight for entry in self.taken], len(self.taken)))

    @cached_property
    def rows(self) -> list[Row]:
        shares: list[float | None] = [None] * len(self.entries)
        passed_over = len(self.entries) - len(self.taken)
        with suppress(Refused):
            shares[passed_over:] = self.averaging().shares
        names = short_names([entry.save.path for entry in self.entries]) if self.entries else []
        return [Row(entry, names[at], at >= passed_over, shares[at]) for at, entry in enumerate(self.entries)]

    def with_entries(self, added: Sequence[Entry]) -> "AverageSources":
        """One that is here already keeps its weight, and takes its place among the added."""
        earlier = {entry.save.path: entry for entry in self.entries}
        placed = [earlier.pop(entry.save.path, entry) for entry in added]
        return AverageSources((*earlier.values(), *placed))

    def without(self, removed: Sequence[Entry]) -> "AverageSources":
        return replace(self, entries=tuple(entry for entry in self.entries if entry not in removed))

    def with_weight(self, entry: Entry, weight: float) -> "AverageSources":
        entries = (one._replace(weight=weight) if one.save == entry.save else one for one in self.entries)
        return replace(self, entries=tuple(entries))
