"""What the window needs from any tab."""

from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from explorer import api
from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location, stem_of
from explorer.core.progress import Progress
from explorer.gui import memory
from explorer.gui.document import Document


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
    def inputs(self) -> list[Location]:
        """The files that it reads, which no report or picture may replace."""
        raise NotImplementedError

    def set_filter(self, query: str) -> None:
        self.query = query

    def reload(self) -> None:
        raise NotImplementedError

    def dispose(self) -> None:
        """Ends its work, and frees its memory and files."""
        memory.discard(self)


def files_of(checkpoint: Checkpoint) -> list[Location]:
    beside = [one.content for one in checkpoint.side_data] + [one.content for one in checkpoint.unread]
    return [
        checkpoint.path,
        *(file.path for file in checkpoint.files),
        *(content for content in beside if isinstance(content, Path)),
        *(path for other in checkpoint.attached for path in files_of(other)),
    ]
