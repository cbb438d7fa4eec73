"""What stands beside the tree: the inspector for a tensor or a value, and otherwise the overview."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget

from explorer.core.errors import CheckpointError
from explorer.documents.loading import CheckpointContents
from explorer.documents.outline import Entry
from explorer.documents.overview.part import Part
from explorer.gui.checkpoint.inspector.facts import remarks_on, value_facts
from explorer.gui.checkpoint.overview.pane import Overview
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache

if TYPE_CHECKING:
    from explorer.gui.checkpoint.inspector.panel import Inspector


def _tensor_paths(entry: Entry) -> list[str]:
    return [one.path for one in entry.tensors]


class SidePane(QStackedWidget):
    path_wanted = Signal(str)
    group_wanted = Signal(str, int)
    edit_wanted = Signal(object)
    back_wanted = Signal()
    failed = Signal(CheckpointError)

    def __init__(self, contents: CheckpointContents, statistics: StatisticsCache) -> None:
        super().__init__()
        self._checkpoint = contents.checkpoint
        self._statistics = statistics
        self._inspector: Inspector | None = None
        self.overview = Overview(contents, statistics)
        self._add(self.overview)

    @property
    def inspector(self) -> Inspector:
        """It is built when it is first needed, so that the window's first paint does not wait for it."""
        if self._inspector is None:
            from explorer.gui.checkpoint.inspector.panel import Inspector

            self._inspector = Inspector(self._statistics)
            self._inspector.group_wanted.connect(self.group_wanted)
            self._inspector.edit_wanted.connect(self.edit_wanted)
            self._add(self._inspector)
        return self._inspector

    def _add(self, pane: Overview | Inspector) -> None:
        self.addWidget(pane)
        pane.path_wanted.connect(self.path_wanted)
        pane.failed.connect(self.failed)
        pane.heading.back_wanted.connect(self.back_wanted)

    def show_contents(self, contents: CheckpointContents) -> None:
        self._checkpoint = contents.checkpoint
        self.overview.show_contents(contents)
        self._turn_to_overview()

    def show_entry(self, entry: Entry | None) -> None:
        """With None, the overview of the whole checkpoint."""
        if entry and (entry.dropped or not (entry.nbytes and entry.expandable)):
            self.inspector.inspect(self._checkpoint, entry)
            self.setCurrentWidget(self.inspector)
        else:
            self.overview.show_part(self._part_of(entry) if entry else None)
            self._turn_to_overview()

    def _turn_to_overview(self) -> None:
        if self._inspector:
            self._inspector.clear()
        self.setCurrentWidget(self.overview)

    def _part_of(self, entry: Entry) -> Part:
        title = entry.path.removesuffix(".") or entry.name
        remarks = [value_facts(entry), *remarks_on(self._checkpoint, entry.path)]
        return Part(title, entry.path, remarks, partial(_tensor_paths, entry))
