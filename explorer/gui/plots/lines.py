"""Curves over steps, with the values under the cursor spelled out."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt

from explorer.core import text
from explorer.core.messages import tr
from explorer.gui.plots.base import Plot, colour

_MAX_MARKERS = 40
# Longer curves are drawn thin and without antialiasing, and still longer ones with fewer points.
_MAX_SMOOTH_POINTS = 2000
_MAX_EXACT_POINTS = 5000
_MAX_DRAWABLE = 1e30
# The ratio of the largest value to the smallest from which a log scale helps.
_MIN_LOG_RATIO = 50


class Series(NamedTuple):
    # One without a name is left out of the legend.
    name: str
    values: Sequence[float | None]
    tint: str = "blue"
    # So that series differ by more than colour.
    style: Literal["line", "dashed"] = "line"
    symbol: str | None = None


def _all_of(arrays: list[Any]) -> Any:
    return np.concatenate(arrays) if arrays else np.zeros(0)


def _curve(series: Series, x: Any, y: Any) -> Any:
    smooth = len(y) <= _MAX_SMOOTH_POINTS
    dashes = Qt.PenStyle.DashLine if series.style == "dashed" else Qt.PenStyle.SolidLine
    return pg.PlotDataItem(
        x,
        y,
        connect="finite",
        pen=pg.mkPen(colour(series.tint), width=2 if smooth else 1, style=dashes),
        antialias=smooth,
        symbol=series.symbol if len(y) <= _MAX_MARKERS else None,
        symbolSize=6,
        symbolPen=None,
        symbolBrush=colour(series.tint),
    )


class LinesPlot(Plot):
    def __init__(self, name: str, hint: str, file_stem: str) -> None:
        """`hint` stands under the plot until the cursor moves over it."""
        super().__init__(name, file_stem)
        self.series: list[Series] = []
        self._x = np.zeros(0)
        self._log = False
        self._marked: float | None = None
        self._hint = hint
        self._item = self.add_item(whole_x=True)
        self._item.setMouseEnabled(y=False)
        self._item.showGrid(y=True, alpha=0.35)
        self._cursor = pg.InfiniteLine()
        self.canvas.scene().sigMouseMoved.connect(self._hover)

    def show_series(
        self,
        series: list[Series],
        x: Sequence[float] | None = None,
        log: bool = False,
        marked: float | None = None,
    ) -> None:
        """With `log`, the scale is logarithmic if the values are far enough apart to need it.

        A line is drawn upright at the x that is `marked`.
        """
        self._marked = marked
        values = _all_of([np.array(one.values, float) for one in series])
        sizes = values[(values > 0) & (values < math.inf)]
        self.series = series
        self._log = log and bool(sizes.size and sizes.max() / _MIN_LOG_RATIO > sizes.min())
        longest = max((len(one.values) for one in series), default=0)
        self._x = np.arange(longest, dtype=float) if x is None else np.asarray(x, float)
        self.readout.setText(self._hint)
        self.redraw()

    def _heights(self, series: Series) -> Any:
        values = np.array(series.values, float)
        with np.errstate(all="ignore"):
            values = np.log10(values) if self._log else values
        return np.where(np.abs(values) < _MAX_DRAWABLE, values, np.nan)

    def draw(self) -> None:
        item = self._item
        item.clear()
        item.getAxis("left").powers = self._log
        heights = [self._heights(series) for series in self.series]
        finite = _all_of([values[np.isfinite(values)] for values in heights])
        curves = [
            (self._add_series(series, y), series.name)
            for series, y in zip(self.series, heights, strict=True)
            if np.isfinite(y).any()
        ]
        named = [(curve, name) for curve, name in curves if name and len(self.series) > 1]
        if crosses := self._add_crosses(finite.max() if finite.size else 0):
            named.append((crosses, tr("NaN or Inf")))
        if self._marked is not None:
            item.addItem(
                pg.InfiniteLine(self._marked, pen=pg.mkPen(colour("error"), style=Qt.PenStyle.DotLine))
            )
        self._cursor.setPen(colour("muted", 120))
        self._cursor.hide()
        item.addItem(self._cursor, ignoreBounds=True)
        self.key.show_curves(named)
        self.reset_zoom()
        # A constant goes in the middle.
        if finite.size and not self._log and finite.min() == finite.max() != 0:
            item.setYRange(*sorted((0, 2 * finite.max())))

    def _add_crosses(self, height: float) -> Any:
        """Along the top, where a value is NaN or Inf. A gap in the curve would pass for a missing value."""
        places = {
            at
            for series in self.series
            for at, value in enumerate(series.values)
            if value is not None and not math.isfinite(value)
        }
        if not places:
            return None
        x = self._x[sorted(places)[:: math.ceil(len(places) / _MAX_MARKERS)]]
        crosses = pg.ScatterPlotItem(
            x, np.full(x.size, height), symbol="x", size=11, pen=None, brush=colour("error")
        )
        self._item.addItem(crosses)
        return crosses

    def _add_series(self, series: Series, y: Any) -> Any:
        curve = _curve(series, self._x[: len(y)], y)
        self._item.addItem(curve)
        if len(y) > _MAX_EXACT_POINTS:
            curve.setDownsampling(auto=True, method="peak")
        return curve

    def _hover(self, point: QPointF) -> None:
        if not self._x.size:
            return
        at = int(np.abs(self._x - self._item.vb.mapSceneToView(point).x()).argmin())
        known = [(one.name, one.values[at]) for one in self.series if one.name and at < len(one.values)]
        values = text.listed(f"{name} {text.number(value, 4)}" for name, value in known if value is not None)
        self.readout.setText(f"{self._x[at]:,.0f}: {values}")
        self._cursor.setValue(self._x[at])
        self._cursor.show()
