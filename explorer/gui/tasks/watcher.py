"""Notices when training replaces, truncates or deletes a file that is open."""

from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from explorer.core.checkpoint import Checkpoint
from explorer.core.files import FileChange
from explorer.core.paths import Location
from explorer.gui.tasks.background import Latest

# FileChange notifications do not cross network file systems, where runs usually are.
POLL_MILLISECONDS = 2000


class FileWatcher(QObject):
    """Tells of each change once, while `owner` is in view. A URL is never asked unprompted."""

    changed = Signal(str)

    def __init__(self, owner: QWidget) -> None:
        super().__init__(owner)
        self._watched: list[Checkpoint] = []
        self._told: list[tuple[Location, FileChange]] = []
        self._asking = Latest(self, lambda error: None)
        poll = QTimer(self, interval=POLL_MILLISECONDS)
        poll.timeout.connect(lambda: self._look() if owner.isVisible() else None)
        poll.start()

    def watch(self, *checkpoints: Checkpoint) -> None:
        self._asking.cancel()
        self._watched = [one for one in checkpoints if all(isinstance(file.path, Path) for file in one.files)]
        self._told = []

    def _look(self) -> None:
        if (watched := self._watched) and not self._asking.progress:
            self._asking.start(
                lambda progress: [change for one in watched for change in one.changed_files()], self._tell
            )

    def _tell(self, changes: list[tuple[Location, FileChange]]) -> None:
        if changes and changes != self._told:
            path, change = changes[0]
            self.changed.emit(f"{path.name} has been {change} since it was opened.")
        self._told = changes
