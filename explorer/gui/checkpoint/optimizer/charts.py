"""The coming learning rates before and after the edits, and the per-layer chart."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget

from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.edits.edited import Edited
from explorer.gui.plots.lazy_plots import PlotPlace, preload
from explorer.gui.tasks.background import Latest
from explorer.training.naming.names import namings
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.schedulers.discovery import driving
from explorer.training.schedulers.forecast import forecast

if TYPE_CHECKING:
    from explorer.gui.plots.lines import LinesPlot, Series


class ChartsPane(QTabWidget):
    path_wanted = Signal(str)

    def __init__(self) -> None:
        super().__init__(documentMode=True)
        self.schedule: PlotPlace[LinesPlot] = PlotPlace(_schedule_plot)
        self.layers: PlotPlace[LinesPlot] = PlotPlace(self._layers_plot)
        self.addTab(self.schedule, tr("Schedule"))
        self.addTab(self.layers, tr("Layers"))
        self._forecasting = Latest(self, lambda error: self.schedule.say(str(error)))
        self._measuring = Latest(self, lambda error: self.layers.say(str(error)))
        self._shown: tuple[Edited, Optimizer] | None = None
        self._measured: Optimizer | None = None
        self.currentChanged.connect(self._measure_layers_if_seen)

    def show_group(self, edited: Edited, optimizer: Optimizer, group: Group | None) -> None:
        self._shown = edited, optimizer
        self._measure_layers_if_seen()
        schedulers = driving(edited.checkpoint, optimizer)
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

    def _layers_plot(self) -> LinesPlot:
        hint = tr("By parameter. Click one to see it.")
        plot: LinesPlot = preload("lines").LinesPlot(tr("Layers"), hint, "layers")
        plot.clicked.connect(self._show_parameter)
        return plot

    def _measure_layers_if_seen(self) -> None:
        if self._shown is None or self.currentWidget() is not self.layers:
            return
        edited, optimizer = self._shown
        if optimizer is not self._measured:
            self._measured = optimizer
            self.layers.say(tr("Reading the weights and buffers…"))
            self._measuring.start(partial(_layer_norms, edited, optimizer), self._show_layers)

    def _show_layers(self, measured: tuple[list[Series], list[str]]) -> None:
        series, names = measured
        if series:
            self.layers.plot().show_series(series, names=names, log=True)
        else:
            self.layers.say(tr("There are no weights or momentum to measure."))

    def _show_parameter(self, position: int) -> None:
        assert self._shown is not None
        edited, optimizer = self._shown
        name = namings(edited.checkpoint)[optimizer].names[position]
        path = name.weight.path if name and name.weight else optimizer.slots[position].path
        if path:
            self.path_wanted.emit(path)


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


def _layer_norms(edited: Edited, optimizer: Optimizer, progress: Progress) -> tuple[list[Series], list[str]]:
    """The curves that have a value, and the parameters' names."""
    from explorer.analysis.measures.updates import parameter_norms

    series = preload("lines").Series
    measured = parameter_norms(optimizer, namings(edited.checkpoint)[optimizer], progress)
    curves = [
        series(tr("weight norm"), [one.weight_norm for one in measured], "blue", symbol="o"),
        series(tr("momentum norm"), [one.momentum_norm for one in measured], "orange", "dashed", "s"),
        series(tr("update / weight"), [one.relative_update for one in measured], "green", symbol="t"),
    ]
    return [curve for curve in curves if any(curve.values)], [one.name for one in measured]
