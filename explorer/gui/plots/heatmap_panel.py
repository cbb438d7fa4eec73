"""One picture of a heatmap, and the colour bar under it."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF

from explorer.analysis.measures import colouring
from explorer.analysis.measures.colouring import ColourRange
from explorer.analysis.measures.thumbnails import Thumbnail
from explorer.core import text
from explorer.core.shapes import Array
from explorer.gui.plots.base import Plot, colour
from explorer.gui.widgets import theme, tokens

_MAX_THICK_LINES = 12
_RING_SIZE = 14
_BAR_SIZE = (110, 8)

Point = tuple[int, int]


def _small_print() -> dict[str, object]:
    """As pyqtgraph's labels take it."""
    return {"color": colour("muted"), "size": f"{theme.font(tokens.SMALL).pointSizeF()}pt"}


class ColourBar:
    """The scale between its two end values, at the right under the pictures that it serves."""

    def __init__(self, plot: Plot, columns: range) -> None:
        row = plot.canvas.addLayout(row=1, col=columns.start, colspan=len(columns))
        row.setContentsMargins(0, 0, 0, 0)
        # Or its labels would make the pictures unequally wide.
        row.setPreferredWidth(0)
        row.setMinimumWidth(0)
        row.setFixedHeight(plot.fontMetrics().height() + _BAR_SIZE[1])
        self._low = row.addLabel(justify="right")
        view = row.addViewBox(enableMouse=False, enableMenu=False, defaultPadding=0)
        view.setMaximumWidth(_BAR_SIZE[0])
        self._image = pg.ImageItem()
        view.addItem(self._image)
        view.setRange(xRange=(0, 1), yRange=(-1, 2))
        self._high = row.addLabel(justify="left")

    def paint(self, span: ColourRange, rgb: bool) -> None:
        colours = colouring.scale(span, theme.is_dark())[None]
        if rgb:
            greys = np.linspace(span.low, span.high, colours.shape[1])
            colours = colouring.paint(np.dstack([greys] * 3), span, theme.is_dark())
        self._image.setImage(colours, autoLevels=False)
        self._image.setRect(QRectF(0, 0, 1, 1))
        for label, value in ((self._low, span.low), (self._high, span.high)):
            label.setText(text.number(value, 3), **_small_print())


class HeatmapPanel:
    def __init__(self, plot: Plot, title: str) -> None:
        self.title = title
        self.item = plot.add_item(whole_x=True, whole_y=True)
        self.item.invertY()
        self.item.vb.setDefaultPadding(0)
        # The whole tensor stays underneath, so that panning never shows a hole.
        self._whole, self._detail = pg.ImageItem(), pg.ImageItem()
        self._grid = pg.PlotCurveItem(antialias=False)
        self._outliers, self._faults = (pg.ScatterPlotItem(size=_RING_SIZE, brush=None) for _ in range(2))
        for drawing in (self._whole, self._detail, self._grid, self._outliers, self._faults):
            self.item.addItem(drawing)

    def set_size(self, rows: int, columns: int, numbered: bool, square: bool) -> None:
        """Square cells leave a margin on one axis, so they cannot be held within the matrix."""
        self.item.showAxes((numbered, False, False, numbered))
        self.item.setAspectLocked(square)
        x, y = ((None, None), (None, None)) if square else ((0, columns), (0, rows))
        self.item.setLimits(xMin=x[0], xMax=x[1], yMin=y[0], yMax=y[1], minXRange=1, minYRange=1)

    def show_whole(self, picture: Thumbnail, span: ColourRange) -> None:
        _paint(self._whole, picture, span)
        for drawing in (self._detail, self._outliers, self._faults):
            drawing.clear()
        self.item.setTitle(self.title or None, justify="left", **_small_print())
        if self.title:
            # pyqtgraph would keep room for a title of twice the size.
            self.item.layout.setRowFixedHeight(0, self.item.titleLabel.itemRect().height())

    def show_detail(self, picture: Thumbnail, span: ColourRange) -> None:
        _paint(self._detail, picture, span)
        outliers = colouring.ringed_outliers(picture.values, span)
        _ring(self._outliers, picture, outliers, colouring.outlier_colour(theme.is_dark()))
        _ring(self._faults, picture, colouring.ringed_faults(picture.values), colouring.NOT_FINITE)

    def show_grid(self, lines: list[tuple[Point, Point]]) -> None:
        """In the colour of the background, so that the tiles stand apart."""
        x, y = np.array(lines, float).reshape(-1, 2).T
        pen = pg.mkPen(colour("base"), width=2 if len(lines) <= _MAX_THICK_LINES else 1)
        self._grid.setData(x, y, connect="pairs", pen=pen)


def _paint(image: Any, picture: Thumbnail, span: ColourRange) -> None:
    image.setImage(colouring.paint(picture.values, span, theme.is_dark()), autoLevels=False)
    rows, columns = picture.box
    image.setRect(QRectF(columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start))


def _ring(rings: Any, picture: Thumbnail, cells: Array, rgb: tuple[int, int, int]) -> None:
    starts, stops = np.array([(part.start, part.stop) for part in picture.box]).T
    centres = starts + (cells + 0.5) * (stops - starts) / picture.values.shape[:2]
    rings.setData(x=centres[:, 1], y=centres[:, 0], pen=pg.mkPen(rgb, width=1.5))
