"""The Tensors page: the keys, and beside them the overview or the inspector."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QWidget

from explorer.core.errors import CheckpointError
from explorer.documents.loading import CheckpointContents
from explorer.gui.checkpoint.side import SidePane
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.checkpoint.tree.keys import KeysCard
from explorer.gui.widgets import layouts

if TYPE_CHECKING:
    from explorer.gui.checkpoint.inspector.panel import Inspector
    from explorer.gui.checkpoint.overview.pane import Overview


class TensorsPage(QWidget):
    edit_wanted = Signal(object)
    save_tensor_wanted = Signal(str)
    compare_wanted = Signal(str, str)
    failed = Signal(CheckpointError)

    def __init__(self, contents: CheckpointContents) -> None:
        super().__init__()
        self.statistics_cache = StatisticsCache(self, self.failed.emit)
        self.keys = KeysCard(contents, self.statistics_cache)
        self.tree = self.keys.tree
        self.side = SidePane(contents, self.statistics_cache)
        self.splitter = layouts.splitter("tensors", (self.keys, 44), (self.side, 56))
        layouts.column(self.splitter, on=self, margin=0)

        self.tree.current_changed.connect(self.side.show_entry)
        self.keys.edit_wanted.connect(self.edit_wanted)
        self.keys.save_tensor_wanted.connect(self.save_tensor_wanted)
        self.keys.compare_wanted.connect(self.compare_wanted)
        self.side.back_wanted.connect(self.show_overview)
        self.side.path_wanted.connect(self.reveal)
        self.side.edit_wanted.connect(self.edit_wanted)
        self.side.failed.connect(self.failed)
        self.setFocusProxy(self.tree)

    @property
    def overview(self) -> "Overview":
        return self.side.overview

    @property
    def inspector(self) -> "Inspector":
        return self.side.inspector

    def show_contents(self, contents: CheckpointContents) -> None:
        self.side.show_contents(contents)
        self.statistics_cache.find_faults(contents.outline.flat)
        self.keys.show_contents(contents)

    def set_filter(self, query: str) -> None:
        self.keys.set_filter(query)

    def reveal(self, path: str) -> None:
        self.keys.reveal(path)

    def show_overview(self) -> None:
        self.tree.deselect()
        self.side.show_entry(None)
        self.tree.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Only what no field has taken comes here."""
        if event.key() == Qt.Key.Key_Escape:
            self.show_overview()
        else:
            super().keyPressEvent(event)
