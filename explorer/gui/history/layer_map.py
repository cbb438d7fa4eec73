"""The card that shows how far each layer moved at each checkpoint, or offers to find that out."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget

from explorer.analysis.history.run_history import RunHistory
from explorer.analysis.model_map.cells import Cell
from explorer.analysis.model_map.colouring import Colouring
from explorer.core import text
from explorer.core.messages import tr, tr_count
from explorer.core.progress import Progress
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls, layouts
from explorer.gui.widgets.cards import Card, Statement
from explorer.gui.widgets.chips import ChipRow
from explorer.gui.widgets.model_map import ModelMapView
from explorer.gui.widgets.tokens import WIDE

if TYPE_CHECKING:
    from explorer.analysis.history.diagnosis import Diagnosis
    from explorer.analysis.history.run_map import Rows, RunMap, Since


class LayerMap(Card):
    # With the checkpoint of the cell that was clicked.
    chosen = Signal(object)

    def __init__(self, run: RunHistory, diagnose: Callable[[], None]) -> None:
        self.rows: ChipRow[Rows] = ChipRow(tr("Rows of the map"))
        self.since: ChipRow[Since] = ChipRow(
            tr("What the change is measured from"),
            # TRANSLATORS: a layer's change since the previous checkpoint, and since the first one.
            {"previous": tr("Since previous"), "first": tr("Since first")},
        )
        self.view = ModelMapView(
            tr("Change by layer and checkpoint"),
            tr("Parameters only. Compare also shows BatchNorm statistics"),
        )
        self.statement = Statement()
        self._pages = QStackedWidget()
        self._pages.addWidget(self.statement)
        self._pages.addWidget(self.view)
        super().__init__(
            tr("Relative change"), (self._pages, 1), beside=layouts.row(self.rows, self.since, spacing=WIDE)
        )
        self._run = run
        self._diagnose = diagnose
        self._diagnosis: Diagnosis | None = None
        self.shown: RunMap | None = None
        self._drawing = Latest(self, lambda error: self._say(str(error)))
        self.rows.chosen.connect(self._draw)
        self.since.chosen.connect(self._draw)
        self.view.chosen.connect(self._choose)
        self._say(tr("Listing…"))

    @property
    def busy(self) -> bool:
        return self._drawing.progress is not None

    def refresh(self) -> None:
        run = self._run
        if len(run.line) < 2:
            self._say(tr("No weights to compare yet."), tr("That takes two checkpoints of one run."))
        elif not run.wants_diagnosis:
            cost = tr("That reads the weights in {size} of checkpoints.", size=text.size(run.size))
            self._say(tr("Did the run diverge?"), cost, offer=True)
        elif run.diagnosis is None:
            # While a new checkpoint is read, the map of the others stays.
            if self.shown is None:
                self._say(tr("Reading the weights of each checkpoint…"))
        elif run.diagnosis is not self._diagnosis:
            self._diagnosis = run.diagnosis
            self._offer_rows(run.diagnosis)
            self._draw()

    def _say(self, title: str, detail: str = "", offer: bool = False) -> None:
        self._drawing.cancel()
        self.shown = self._diagnosis = None
        buttons = [controls.button(tr("Diagnose"), self._diagnose, primary=True)] if offer else []
        self.statement.tell(title, detail, *buttons)
        self._show_page(has_map=False)

    def _show_page(self, has_map: bool) -> None:
        self._pages.setCurrentWidget(self.view if has_map else self.statement)
        self.rows.setVisible(has_map)
        self.since.setVisible(has_map)

    def _offer_rows(self, diagnosis: Diagnosis) -> None:
        # TRANSLATORS: the rows of a map: a model's repeated blocks, or its single layers.
        titles: dict[Rows, str] = {"blocks": tr("Blocks"), "layers": tr("Layers")}
        if diagnosis.divergence and (count := len(diagnosis.divergence.layers)):
            titles["hit"] = tr_count("{count:,} diverged layer", "{count:,} diverged layers", count)
        self.rows.show_choices(titles)

    def _draw(self) -> None:
        diagnosis, rows, since = self._run.diagnosis, self.rows.current, self.since.current
        if diagnosis is None or rows is None or since is None:
            return
        moves = self._run.movements

        def work(progress: Progress) -> RunMap:
            # It needs numpy, which is not loaded on the window's thread.
            from explorer.analysis.history.run_map import run_map

            return run_map(diagnosis, moves, rows, since)

        self._drawing.start(work, self._show)

    def _show(self, made: RunMap) -> None:
        self.shown = made
        self.view.show_map(made.map, Colouring(made.figures, _spelled))
        self._show_page(has_map=True)
        self.view.select(made.onset)

    def _choose(self, cell: Cell) -> None:
        if self.shown:
            self.chosen.emit(self.shown.columns[cell.column][-1])


def _spelled(change: float) -> str:
    # TRANSLATORS: in the legend of a map, for a layer whose buffers may still have changed.
    return text.number(change, 3) if change else tr("same parameters")
