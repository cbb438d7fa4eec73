"""The model's map, coloured by what the optimizer does to each layer, and the coming learning rates."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Literal

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget

from explorer.analysis.model_map.cells import Cell
from explorer.core.messages import tr
from explorer.documents.optimizer.mapping import Figure, OptimizerMap
from explorer.edits.edited import Edited
from explorer.gui.plots.lazy_plots import PlotPlace, preload
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import ChipRow
from explorer.gui.widgets.model_map import ModelMapView
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.schedulers.discovery import driving
from explorer.training.schedulers.forecast import forecast

if TYPE_CHECKING:
    from explorer.gui.plots.lines import LinesPlot, Series

_VIEWS: dict[Figure | Literal["schedule"], str] = {
    "lr": tr("lr ×"),
    "decay": tr("decay ×"),
    # TRANSLATORS: of a weight.
    "trained": tr("trained"),
    # TRANSLATORS: the size of a weight's next update, relative to the weight.
    "update": tr("update"),
    "schedule": tr("schedule"),
}


class ChartsCard(Card):
    # The positions of a cell's parameters.
    slots_chosen = Signal(object)

    def __init__(self) -> None:
        self.which = ChipRow(tr("What the chart shows"), _VIEWS)
        self.map = ModelMapView(tr("Model map"), tr("Click a layer to find its group"))
        self.schedule: PlotPlace[LinesPlot] = PlotPlace(_schedule_plot)
        self._views = QStackedWidget()
        self._views.addWidget(self.map)
        self._views.addWidget(self.schedule)
        super().__init__(tr("Model map"), (self._views, 1), beside=self.which)
        self._forecasting = Latest(self, lambda error: self.schedule.say(str(error)))
        self._mapping = Latest(self, lambda error: self.map.show_statement(str(error)))
        self._shown: tuple[Edited, Optimizer] | None = None
        self._group: Group | None = None
        self._mapped: OptimizerMap | None = None
        self._found: set[int] = set()
        self.map.describe = self._reading
        self.map.chosen.connect(self._choose)
        self.which.chosen.connect(self._turn)

    def show_optimizer(self, edited: Edited, optimizer: Optimizer, group: Group | None) -> None:
        """The schedule is that of `group`."""
        is_new = self._shown is None or self._shown[1] is not optimizer
        self._shown, self._group = (edited, optimizer), group
        if is_new or self.which.current == "schedule":
            self._work_out()

    def ring(self, slots: list[int]) -> None:
        self._found = set(slots)
        if mapped := self._mapped:
            cells = mapped.map.cells if slots else []
            self.map.select(cell for cell in cells if any(at in self._found for at in mapped.slots_in(cell)))

    def _turn(self) -> None:
        is_schedule = self.which.current == "schedule"
        self._views.setCurrentWidget(self.schedule if is_schedule else self.map)
        self.show_title(tr("Coming rates") if is_schedule else tr("Model map"))
        self._work_out()

    def _work_out(self) -> None:
        assert self._shown is not None
        edited, optimizer = self._shown
        figure = self.which.current or "lr"
        if figure == "schedule":
            self._forecast(edited, optimizer)
            return
        if figure == "update":
            self.map.show_statement(tr("Reading the weights and buffers…"))
        self._mapping.start(partial(OptimizerMap, edited, optimizer, figure), self._show_map)

    def _show_map(self, mapped: OptimizerMap) -> None:
        self._mapped = mapped
        if mapped.map.cells:
            self.map.show_map(mapped.map, mapped.colouring)
            self.ring(list(self._found))
        else:
            self.map.show_statement(tr("The parameters have no names, so there is no map of them."))

    def _reading(self, cell: Cell) -> str:
        return self._mapped.reading(cell) if self._mapped else cell.name

    def _choose(self, cell: Cell) -> None:
        if self._mapped and self._mapping.progress is None:
            self.slots_chosen.emit(self._mapped.slots_in(cell))

    def _forecast(self, edited: Edited, optimizer: Optimizer) -> None:
        group, schedulers = self._group, driving(edited.checkpoint, optimizer)
        if group is None or not schedulers:
            self._forecasting.cancel()
            self.schedule.say(
                tr(
                    "No schedule is saved for this optimizer, so the coming rates are up to the script or "
                    "its config."
                )
            )
            return
        self._forecasting.start(
            lambda progress: _coming_rates(edited, optimizer, group),
            partial(self._show_rates, group.number, schedulers[0].title),
        )

    def _show_rates(self, group_number: int, scheduler_title: str, series: list[Series]) -> None:
        if not series:
            self.schedule.say(
                tr(
                    "The rates of this {scheduler} depend on the script or on metrics, so the file does not "
                    "determine them.",
                    scheduler=scheduler_title,
                )
            )
            return
        plot = self.schedule.plot()
        plot.show_series(series)
        plot.readout.setText(tr("Group {number}: lr by coming step", number=group_number))


def _schedule_plot() -> LinesPlot:
    hint = tr("lr over the coming scheduler steps")
    plot: LinesPlot = preload("lines").LinesPlot(tr("Coming rates"), hint, "coming_rates")
    return plot


def _coming_rates(edited: Edited, optimizer: Optimizer, group: Group) -> list[Series]:
    """Empty if the file does not determine them."""
    series = preload("lines").Series
    after = forecast(driving(edited.checkpoint, optimizer), group)
    if not after:
        return []
    before = _unedited_rates(edited, optimizer, group, len(after) - 1)
    if before and before != after:
        # TRANSLATORS: a chart's legend, for the rates before and after the edits.
        return [series(tr("before"), before, "muted", "dashed"), series(tr("after"), after)]
    return [series(tr("lr"), after)]


def _unedited_rates(edited: Edited, optimizer: Optimizer, group: Group, steps: int) -> list[float] | None:
    """Of the group that this one's first parameter came from."""
    original = next((one for one in optimizers(edited.original) if one.path == optimizer.path), None)
    if original is None or not group.size:
        return None
    for slot in original.slots:
        if slot.key == group.fields["params"][0]:
            return forecast(driving(edited.original, original), original.groups[slot.group], steps)
    return None
