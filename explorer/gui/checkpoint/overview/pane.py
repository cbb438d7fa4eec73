"""Says what a checkpoint is, or one of its modules: figures, the map, the bytes, and what to do next."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from explorer.analysis.summary import SHARE_LABELS
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.documents.loading import CheckpointContents
from explorer.documents.overview import figures
from explorer.documents.overview.part import Part
from explorer.gui.checkpoint.after_painting import after_painting
from explorer.gui.checkpoint.overview.details import DetailsCard
from explorer.gui.checkpoint.overview.map_card import MapCard
from explorer.gui.checkpoint.overview.shares import SharesBar
from explorer.gui.checkpoint.overview.tiles import Tiles
from explorer.gui.checkpoint.selection_title import SelectionTitle
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import layouts
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.flow import Flow
from explorer.gui.widgets.tokens import MARGIN, TIGHT

if TYPE_CHECKING:
    from explorer.documents.overview.survey import Survey

# In the units in which a row of the map counts two.
_AROUND_THE_MAP = 6
_ACTIONS = {
    "merge": tr("Merge into its base…"),
    "export": tr("Export clean weights…"),
    "fit": tr("Fit to another model…"),
    "apply_lora": tr("Apply a LoRA…"),
    "compare": tr("Compare with…"),
    "history": tr("History"),
}


class Overview(QWidget):
    # With "health", or a key of `_ACTIONS`.
    action_wanted = Signal(str)
    path_wanted = Signal(str)
    failed = Signal(CheckpointError)

    def __init__(self, contents: CheckpointContents, statistics: StatisticsCache) -> None:
        super().__init__()
        self._contents = contents
        self._statistics = statistics
        self._part: Part | None = None
        # Kept while a part is shown, so that the way back is quick.
        self._whole: Survey | None = None
        self.heading = SelectionTitle()
        self.tiles = Tiles()
        self.map = MapCard(statistics)
        self.details = DetailsCard()
        self.file_shares = SharesBar(tr("The bytes of the file"), "muted")
        self.shares = SharesBar(tr("The bytes of the weights"), "accent")
        self.next_steps = {
            key: Chip(title, partial(self.action_wanted.emit, key)) for key, title in _ACTIONS.items()
        }
        self._actions = Flow(*self.next_steps.values())
        bars = layouts.column((self.shares, 2), (self.file_shares, 1), spacing=TIGHT)
        below = layouts.row((Card(tr("Where the bytes go"), (bars, 1)), 1), (self.details, 1), spacing=MARGIN)
        self._below = QWidget()
        self._below.setLayout(below)
        self._below.setMinimumHeight(self.details.least_height)
        self._column = layouts.column(
            self.heading, self.tiles, (self.map, 1), self._below, self._actions, on=self, spacing=MARGIN
        )
        self._work = Latest(self, self.failed.emit)
        self._painted = after_painting(self, self._survey)

        self.tiles.health.clicked.connect(partial(self.action_wanted.emit, "health"))
        self.map.sets.chosen.connect(self._survey)
        self.map.path_wanted.connect(self.path_wanted)
        self.details.path_wanted.connect(self.path_wanted)
        self.heading.hide()
        self.tiles.show_figures(figures.of_file(contents), with_health=True)
        self._show_shares({}, with_file=True)
        self._offer_actions(is_adapter=False)
        self._painted.start()

    @property
    def busy(self) -> bool:
        return self._painted.isActive() or bool(self._work.progress or self.map.work.progress)

    def show_contents(self, contents: CheckpointContents) -> None:
        memory.release(self._whole)
        self._contents, self._part, self._whole = contents, None, None
        self._work.cancel()
        self._painted.start()

    def show_part(self, part: Part | None) -> None:
        """With None, the whole checkpoint."""
        if part is self._part:
            return
        self._part = part
        self._work.cancel()
        if part is None and self._whole:
            self._painted.stop()
            self._show(None, self._whole)
        else:
            self._painted.start()

    def show_health(self, label: str, tone: str, scanning: bool) -> None:
        self.tiles.health.tell(label, tone)
        self.map.follow_scan(scanning)

    def _survey(self) -> None:
        asked = self._contents, self._part, self.map.sets.current, self.map.chosen, self._statistics.known

        def work(progress: Progress) -> Survey:
            from explorer.documents.overview.survey import survey

            return survey(*asked)

        self._work.start(work, partial(self._show, self._part))

    def _show(self, part: Part | None, survey: Survey) -> None:
        self.heading.setVisible(part is not None)
        self._actions.setVisible(part is None)
        if part:
            self.heading.tell(part.title, *part.remarks)
        else:
            memory.release(self._whole)
            self._whole = survey
            self._offer_actions(survey.description.is_adapter)
        self.tiles.show_figures(survey.description.figures, with_health=part is None)
        self.map.show_sets(survey.sets)
        self.map.show_map(survey)
        self._share_height(survey)
        self.details.show_lists(survey.description.details)
        self._show_shares(survey.mapped.nbytes, with_file=part is None)

    def _show_shares(self, of_tensors: Mapping[str, int], with_file: bool) -> None:
        of_file = self._contents.summary.shares
        self.file_shares.show_sizes({SHARE_LABELS[kind]: size for kind, size in of_file.items()})
        self.shares.show_sizes(of_tensors)
        self.shares.setVisible(bool(self.shares.shares))
        self.file_shares.setVisible(
            with_file and (len(self.file_shares.shares) > 1 or not self.shares.shares)
        )

    def _share_height(self, survey: Survey) -> None:
        """A map of few rows leaves room to the lists."""
        rows = sum(len(panel.rows) for panel in survey.mapped.map.panels) + len(survey.mapped.map.strip) // 4
        self._column.setStretchFactor(self.map, _AROUND_THE_MAP + 2 * rows)
        self._column.setStretchFactor(self._below, _AROUND_THE_MAP)

    def _offer_actions(self, is_adapter: bool) -> None:
        has_weights = self._contents.summary.shares["weights"] > 0
        phrases = self._contents.summary.phrases
        offered = {
            "merge": is_adapter,
            "export": has_weights,
            "fit": has_weights and not is_adapter,
            "apply_lora": has_weights and not is_adapter,
            "compare": True,
            "history": isinstance(self._contents.checkpoint.path, Path)
            and bool(phrases.progress or phrases.optimizers),
        }
        for key, chip in self.next_steps.items():
            chip.setVisible(offered[key])
