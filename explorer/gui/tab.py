"""What the window needs from any tab."""

from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtGui import QUndoStack
from PySide6.QtWidgets import QWidget

from explorer import api
from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location, stem_of
from explorer.core.progress import Progress


class Side(NamedTuple):
    """One side of a comparison: a file, or a checkpoint that is open already, perhaps with edits."""

    path: Location
    checkpoint: Checkpoint | None = None
    pick: str | None = None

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
    def undo_stack(self) -> QUndoStack | None:
        return None

    def set_filter(self, query: str) -> None:
        self.query = query

    def reload(self) -> None:
        raise NotImplementedError
