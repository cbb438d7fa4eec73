"""Every group's learning rate and a run's metrics, by step."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QComboBox, QWidget

from explorer.analysis.history.run_history import RunHistory
from explorer.core import text
from explorer.core.messages import tr
from explorer.documents.run_curves import Curves, Log, metric_curves, rate_curves
from explorer.gui.plots.lazy_plots import PlotPlace, preload
from explorer.gui.widgets import layouts
from explorer.gui.widgets.cards import Card

if TYPE_CHECKING:
    from explorer.gui.plots.lines import LinesPlot  # noqa: F401 - the base class names it in a string

_STYLES = [
    (tint, style, symbol)
    for style in ("line", "dashed")
    for tint, symbol in (("accent", "o"), ("orange", "s"), ("green", "t"))
]


class _RunChart(PlotPlace["LinesPlot"]):
    def __init__(self, name: str, file_stem: str) -> None:
        super().__init__(lambda: preload("lines").LinesPlot(name, "", file_stem))
        self._drawn: tuple[Curves, int | None] | None = None

    def show_curves(self, curves: Curves, marked: int | None) -> bool:
        """True if it had to plot them, which is slow. Those for which no style is left are grey."""
        if not curves.values or self._drawn == (curves, marked):
            return False
        self._drawn = curves, marked
        made, named = preload("lines").Series, list(curves.values.items())
        series = [made("", values, "muted") for _, values in named[len(_STYLES) :]]
        series += [made(name, values, *style) for (name, values), style in zip(named, _STYLES, strict=False)]
        self.plot().show_series(series, curves.steps, log=True, marked=marked)
        return True


class RunCharts(QWidget):
    def __init__(self, run: RunHistory) -> None:
        super().__init__()
        self._run = run
        self._log: Log = {}
        self.which_metric = QComboBox()
        self.which_metric.setAccessibleName(tr("Metric"))
        self.which_metric.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.which_metric.setMinimumContentsLength(14)
        self.which_metric.activated.connect(self._draw)
        self.rates = _RunChart(tr("Rates"), "rates")
        self.metrics = _RunChart(tr("Metrics"), "metrics")
        self._rates_card = Card(tr("Learning rate"), (self.rates, 1))
        self._metrics_card = Card(tr("Metric"), (self.metrics, 1), beside=self.which_metric)
        # In a plain column, a card with a legend would take all the height.
        cards = layouts.splitter(
            "history-cards", (self._rates_card, 1), (self._metrics_card, 1), vertical=True
        )
        layouts.column(cards, on=self)
        self._drawing = QTimer(self, singleShot=True)
        self._drawing.timeout.connect(self._draw)

    @property
    def busy(self) -> bool:
        return self._drawing.isActive()

    def show_log(self, log: Log) -> None:
        """The plots must have been preloaded."""
        self._log = log
        self._drawing.start(0)

    def redraw(self) -> None:
        if self.rates.made or self.metrics.made:
            self._drawing.start(0)

    def _draw(self) -> None:
        run = self._run
        self._offer_metrics(run.metric_names)
        rates, metrics = rate_curves(run), metric_curves(run, self.which_metric.currentData(), self._log)
        # A card with nothing to plot gives its room to the others.
        self._rates_card.setVisible(bool(rates.values))
        self._metrics_card.setVisible(bool(metrics.values))
        self.setVisible(bool(rates.values or metrics.values))
        divergence = run.diagnosis.divergence if run.diagnosis else None
        for chart, curves in (self.rates, rates), (self.metrics, metrics):
            if chart.show_curves(curves, divergence.saved.step if divergence else None):
                # One plot at a time, so that the window answers in between.
                self._drawing.start(1)
                return

    def _offer_metrics(self, names: list[str]) -> None:
        """The chosen one stays chosen."""
        box = self.which_metric
        if names != [box.itemData(number) for number in range(box.count())]:
            chosen = box.currentData()
            box.clear()
            for name in names:
                box.addItem(text.printable(name), name)
            box.setCurrentIndex(names.index(chosen) if chosen in names else 0)
