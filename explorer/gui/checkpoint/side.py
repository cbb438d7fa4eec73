"""What stands beside the tree: the inspector for a tensor or a value, and otherwise the overview."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget

from explorer.documents.loading import CheckpointContents
from explorer.documents.outline import Entry
from explorer.documents.overview.part import Part
from explorer.gui.checkpoint.inspector.facts import remarks_on, value_facts
from explorer.gui.checkpoint.inspector.panel import Inspector
from explorer.gui.checkpoint.overview.pane import Overview
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache


def _tensor_paths(entry: Entry) -> list[str]:
    return [one.path for one in entry.tensors]


class SidePane(QStackedWidget):
    path_wanted = Signal(str)
    back_wanted = Signal()

    def __init__(self, contents: CheckpointContents, statistics: StatisticsCache) -> None:
        super().__init__()
        self._checkpoint = contents.checkpoint
        self.overview = Overview(contents, statistics)
        self.inspector = Inspector(statistics)
        for pane in (self.overview, self.inspector):
            self.addWidget(pane)
            pane.path_wanted.connect(self.path_wanted)
            pane.heading.back_wanted.connect(self.back_wanted)

    def show_contents(self, contents: CheckpointContents) -> None:
        self._checkpoint = contents.checkpoint
        self.inspector.clear()
        self.overview.show_contents(contents)
        self.setCurrentWidget(self.overview)

    def show_entry(self, entry: Entry | None) -> None:
        """With None, the overview of the whole checkpoint."""
        if entry and (entry.dropped or not (entry.nbytes and entry.expandable)):
            self.inspector.inspect(self._checkpoint, entry)
            self.setCurrentWidget(self.inspector)
            return
        self.inspector.clear()
        self.overview.show_part(self._part_of(entry) if entry else None)
        self.setCurrentWidget(self.overview)

    def _part_of(self, entry: Entry) -> Part:
        title = entry.path.removesuffix(".") or entry.name
        remarks = [value_facts(entry), *remarks_on(self._checkpoint, entry.path)]
        return Part(title, entry.path, remarks, partial(_tensor_paths, entry))
