"""The files and URLs that are dropped on a widget."""

from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QMimeData
from PySide6.QtGui import QDragEnterEvent

from explorer.core.errors import CheckpointError
from explorer.core.paths import Location, as_location
from explorer.core.urls import is_url


def dropped_locations(dropped: QMimeData) -> list[Location]:
    found: list[Location] = []
    for url in dropped.urls():
        spelled = bytes(url.toEncoded().data()).decode()
        if url.isLocalFile():
            found.append(Path(url.toLocalFile()))
        elif is_url(spelled):
            with suppress(CheckpointError):
                found.append(as_location(spelled))
    return found


class DropTarget:
    """For a widget whose dropEvent takes `dropped_locations`. It comes before Qt's class among the bases."""

    takes_several_at_once = True

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        count = len(dropped_locations(event.mimeData()))
        if count == 1 or (count and self.takes_several_at_once):
            event.acceptProposedAction()
