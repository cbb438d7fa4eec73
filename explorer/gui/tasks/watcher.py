"""Notices when training replaces, truncates or deletes a file that is open."""

from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QWidget

from explorer.core.checkpoint import Checkpoint
from explorer.core.files import FileChange
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.paths import Location
from explorer.gui.tasks.background import Latest

# Change notifications do not cross network file systems, where runs usually are.
POLL_MILLISECONDS = 2000


class FileWatcher(QObject):
    """Tells of each change once, while `owner` is in view. A URL is never asked unprompted."""

    # With a sentence that says what has changed.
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
        watched = self._watched
        if watched and not self._asking.progress:
            self._asking.start(
                lambda progress: list(
                    dict.fromkeys(change for one in watched for change in one.changed_files())
                ),
                self._tell,
            )

    def _tell(self, changes: list[tuple[Location, FileChange]]) -> None:
        if changes and changes != self._told:
            others = tr_count(
                "{count:,} more file has changed.", "{count:,} more files have changed.", len(changes) - 1
            )
            self.changed.emit(sentences(_in_words(*changes[0]), others if len(changes) > 1 else None))
        self._told = changes


def _in_words(path: Location, change: FileChange) -> str:
    if change == "replaced":
        return tr("{name} has been replaced since it was opened.", name=path.name)
    if change == "truncated":
        return tr("{name} has been truncated since it was opened.", name=path.name)
    return tr("{name} has been deleted since it was opened.", name=path.name)
