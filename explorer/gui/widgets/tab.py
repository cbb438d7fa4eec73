"""What the window needs from any tab."""

from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from explorer import api
from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location, stem_of
from explorer.core.progress import Progress
from explorer.documents.document import Document
from explorer.gui.tasks import memory


class Side(NamedTuple):
    """One side of a comparison: a file, or a checkpoint that is open already, perhaps with edits."""

    path: Location
    checkpoint: Checkpoint | None = None
    pick: str | None = None
    # Where an open checkpoint comes from, and that document's revision at the time.
    document: Document | None = None
    revision: int = 0

    @classmethod
    def of(cls, document: Document, pick: str | None = None) -> "Side":
        state = document.state
        checkpoint = state.named if pick is None else state.edited.checkpoint
        return cls(state.loaded.path, checkpoint, pick, document, document.revision)

    @property
    def outdated(self) -> bool:
        return self.document is not None and self.document.revision != self.revision

    def renewed(self) -> "Side":
        """A closed document stays as it was last compared."""
        if self.document is None or self.document.closed:
            return self
        return Side.of(self.document, self.pick)

    @property
    def title(self) -> str:
        return self.pick or stem_of(self.path)

    def open(self, progress: Progress) -> Checkpoint:
        return self.checkpoint or api.open(self.path, progress=progress)


def expect_freed(checkpoint: Checkpoint) -> None:
    """A tensor is watched too, since a cycle can hold the tree without the checkpoint."""
    memory.collect_soon(checkpoint, *(tensor for _, tensor in checkpoint.tensors[:1]))


class Tab(QWidget):
    # Its name, readiness or modified mark has changed.
    changed = Signal()

    # The file or folder that it shows, if it shows one.
    path: Location | None = None
    name = ""
    description = ""
    query = ""
    ready = False

    @property
    def modified(self) -> bool:
        return False

    @property
    def unsaved(self) -> bool:
        """Whether closing it would lose work: beyond `modified`, what is typed or still being applied."""
        return False

    @property
    def inputs(self) -> list[Checkpoint | Location]:
        """What it reads, which no report or picture may replace."""
        raise NotImplementedError

    def set_filter(self, query: str) -> None:
        self.query = query

    def reload(self) -> None:
        raise NotImplementedError

    def check_sides(self) -> None:
        """Called when any tab has changed, for a tab that shows what another one holds."""

    def dispose(self) -> None:
        """Ends its work, and frees its memory and files."""
        memory.discard(self)
        memory.collect_soon()
