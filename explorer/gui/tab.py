"""What the window needs from any tab."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QUndoStack
from PySide6.QtWidgets import QWidget


class Tab(QWidget):
    # Its name, readiness or modified mark has changed.
    changed = Signal()

    name = ""
    description = ""
    query = ""
    ready = False

    @property
    def modified(self) -> bool:
        return False

    @property
    def history(self) -> QUndoStack | None:
        return None

    def set_filter(self, query: str) -> None:
        self.query = query

    def reload(self) -> None:
        raise NotImplementedError
