"""The coming learning rates before and after the edits, and the per-layer chart."""

from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget

from explorer.core.progress import Progress
from explorer.edits.apply import Edited
from explorer.gui.plots.lazy_plots import PlotPlace, preload
from explorer.gui.tasks.background import Latest
from explorer.training.naming.names import namings
from explorer.training.optimizers.finding import Group, Optimizer, optimizers
from explorer.training.schedulers.finding import driving
from explorer.training.schedulers.forecast import forecast

if TYPE_CHECKING:
    from explorer.gui.plots.lines import LinesPlot


class ChartsPane(QTabWidget):
    path_wanted = Signal(str)

    def __init__(self) -> None:
        super().__init__(documentMode=True)
        self.schedule: PlotPlace[LinesPlot] = PlotPlace(
            lambda: preload("lines").LinesPlot("Coming rates", "lr over the coming scheduler steps")
        )
        self.layers: PlotPlace[LinesPlot] = PlotPlace(self._layers_plot)
        self.addTab(self.schedule, "Schedule")
        self.addTab(self.layers, "Layers")
        self._forecasting = Latest(self, lambda error: self.schedule.say(str(error)))
        self._measuring = Latest(self, lambda error: self.layers.say(str(error)))
        self._subject: tuple[Edited, Optimizer] | None = None
        self._measured: Optimizer | None = None
        self.currentChanged.connect(self._draw_layers)

    def _layers_plot(self) -> "LinesPlot":
        plot: LinesPlot = preload("lines").LinesPlot("Layers", "By parameter. Click one to see it.")
        plot.clicked.connect(self._show_parameter)
        return plot

    def show_group(self, edited: Edited, optimizer: Optimizer, group: Group | None) -> None:
        self._subject = edited, optimizer
        self._draw_layers()
        scheduled = driving(edited.checkpoint, optimizer)
        if group is None or not scheduled:
            self._forecasting.cancel()
            self.schedule.say(
                "The file holds no scheduler for this optimizer, so the coming rates are up to the script."
            )
            return

        def work(progress: Progress) -> list[Any]:
            series = preload("lines").Series
            after = forecast(scheduled, group)
            before = _before(edited, optimizer, group, len(after) - 1) if after else None
            earlier = [series("before", before, "muted", "dashed")] if before and before != after else []
            return [*earlier, series("after" if earlier else "lr", after)] if after else []

        def show(series: list[Any]) -> None:
            if series:
                self.schedule.plot().show_series(series)
                self.schedule.plot().readout.setText(f"Group {group.number}: lr by coming step")
            else:
                self.schedule.say(
                    f"The rates of this {scheduled[0].kind} depend on the script or on metrics, so the "
                    "file does not determine them."
                )

        self._forecasting.start(work, show)

    def _draw_layers(self) -> None:
        if (
            self._subject is None
            or self.currentWidget() is not self.layers
            or self._measured is self._subject[1]
        ):
            return
        edited, optimizer = self._subject
        self._measured = optimizer
        self.layers.say("Reading the weights and buffers…")

        def work(progress: Progress) -> tuple[list[Any], list[str]]:
            from explorer.analysis.measures.updates import layers

            series, found = (
                preload("lines").Series,
                layers(optimizer, namings(edited.checkpoint)[optimizer], progress),
            )
            curves = [
                series("weight norm", [layer.weight_norm for layer in found], "blue", symbol="o"),
                series("momentum norm", [layer.momentum_norm for layer in found], "orange", "dashed", "s"),
                series("update / weight", [layer.relative_update for layer in found], "green", symbol="t"),
            ]
            return [curve for curve in curves if any(curve.values)], [layer.name for layer in found]

        def show(result: tuple[list[Any], list[str]]) -> None:
            curves, names = result
            if curves:
                self.layers.plot().show_series(curves, names=names, log=True)
            else:
                self.layers.say("There are no weights or momentum to measure.")

        self._measuring.start(work, show)

    def _show_parameter(self, position: int) -> None:
        assert self._subject is not None
        edited, optimizer = self._subject
        name = namings(edited.checkpoint)[optimizer].names[position]
        if path := name.weight.path if name and name.weight else optimizer.slots[position].path:
            self.path_wanted.emit(path)


def _before(edited: Edited, optimizer: Optimizer, group: Group, steps: int) -> list[float] | None:
    """The unedited rates of the group that this one's first parameter came from."""
    original = next((one for one in optimizers(edited.original) if one.path == optimizer.path), None)
    if original is None or not group.size:
        return None
    number = next((slot.group for slot in original.slots if slot.key == group.fields["params"][0]), None)
    return (
        None
        if number is None
        else forecast(driving(edited.original, original), original.groups[number], steps)
    )
