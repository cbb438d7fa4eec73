"""How a run's learning rate, metrics and layers moved, by step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QComboBox, QWidget

from explorer.analysis.history.saved import SavedCheckpoint
from explorer.core import text
from explorer.core.messages import tr
from explorer.documents.run_history import RunHistory, metric_names
from explorer.gui.plots.lazy_plots import PlotPlace, preload
from explorer.gui.widgets import labels, layouts

if TYPE_CHECKING:
    from explorer.gui.plots.lines import LinesPlot  # noqa: F401 - the base class names it in a string

# By name, with a value or None for each step.
Curves = dict[str, list[float | None]]

_STYLES = [
    (tint, style, symbol)
    for style in ("line", "dashed")
    for tint, symbol in (("blue", "o"), ("orange", "s"), ("green", "t"))
]


class _RunChart(PlotPlace["LinesPlot"]):
    def __init__(self, name: str, hint: str, file_stem: str, when_empty: str) -> None:
        super().__init__(lambda: preload("lines").LinesPlot(name, hint, file_stem))
        self._when_empty = when_empty
        self._drawn: tuple[Curves, list[int]] | None = None

    def show_curves(self, curves: Curves, steps: list[int]) -> bool:
        """True if it had to plot them, which is slow."""
        if self._drawn == (curves, steps):
            return False
        self._drawn = curves, steps
        if all(value is None for values in curves.values() for value in values):
            self.say(self._when_empty)
            return False
        series = [
            preload("lines").Series(name, values, *style)
            for (name, values), style in zip(curves.items(), _STYLES, strict=False)
        ]
        self.plot().show_series(series, steps)
        return True


class RunCharts(QWidget):
    def __init__(self, run: RunHistory) -> None:
        super().__init__()
        self._run = run
        self.which_metric = self._choice(tr("Metric"))
        self.which_layer = self._choice(tr("Layer"))
        self.rates = _RunChart(tr("Rates"), tr("lr by step"), "rates", tr("No learning rate was found."))
        self.metrics = _RunChart(tr("Metrics"), tr("By step"), "metrics", tr("No metrics were found."))
        self.drift = _RunChart(
            tr("Drift"), tr("‖now − first‖ / ‖first‖"), "drift", tr("No weights to compare yet.")
        )
        rates_pane = self._pane(tr("Learning rate"), None, self.rates)
        self._metrics_pane = self._pane(tr("Metric"), self.which_metric, self.metrics)
        drift_pane = self._pane(tr("Drift"), self.which_layer, self.drift)
        panes = layouts.splitter(
            "history-plots", (rates_pane, 28), (self._metrics_pane, 28), (drift_pane, 44)
        )
        layouts.column(panes, on=self)
        self._drawing = QTimer(self, singleShot=True)
        self._drawing.timeout.connect(self._draw)

    @property
    def busy(self) -> bool:
        return self._drawing.isActive()

    def draw_within(self, milliseconds: int) -> None:
        """Unless a drawing is due already. The plots must have been preloaded."""
        if not self._drawing.isActive():
            self._drawing.start(milliseconds)

    def _choice(self, name: str) -> QComboBox:
        box = QComboBox()
        box.setAccessibleName(name)
        box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        box.activated.connect(self._draw)
        return box

    def _pane(self, title: str, box: QComboBox | None, chart: _RunChart) -> QWidget:
        heading = labels.Label(title, bold=True)
        # So that the plots line up, with a box above them or without.
        heading.setMinimumHeight(self.which_metric.sizeHint().height())
        return layouts.panel(layouts.row(heading, (box, 1) if box else None), (chart, 1), margin=2)

    def _draw(self) -> None:
        shown = [saved for saved in self._run.checkpoints if saved.step is not None] or self._run.checkpoints
        steps = [at if saved.step is None else saved.step for at, saved in enumerate(shown)]
        charts: list[tuple[_RunChart, Curves]] = [
            (self.rates, {"lr": [saved.lr for saved in shown]}),
            (self.metrics, self._metric_curves(shown)),
            (self.drift, self._drift_curves(shown)),
        ]
        for chart, curves in charts:
            if chart.show_curves(curves, steps):
                # One plot at a time, so that the window answers in between.
                self._drawing.start(1)
                return

    def _metric_curves(self, shown: list[SavedCheckpoint]) -> Curves:
        names = metric_names(shown)
        _offer(self.which_metric, [(text.printable(name), name) for name in names])
        self._metrics_pane.setVisible(bool(names))
        if not names:
            return {}
        chosen = self.which_metric.currentData()
        return {text.printable(chosen): [saved.metrics.get(chosen) for saved in shown]}

    def _drift_curves(self, shown: list[SavedCheckpoint]) -> Curves:
        drifts = [self._run.drift(saved) for saved in shown]
        last = next((drift for drift in reversed(drifts) if drift), {})
        choices: list[tuple[str, str | None]] = [(text.printable(name), name) for name in last]
        if choices:
            choices.insert(0, (tr("The layers that moved most"), None))
        _offer(self.which_layer, choices)
        chosen = self.which_layer.currentData()
        moved_most = sorted(last, key=lambda name: -last[name])[: len(_STYLES)]
        layers = moved_most if chosen is None else [chosen]
        return {name: [drift.get(name) for drift in drifts] for name in layers}


def _offer(box: QComboBox, choices: Sequence[tuple[str, str | None]]) -> None:
    """Each choice is a title and a value. The chosen value stays chosen."""
    values = [value for _, value in choices]
    if values != [box.itemData(number) for number in range(box.count())]:
        chosen = box.currentData()
        box.clear()
        for title, value in choices:
            box.addItem(title, value)
        box.setCurrentIndex(values.index(chosen) if chosen in values else 0)
    box.setVisible(bool(choices))
