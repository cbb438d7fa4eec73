"""One picture of a heatmap, with its colour bar."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF

from explorer.analysis.measures import colouring
from explorer.analysis.measures.thumbnails import Thumbnail
from explorer.core import text
from explorer.gui.plots.base import Axis, Plot, colour
from explorer.gui.widgets import theme

_AXIS_HEIGHT = 20
_MAX_RINGS = 30
_MAX_THICK_LINES = 39
# As shares of the bar's height. A label at its very end would be cut off.
_BAR_TICKS = (0.04, 0.27, 0.5, 0.73, 0.96)

Point = tuple[int, int]


class _ColourBar:
    def __init__(self, plot: Plot) -> None:
        self._image = pg.ImageItem()
        self._axis = Axis("right")
        self._axis.setWidth(52)
        self._item = item = plot.canvas.addPlot(axisItems={"right": self._axis}, enableMenu=False)
        # A blank axis below it lines the bar up with the picture.
        item.showAxes((False, False, True, True), showValues=(False, False, True, False))
        item.getAxis("bottom").setPen(pg.mkPen(None))
        item.getAxis("bottom").setHeight(_AXIS_HEIGHT)
        item.setMouseEnabled(False, False)
        item.hideButtons()
        item.vb.setFixedWidth(10)
        item.addItem(self._image)
        item.setFixedWidth(66)

    def paint(self, span: colouring.ColourRange, leave_room_for_title: bool) -> None:
        low, high = span
        self._image.setImage(colouring.scale(span, theme.is_dark())[:, None], autoLevels=False)
        self._image.setRect(QRectF(0, 0, 1, 1))
        self._item.setRange(xRange=(0, 1), yRange=(0, 1), padding=0)
        ticks = [(share, text.number(low * (1 - share) + high * share, 2)) for share in _BAR_TICKS]
        self._axis.setTicks([ticks])
        self._axis.follow_theme()
        self._item.setTitle(" " if leave_room_for_title else None)


class HeatmapPanel:
    def __init__(self, plot: Plot, title: str, has_bar: bool) -> None:
        self.title = title
        self.item = plot.add_item(whole_x=True, whole_y=True)
        self.item.invertY()
        self.item.vb.setDefaultPadding(0)
        # The whole tensor stays underneath, so that panning never shows a hole.
        self._whole, self._detail = pg.ImageItem(), pg.ImageItem()
        self._grid = pg.PlotCurveItem(antialias=False)
        self._rings = pg.ScatterPlotItem(size=14, brush=None, pen=pg.mkPen(colouring.NOT_FINITE, width=2))
        for drawing in (self._whole, self._detail, self._grid, self._rings):
            self.item.addItem(drawing)
        self._span = (-1.0, 1.0)
        self._bar = _ColourBar(plot) if has_bar else None

    def set_size(self, rows: int, columns: int, numbered: bool) -> None:
        for edge in ("bottom", "left"):
            self.item.getAxis(edge).setStyle(showValues=numbered)
        self.item.getAxis("bottom").setHeight(_AXIS_HEIGHT)
        self.item.setLimits(xMin=0, xMax=columns, yMin=0, yMax=rows, minXRange=1, minYRange=1)

    def show_whole(self, picture: Thumbnail, span: colouring.ColourRange) -> None:
        self._span = span
        self._paint(self._whole, picture)
        if self._bar:
            self._bar.paint(span, leave_room_for_title=bool(self.title))
        self._detail.clear()
        self._rings.clear()
        self.item.setTitle(self.title or None, color=colour("text"))

    def show_detail(self, picture: Thumbnail) -> None:
        self._paint(self._detail, picture)
        self._ring_faults(picture)

    def show_grid(self, lines: list[tuple[Point, Point]]) -> None:
        x, y = np.array(lines, float).reshape(-1, 2).T
        pen = pg.mkPen(colour("muted"), width=2 if len(lines) <= _MAX_THICK_LINES else 1)
        self._grid.setData(x, y, connect="pairs", pen=pen)

    def _paint(self, image: Any, picture: Thumbnail) -> None:
        image.setImage(colouring.paint(picture.values, self._span, theme.is_dark()), autoLevels=False)
        rows, columns = picture.box
        image.setRect(QRectF(columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start))

    def _ring_faults(self, picture: Thumbnail) -> None:
        """A lone NaN among millions is one dot, which the eye would miss."""
        cells = np.argwhere(~np.isfinite(picture.values))
        starts, stops = np.array([(part.start, part.stop) for part in picture.box]).T
        centres = starts + (cells + 0.5) * (stops - starts) / picture.values.shape
        self._rings.clear()
        if 0 < len(cells) <= _MAX_RINGS:
            self._rings.setData(pos=centres[:, ::-1])
