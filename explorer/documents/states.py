"""A document's states, and the ways from one to the next. They run on a worker thread and use no Qt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import changes
from explorer.core.errors import Cancelled, CheckpointError, Refused
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.documents.loading import Loaded, View, load, view_of
from explorer.edits.apply import Edited, apply_edits
from explorer.edits.draft import Edit
from explorer.training.companions import named_part
from explorer.training.naming.names import namings
from explorer.training.optimizers.finding import optimizers
from explorer.training.schedulers.finding import schedulers

# They are made and undone together.
Edits = tuple[Edit, ...]


class EditsDoNotFit(Refused):
    """The file as it is now refuses edits that its earlier version took."""


class Step(NamedTuple):
    edits: Edits
    # With all the steps before it. After a reload it is worked out only if undo or redo leads there.
    result: Edited | None = None


@dataclass(frozen=True, eq=False)
class State:
    loaded: Loaded
    edited: Edited
    # With the steps that were there when the file was loaded. The tab works out later ones for itself.
    first_view: View
    steps: tuple[Step, ...] = ()
    # The next to redo is last.
    undone: tuple[Step, ...] = ()
    # What a save has written, while the file that it wrote is not the one that is open.
    saved: Edited | None = None
    # The steps that earlier saves have put into the file that is open.
    absorbed: tuple[Edits, ...] = ()

    @classmethod
    def unedited(cls, loaded: Loaded) -> "State":
        return cls(loaded, Edited(loaded.view.checkpoint, loaded.view.checkpoint), loaded.view)

    @property
    def modified(self) -> bool:
        return bool(self.edited.changes) and self.edited is not self.saved

    @property
    def history(self) -> tuple[Edits, ...]:
        return (*self.absorbed, *(step.edits for step in self.steps))

    @cached_property
    def named(self) -> Checkpoint:
        """The file that the user opened, with its edits, and with its other halves attached."""
        if not self.edited.changes:
            return self.loaded.named
        whole = self.edited.checkpoint
        name = named_part(whole)
        own = whole if name is None else whole.parts[name]
        if own.parts:
            return own
        others = [
            whole.parts.get(key) or _stand_in(part)
            for key, part in self.edited.original.parts.items()
            if part.path != own.path
        ]
        return replace(own, attached=tuple(others)) if others else own


def _stand_in(dropped: Checkpoint) -> Checkpoint:
    """With nothing attached, a conversion would find the dropped file on the disk again."""
    return replace(dropped, root={}, path=dropped.path.with_name("dropped"))


def applied(edits: Edits, seen: Edited | None, state: State, progress: Progress) -> State:
    """`seen` is what the user was looking at, for edits that choose groups by their numbers."""
    before = state.edited.checkpoint
    if seen is not None and _grouping(seen.checkpoint) != _grouping(before):
        raise Refused("The groups changed while this edit was waiting, so it was not applied. Make it again.")
    steps = _with_result(state.loaded, (*state.steps, Step(edits)))
    after = _moved_to(state, steps, ())
    return state if next(changes(before.root, after.edited.checkpoint.root), None) is None else after


def undone(state: State, progress: Progress) -> State:
    if not state.steps:
        return state
    return _moved_to(state, _with_result(state.loaded, state.steps[:-1]), (*state.undone, state.steps[-1]))


def redone(state: State, progress: Progress) -> State:
    if not state.undone:
        return state
    return _moved_to(state, _with_result(state.loaded, (*state.steps, state.undone[-1])), state.undone[:-1])


def reloaded(state: State, progress: Progress) -> State:
    loaded = load(state.loaded.path, state.loaded.attached, progress)
    redoable = tuple(Step(step.edits) for step in state.undone)
    return replace(_replayed(loaded, state.history[len(state.absorbed) :], state.absorbed), undone=redoable)


def reopened(attached: tuple[Location, ...] | None, state: State, progress: Progress) -> State:
    """Without the edits, and with other files attached if some are given."""
    return State.unedited(load(state.loaded.path, attached or state.loaded.attached, progress))


def marked_saved(saved: State, state: State, progress: Progress) -> State:
    return replace(state, saved=saved.edited) if state.loaded is saved.loaded else state


def continued(
    saved: State, path: Location, attached: tuple[Location, ...], state: State, progress: Progress
) -> State:
    """Goes on with the file that `saved` was written to. Steps that were made since then stay unsaved."""
    count = len(saved.history)
    if state.history[:count] != saved.history:
        return state
    return _replayed(load(path, attached, progress), state.history[count:], saved.history)


def _replayed(loaded: Loaded, history: Sequence[Edits], absorbed: tuple[Edits, ...]) -> State:
    try:
        steps = _with_result(loaded, tuple(map(Step, history)))
    except Cancelled:
        raise
    except CheckpointError as error:
        raise EditsDoNotFit(
            f"The file as it is now does not take your edits, so the earlier version stays open. {error}"
        ) from None
    state = _moved_to(replace(State.unedited(loaded), absorbed=absorbed), steps, ())
    return replace(state, first_view=view_of(state.edited.checkpoint)) if steps else state


def _with_result(loaded: Loaded, steps: tuple[Step, ...]) -> tuple[Step, ...]:
    if not steps or steps[-1].result is not None:
        return steps
    edited = apply_edits(loaded.view.checkpoint, [edit for step in steps for edit in step.edits])
    # What the pages ask for at once.
    namings(edited.checkpoint)
    schedulers(edited.checkpoint)
    return (*steps[:-1], Step(steps[-1].edits, edited))


def _moved_to(state: State, steps: tuple[Step, ...], undone: tuple[Step, ...]) -> State:
    result = steps[-1].result if steps else None
    return replace(state, edited=result or State.unedited(state.loaded).edited, steps=steps, undone=undone)


def _grouping(checkpoint: Checkpoint) -> list[object]:
    return [(optimizer.path, optimizer.members) for optimizer in optimizers(checkpoint)]
