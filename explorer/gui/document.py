"""An open checkpoint with its pending edits."""

import itertools
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QUndoCommand, QUndoStack

from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import changes
from explorer.core.paths import Location, stem_of
from explorer.core.resources import resource
from explorer.core.text import printable
from explorer.gui.background import wait_for
from explorer.training.companions import named_part
from explorer.training.edits.apply import Edited, apply_edits
from explorer.training.edits.draft import Edit
from explorer.training.naming import namings
from explorer.training.schedulers import schedulers


class Document(QObject):
    changed = Signal()

    def __init__(self, original: Checkpoint, parent: QObject) -> None:
        super().__init__(parent)
        self.original = original
        self.edits: tuple[Edit, ...] = ()
        self.edited = Edited(original, original)
        self._saved: Edited | None = None
        self.history = QUndoStack(self)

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
        every, before = self.edits + edits, self.checkpoint

        def work() -> Edited | None:
            edited = apply_edits(self.original, every)
            if next(changes(before.root, edited.checkpoint.root), None) is None:
                return None
            # What the pages ask for at once.
            edited.changes, namings(edited.checkpoint), schedulers(edited.checkpoint)
            return edited

        if edited := wait_for(work):
            self.history.push(_Step(self, every, edited))

    def become(self, edits: tuple[Edit, ...], edited: Edited) -> None:
        self.edits, self.edited = edits, edited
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


def output_folder(source: Location) -> Path:
    """The source's own, unless it is remote or a bundled sample."""
    return (
        source.parent if isinstance(source, Path) and not source.is_relative_to(resource("")) else Path.home()
    )


def beside(source: Location, tag: str, suffix: str) -> Path:
    """A free name next to `source`."""
    folder = output_folder(source)
    copies = itertools.chain(["", "_copy"], (f"_copy{number}" for number in itertools.count(2)))
    names = (f"{stem_of(source)}{tag}{copy}{suffix}" for copy in copies)
    return next(folder / name for name in names if not (folder / name).exists())


class _Step(QUndoCommand):
    def __init__(self, document: Document, edits: tuple[Edit, ...], edited: Edited) -> None:
        super().__init__(printable(edits[-1].label)[:60].replace("&", "&&"))
        self._document = document
        self._before, self._after = (document.edits, document.edited), (edits, edited)

    def redo(self) -> None:
        self._document.become(*self._after)

    def undo(self) -> None:
        self._document.become(*self._before)
