"""The overview's model map, with the choice of its weights and of what it is coloured by."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import Signal

from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.core.messages import joined, tr, tr_count
from explorer.core.progress import Progress
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.tasks import memory
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Card, Statement
from explorer.gui.widgets.chips import ChipRow
from explorer.gui.widgets.running import RunningBar
from explorer.gui.widgets.tokens import TITLE

if TYPE_CHECKING:
    from explorer.analysis.model_map.cells import Cell
    from explorer.analysis.model_map.colouring import Colouring
    from explorer.documents.overview.mapped import Mapped
    from explorer.documents.overview.measures import Measure
    from explorer.documents.overview.survey import Survey
    from explorer.gui.widgets.model_map import ModelMapView


class MapCard(Card):
    """It reads no values unless the user chooses a measure that needs them."""

    path_wanted = Signal(str)

    def __init__(self, statistics: StatisticsCache) -> None:
        self.measures: ChipRow[Measure] = ChipRow(tr("Colour the map by"))
        self.sets: ChipRow[str] = ChipRow(tr("Set of weights"))
        self.problem = Banner()
        self._waiting = Statement(detail=tr("Laying out the model…"))
        super().__init__("", self.problem, (self._waiting, 1))
        self._title = labels.Label(tr("Model map"), bold=True, scale=TITLE)
        self.body.insertLayout(0, layouts.row(self._title, self.sets, None, self.measures))
        self._statistics = statistics
        self._mapped: Mapped | None = None
        # What the user has chosen, and what the map has now.
        self.chosen: Measure | None = None
        self._shown: Measure | None = None
        self._is_scanned_elsewhere = self._waits_for_scan = self._is_reading = False
        self._view: ModelMapView | None = None
        self.work = Latest(self, self._fail)
        self.running = RunningBar(self.work, tr("Reading the values"))
        self.body.insertWidget(2, self.running)
        self.sets.hide()
        self.running.cancelled.connect(self._keep_what_is_shown)
        self.measures.chosen.connect(self._choose)

    @property
    def view(self) -> ModelMapView:
        """It is built for the first map, so that the window's first paint does not wait for it."""
        if self._view is None:
            from explorer.gui.widgets.model_map import ModelMapView

            self._view = ModelMapView(tr("Model map"), tr("Click a cell to open its tensor"))
            self._view.describe = self._describe
            self._view.chosen.connect(self._open)
            self._waiting.hide()
            self.body.addWidget(self._view, 1)
        return self._view

    def show_sets(self, titles: dict[str, str]) -> None:
        """Several take the title's place. The choice among them outlasts an overview that has none."""
        if titles:
            self.sets.show_choices(titles)
        self.sets.setVisible(len(titles) > 1)
        self._title.setVisible(len(titles) < 2)

    def show_map(self, survey: Survey) -> None:
        memory.release(self._mapped)
        self._mapped = survey.mapped
        self.measures.show_choices({one: one.label for one in survey.measures})
        for one, chip in self.measures.chips.items():
            chip.setToolTip(labels.tip(one.meaning))
        self.measures.setVisible(bool(survey.mapped.tensors))
        self._waits_for_scan = False
        self._draw(survey.measure, survey.colouring)
        # Since the survey was made, a scan may have ended or the user may have chosen otherwise.
        self._colour(may_read=False)

    def follow_scan(self, is_running: bool) -> None:
        """While the health check reads the values, the map waits for its figures."""
        has_ended = self._is_scanned_elsewhere and not is_running
        self._is_scanned_elsewhere = is_running
        if has_ended and not self._is_reading:
            self._colour(may_read=self._waits_for_scan)

    def _choose(self, measure: Measure) -> None:
        self.chosen = measure
        self._waits_for_scan = self._is_scanned_elsewhere and measure.reads == "weights"
        if self._waits_for_scan:
            self.view.show_statement(tr("Reading every value…"))
        self._colour(may_read=not self._waits_for_scan)

    def _colour(self, may_read: bool) -> None:
        self.work.cancel()
        self.problem.hide()
        self._is_reading = False
        mapped, statistics, offered = self._mapped, self._statistics, list(self.measures.chips)
        if mapped is None:
            return
        measure = self.chosen if self.chosen and self.chosen in offered else offered[0]
        if measure == self._shown and self.view.canvas.map is mapped.map:
            return

        def work(progress: Progress) -> Colouring | None:
            if not may_read and not measure.is_ready(mapped, statistics.known):
                return None
            colouring = measure.colouring(mapped, statistics.known, progress)
            statistics.mark_faults((mapped.paths[name], tensor) for name, tensor in mapped.tensors.items())
            return colouring

        self.work.start(work, lambda colouring: self._draw(measure, colouring) if colouring else None)
        self._is_reading = may_read
        if may_read:
            self.running.watch()

    def _draw(self, measure: Measure, colouring: Colouring) -> None:
        assert self._mapped is not None
        self._shown, self._is_reading = measure, False
        self.measures.choose(measure)
        self.view.show_map(self._mapped.map, colouring)
        self._statistics.changed.emit()

    def _keep_what_is_shown(self) -> None:
        self.chosen = self._shown
        self.measures.choose(self._shown)
        self._colour(may_read=False)

    def _fail(self, error: CheckpointError) -> None:
        self._keep_what_is_shown()
        self.problem.error(error)

    def _describe(self, cell: Cell) -> str:
        assert self._mapped is not None
        if len(cell.main) == 1:
            held = text.shape(self._mapped.tensors[cell.main[0]].shape)
        else:
            held = tr_count("{count:,} tensor", "{count:,} tensors", len(cell.keys))
        return joined(" · ", [cell.name, held, self.view.canvas.colouring.reading(cell)])

    def _open(self, cell: Cell) -> None:
        """A tensor with a NaN or an Inf comes before the cell's main one."""
        assert self._mapped is not None
        tensors = self._mapped.tensors
        faulty = (name for name in (*cell.main, *cell.keys) if self._statistics.is_faulty(tensors[name]))
        self.path_wanted.emit(self._mapped.paths[next(faulty, cell.main[0])])
