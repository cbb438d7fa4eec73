"""A document's unchanging states, and the functions from one to the next. They run on a worker."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import changes
from explorer.core.errors import Cancelled, CheckpointError, Refused
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.documents.loading import CheckpointContents, EarlyLoad, LoadedFile, contents_of, load
from explorer.edits.edited import Edited
from explorer.training.files.companions import named_part
from explorer.training.naming.names import namings
from explorer.training.optimizers.discovery import optimizers
from explorer.training.schedulers.discovery import schedulers

# The code that edits is loaded with the first edit, so that the first paint does not wait for it.
if TYPE_CHECKING:
    from explorer.edits.draft import Edit

# They are made and undone together.
Edits = tuple["Edit", ...]


class EditsDoNotFit(Refused):
    """The file on disk refuses edits that its earlier version took."""


class UndoStep(NamedTuple):
    edits: Edits
    # With all the steps before it. After a reload it is worked out only if undo or redo leads there.
    result: Edited | None = None


@dataclass(frozen=True, eq=False)
class DocumentState:
    loaded: LoadedFile
    edited: Edited
    # With the steps that were there when the file was loaded. The tab works out later contents for itself.
    first_contents: CheckpointContents
    steps: tuple[UndoStep, ...] = ()
    # The next to redo is last.
    undone: tuple[UndoStep, ...] = ()
    # What a save has written, while the file that it wrote is not the one that is open.
    saved: Edited | None = None
    # The steps that earlier saves have put into the file that is open.
    in_file: tuple[Edits, ...] = ()

    @classmethod
    def unedited(cls, loaded: LoadedFile) -> Self:
        return cls(loaded, _no_edits(loaded), loaded.contents)

    @property
    def modified(self) -> bool:
        return bool(self.edited.changes) and self.edited is not self.saved

    @property
    def all_edits(self) -> tuple[Edits, ...]:
        """Every step since the document was opened, saved or not."""
        return (*self.in_file, *(step.edits for step in self.steps))

    @cached_property
    def source(self) -> Checkpoint:
        """For an export or a comparison: the opened file with its edits, and its other halves attached."""
        if not self.edited.changes:
            return self.loaded.source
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


def with_scheduler(edits: Edits, scheduler: str) -> Edits:
    """The same edits, after the user has said which scheduler drives their optimizer."""
    from explorer.edits.draft import ChooseSchedulers

    return (ChooseSchedulers((scheduler,), getattr(edits[0], "optimizer", None)), *edits)


def opened(path: Location, early: EarlyLoad | None) -> DocumentState:
    return DocumentState.unedited(early.future.result() if early else load(path))


def applied(edits: Edits, seen: Edited | None, state: DocumentState) -> DocumentState:
    """`seen` is what the user was looking at, for edits that choose groups by their numbers."""
    before = state.edited.checkpoint
    if seen is not None and _grouping(seen.checkpoint) != _grouping(before):
        raise Refused(
            tr("The groups changed while this edit was waiting, so it was not applied. Make it again.")
        )
    after = _with_steps(state, (*state.steps, UndoStep(edits)), undone=())
    first_change = next(changes(before.root, after.edited.checkpoint.root), None)
    return state if first_change is None else after


def undone(state: DocumentState) -> DocumentState:
    if not state.steps:
        return state
    return _with_steps(state, state.steps[:-1], undone=(*state.undone, state.steps[-1]))


def redone(state: DocumentState) -> DocumentState:
    if not state.undone:
        return state
    return _with_steps(state, (*state.steps, state.undone[-1]), undone=state.undone[:-1])


def reloaded(state: DocumentState) -> DocumentState:
    loaded = load(state.loaded.path, state.loaded.attached_paths)
    replayed = _replayed(loaded, [step.edits for step in state.steps], state.in_file)
    return replace(replayed, undone=tuple(UndoStep(step.edits) for step in state.undone))


def reopened(attached_paths: tuple[Location, ...], state: DocumentState) -> DocumentState:
    """Without the edits, and with other files attached if some are given."""
    return DocumentState.unedited(load(state.loaded.path, attached_paths or state.loaded.attached_paths))


def marked_saved(saved: DocumentState, state: DocumentState) -> DocumentState:
    return replace(state, saved=saved.edited) if state.loaded is saved.loaded else state


def continued(
    saved: DocumentState, path: Location, attached_paths: tuple[Location, ...], state: DocumentState
) -> DocumentState:
    """Goes on with the file that `saved` was written to. Steps that were made since then stay unsaved."""
    count = len(saved.all_edits)
    if state.all_edits[:count] != saved.all_edits:
        return state
    return _replayed(load(path, attached_paths), state.all_edits[count:], saved.all_edits)


def _replayed(loaded: LoadedFile, unsaved: Sequence[Edits], in_file: tuple[Edits, ...]) -> DocumentState:
    state = replace(DocumentState.unedited(loaded), in_file=in_file)
    if not unsaved:
        return state
    try:
        state = _with_steps(state, tuple(map(UndoStep, unsaved)), undone=())
    except Cancelled:
        raise
    except CheckpointError as error:
        message = tr(
            "The file as it is now does not take your edits, so the earlier version stays open. {cause}",
            cause=error,
        )
        raise EditsDoNotFit(message) from None
    contents = contents_of(state.edited.checkpoint, loaded.contents.settings, state.edited.original)
    return replace(state, first_contents=contents)


def _with_steps(
    state: DocumentState, steps: tuple[UndoStep, ...], undone: tuple[UndoStep, ...]
) -> DocumentState:
    if not steps:
        return replace(state, edited=_no_edits(state.loaded), steps=(), undone=undone)
    last = steps[-1]
    edited = last.result or _result_of(steps, state.loaded)
    return replace(state, edited=edited, steps=(*steps[:-1], UndoStep(last.edits, edited)), undone=undone)


def _result_of(steps: tuple[UndoStep, ...], loaded: LoadedFile) -> Edited:
    from explorer.edits.apply import apply_edits
    from explorer.output.saving.parts import require_ranks_reached

    edited = apply_edits(loaded.contents.checkpoint, *(step.edits for step in steps))
    require_ranks_reached(edited)
    # The pages ask for these at once, on the window's thread.
    namings(edited.checkpoint)
    schedulers(edited.checkpoint)
    return edited


def _no_edits(loaded: LoadedFile) -> Edited:
    return Edited(loaded.contents.checkpoint, loaded.contents.checkpoint)


def _grouping(checkpoint: Checkpoint) -> list[object]:
    return [(optimizer.path, optimizer.members) for optimizer in optimizers(checkpoint)]
