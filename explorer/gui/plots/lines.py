"""Curves over steps or layers, with the values under the cursor spelled out."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt, Signal

from explorer.core import text
from explorer.gui.plots.base import Plot, colour, legend_columns

_MAX_MARKERS = 40
_MAX_BARS = 2000
_MAX_NAMED_TICKS = 7
_TICK_LETTERS = 14


class Series(NamedTuple):
    name: str
    values: Sequence[float | None]
    tint: str = "blue"
    # "line", "dashed", "points" or "bars": series differ by more than colour.
    style: str = "line"
    symbol: str | None = None


def _ending(name: str) -> str:
    """As many of its last parts as fit under a tick."""
    end = name[-_TICK_LETTERS - 1 :]
    return name if len(name) <= _TICK_LETTERS else end.partition(".")[2] or end


class LinesPlot(Plot):
    clicked = Signal(int)

    def __init__(self, name: str, x_title: str) -> None:
        super().__init__(name)
        self.series: list[Series] = []
        self._names: Sequence[str] = ()
        self._x = np.zeros(0)
        self._log = False
        self._x_title = x_title
        self._item = self.add_item(whole_x=True)
        self._item.setMouseEnabled(y=False)
        self._item.showGrid(y=True, alpha=0.35)
        self._cursor = pg.InfiniteLine()
        self.canvas.scene().sigMouseMoved.connect(self._hover)
        self.canvas.scene().sigMouseClicked.connect(self._click)

    def show_series(
        self,
        series: list[Series],
        x: Sequence[float] | None = None,
        names: Sequence[str] = (),
        log: bool = False,
    ) -> None:
        """With `log`, the scale is logarithmic if the values are far enough apart to need it."""
        values = np.concatenate([np.array(one.values, float) for one in series] or [np.zeros(0)])
        sizes = values[(values > 0) & (values < math.inf)]
        self.series, self._names = series, names
        self._log = log and bool(sizes.size and sizes.max() / 50 > sizes.min())
        longest = max((len(one.values) for one in series), default=0)
        self._x = np.arange(longest, dtype=float) if x is None else np.asarray(x, float)
        self.readout.setText(self._x_title)
        self.redraw()

    def _heights(self, series: Series) -> Any:
        values = np.array(series.values, float)
        with np.errstate(all="ignore"):
            values = np.log10(values) if self._log else values
        return np.where(np.abs(values) < 1e30, values, np.nan)

    def _named_ticks(self, heights: list[Any]) -> list[list[tuple[int, str]]] | None:
        """The places that have a value get their names, if they are far enough apart."""
        if not self._names or not heights:
            return None
        filled = np.flatnonzero(np.isfinite(heights).any(axis=0)).tolist()
        if any((after - at) * _MAX_NAMED_TICKS < len(self._names) for at, after in pairwise(filled)):
            return None
        return [[(at, _ending(text.printable(self._names[at]))) for at in filled]]

    def reset_zoom(self) -> None:
        super().reset_zoom()
        # Layers with no value keep their places: that they did not change is the finding.
        if self._names:
            self._item.setXRange(-0.7, len(self._names) - 0.3, padding=0.02)

    def draw(self) -> None:
        item, curves = self._item, []
        item.clear()
        item.getAxis("left").powers = self._log
        heights = [self._heights(series) for series in self.series]
        item.getAxis("bottom").setTicks(self._named_ticks(heights))
        finite = np.concatenate([values[np.isfinite(values)] for values in heights] or [np.zeros(0)])
        floor = np.floor(finite.min() - 0.3) if self._log and finite.size else 0
        for series, y in zip(self.series, heights, strict=True):
            x, known = self._x[: len(y)], np.isfinite(y)
            if not known.any():
                continue
            if series.style == "bars" and known.sum() <= _MAX_BARS:
                curve = pg.BarGraphItem(
                    x=x[known],
                    y0=floor,
                    y1=y[known],
                    width=0.8,
                    brush=colour(series.tint),
                    pen=pg.mkPen(None),
                )
            else:
                dashes = Qt.PenStyle.DashLine if series.style == "dashed" else Qt.PenStyle.SolidLine
                few = len(y) <= _MAX_MARKERS
                curve = pg.PlotDataItem(
                    x,
                    y,
                    connect="finite",
                    pen=None
                    if series.style == "points"
                    else pg.mkPen(colour(series.tint), width=2 if len(y) <= 2000 else 1, style=dashes),
                    antialias=len(y) <= 2000,
                    symbol=series.symbol if few or series.style == "points" else None,
                    symbolSize=6,
                    symbolPen=None,
                    symbolBrush=colour(series.tint),
                )
            item.addItem(curve)
            if len(y) > 5000 and isinstance(curve, pg.PlotDataItem):
                curve.setDownsampling(auto=True, method="peak")
            curves.append((curve, series.name))
        self._cursor.setPen(colour("muted", 120))
        self._cursor.hide()
        item.addItem(self._cursor, ignoreBounds=True)
        known = heights[0][np.isfinite(heights[0])] if heights else finite
        self.legend(
            item, curves if len(self.series) > 1 else [], left=bool(known.size and known[-1] > known[0])
        )
        self.reset_zoom()
        if finite.size and not self._log and finite.min() == finite.max() != 0:
            item.setYRange(*sorted((0, 2 * finite[0])))
        elif finite.size and len(self.series) > 1:
            # Room above the data for the legend.
            low = floor if any(one.style == "bars" for one in self.series) else finite.min()
            lines = math.ceil(len(curves) / legend_columns([name for _, name in curves]))
            item.setYRange(low, finite.max() + (finite.max() - low) * (0.35 + 0.1 * lines))

    def _nearest(self, point: QPointF) -> int | None:
        return (
            int(np.abs(self._x - self._item.vb.mapSceneToView(point).x()).argmin()) if self._x.size else None
        )

    def _hover(self, point: QPointF) -> None:
        if (at := self._nearest(point)) is not None:
            known = [(one.name, one.values[at]) for one in self.series if at < len(one.values)]
            values = ", ".join(
                f"{name} {text.number(value, 4)}" for name, value in known if value is not None
            )
            self.readout.setText(
                f"{text.printable(self._names[at]) if self._names else f'{self._x[at]:,.0f}'}: {values}"
            )
            self._cursor.setValue(self._x[at])
            self._cursor.show()

    def _click(self, event: Any) -> None:
        if (
            event.button() == Qt.MouseButton.LeftButton
            and (at := self._nearest(event.scenePos())) is not None
        ):
            self.clicked.emit(at)
