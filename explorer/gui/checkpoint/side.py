"""What stands beside the tree: the inspector for a tensor or a value, and otherwise the overview.

Each is built when it is first needed, so that the window's first paint does not wait for it.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer, Signal
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import QStackedWidget

from explorer.core.errors import CheckpointError
from explorer.documents.entries import Entry
from explorer.documents.loading import CheckpointContents
from explorer.gui.checkpoint.health.verdict import CHECKING, NOT_CHECKED, Verdict
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache

if TYPE_CHECKING:
    from explorer.documents.overview.part import Part
    from explorer.gui.checkpoint.inspector.panel import Inspector
    from explorer.gui.checkpoint.overview.pane import Overview

_NEXT_FRAME_MILLISECONDS = 10


def _tensor_paths(entry: Entry) -> list[str]:
    return [one.path for one in entry.tensors]


class SidePane(QStackedWidget):
    path_wanted = Signal(str)
    group_wanted = Signal(str, int)
    edit_wanted = Signal(object)
    action_wanted = Signal(str)
    back_wanted = Signal()
    failed = Signal(CheckpointError)

    def __init__(self, contents: CheckpointContents, statistics: StatisticsCache) -> None:
        super().__init__()
        self._contents = contents
        self._statistics = statistics
        self._verdict = NOT_CHECKED
        self._overview: Overview | None = None
        self._inspector: Inspector | None = None

    @property
    def overview(self) -> Overview:
        if self._overview is None:
            from explorer.gui.checkpoint.overview.pane import Overview

            self._overview = Overview(self._contents, self._statistics)
            self._overview.action_wanted.connect(self.action_wanted)
            self.show_health(self._verdict)
            self._add(self._overview)
        return self._overview

    @property
    def inspector(self) -> Inspector:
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

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self.count():
            QTimer.singleShot(_NEXT_FRAME_MILLISECONDS, self, self._fill)

    def _fill(self) -> None:
        if not self.count():
            self._turn_to_overview()

    def show_health(self, verdict: Verdict) -> None:
        self._verdict = verdict
        if self._overview:
            self._overview.show_health(verdict.figure, verdict.tone, verdict is CHECKING)

    def show_contents(self, contents: CheckpointContents) -> None:
        self._contents = contents
        self.overview.show_contents(contents)
        self._turn_to_overview()

    def show_entry(self, entry: Entry | None) -> None:
        """With None, the overview of the whole checkpoint."""
        if entry and (entry.dropped or not ((entry.nbytes or entry.ties) and entry.expandable)):
            self.inspector.inspect(self._contents.checkpoint, entry)
            self.setCurrentWidget(self.inspector)
        else:
            self.overview.show_part(self._part_of(entry) if entry else None)
            self._turn_to_overview()

    def _turn_to_overview(self) -> None:
        if self._inspector:
            self._inspector.clear()
        self.setCurrentWidget(self.overview)

    def _part_of(self, entry: Entry) -> Part:
        from explorer.documents.overview.part import Part
        from explorer.gui.checkpoint.inspector.facts import remarks_on, value_facts

        title = entry.path.removesuffix(".") or entry.name
        remarks = [value_facts(entry), *remarks_on(self._contents.checkpoint, entry.path)]
        return Part(title, entry.path, remarks, partial(_tensor_paths, entry))
