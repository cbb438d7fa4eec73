"""An open checkpoint with its pending edits."""

from dataclasses import replace

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import changes
from explorer.core.text import printable
from explorer.gui.background import wait_for
from explorer.gui.widgets import literal
from explorer.training.companions import named_part
from explorer.training.edits.apply import Edited, apply_edits
from explorer.training.edits.draft import Edit
from explorer.training.naming import namings
from explorer.training.schedulers import schedulers

# The edits so far, as they are undone: one or a few at a time.
Steps = tuple[tuple[Edit, ...], ...]


class Document(QObject):
    changed = Signal()

    def __init__(self, original: Checkpoint, parent: QObject) -> None:
        super().__init__(parent)
        self.original = original
        self.steps: Steps = ()
        self.edited = Edited(original, original)
        self._saved: Edited | None = None
        self.undo_stack = QUndoStack(self)

    @property
    def checkpoint(self) -> Checkpoint:
        return self.edited.checkpoint

    @property
    def modified(self) -> bool:
        return bool(self.edited.changes) and self.edited is not self._saved

    def mark_saved(self) -> None:
        self._saved = self.edited

    def apply(self, *edits: Edit) -> None:
        """As one step that can be undone. Raises CheckpointError, and changes nothing, if it is refused."""
        steps, before = (*self.steps, edits), self.checkpoint

        def work() -> Edited | None:
            edited = apply_edits(self.original, [edit for step in steps for edit in step])
            if next(changes(before.root, edited.checkpoint.root), None) is None:
                return None
            # What the pages ask for at once.
            namings(edited.checkpoint)
            schedulers(edited.checkpoint)
            return edited

        if edited := wait_for(work):
            self.undo_stack.push(_Step(self, steps, edited))

    def become(self, steps: Steps, edited: Edited) -> None:
        self.steps, self.edited = steps, edited
        self.changed.emit()

    @property
    def named(self) -> Checkpoint:
        """The file that the user opened, with its edits, and with its other halves attached."""
        whole = self.checkpoint
        if (name := named_part(whole)) is None:
            return whole
        return replace(
            whole.parts[name], attached=tuple(part for key, part in whole.parts.items() if key != name)
        )


class _Step(QUndoCommand):
    def __init__(self, document: Document, steps: Steps, edited: Edited) -> None:
        super().__init__(literal(printable(steps[-1][-1].label)[:60]))
        self._document = document
        self._before, self._after = (document.steps, document.edited), (steps, edited)

    def redo(self) -> None:
        self._document.become(*self._after)

    def undo(self) -> None:
        self._document.become(*self._before)
