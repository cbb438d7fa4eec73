"""What the window needs from any tab."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location
from explorer.gui.tasks import memory


class Tab(QWidget):
    # Its name, readiness or modified mark has changed.
    changed = Signal()

    name = ""
    # For its tooltip.
    description = ""
    # What is typed in the filter while it is the current tab.
    query = ""
    # Whether it has something to show.
    ready = False
    # It says so itself, so that an empty window need not load the code of such a tab to ask.
    is_checkpoint = False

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

    @property
    def can_export(self) -> bool:
        return False

    def export(self) -> None:
        """What the window's Export button does while this tab is in front."""
        raise NotImplementedError

    def set_filter(self, query: str) -> None:
        self.query = query

    def reload(self) -> None:
        raise NotImplementedError

    def other_tab_changed(self) -> None:
        """For a tab that shows what another one holds."""

    def dispose(self) -> None:
        """Ends its work, and frees its memory and files."""
        memory.discard(self)
        memory.collect_soon()
