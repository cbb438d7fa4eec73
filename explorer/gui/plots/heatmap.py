"""Heatmaps that zoom together. Each zoom reads what is in view again, at the screen's resolution."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, QRectF, QTimer

from explorer.analysis.measures import colouring
from explorer.analysis.measures.planes import Overview, Plane, Tiles, coarser, exact_text, overview
from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.core.progress import Progress
from explorer.core.shapes import Box
from explorer.gui.plots.base import Axis, Plot, colour
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import theme

_AXIS_HEIGHT = 20
_MAX_GRID_LINES = 100
_MAX_RINGS = 30


class _Panel:
    def __init__(self, plot: Plot, title: str, has_bar: bool) -> None:
        self.title = title
        self.item = plot.add_item(whole_x=True, whole_y=True)
        self.item.invertY()
        self.item.vb.setDefaultPadding(0)
        # The whole tensor stays underneath, so that panning never shows a hole.
        self.whole, self.detail, self.grid = pg.ImageItem(), pg.ImageItem(), pg.PlotCurveItem(antialias=False)
        self.rings = pg.ScatterPlotItem(size=14, brush=None, pen=pg.mkPen(colouring.NOT_FINITE, width=2))
        for layer in (self.whole, self.detail, self.grid, self.rings):
            self.item.addItem(layer)
        self.levels = (-1.0, 1.0)
        self.bar = pg.ImageItem()
        self.bar_axis = Axis("right")
        self.bar_item = (
            plot.canvas.addPlot(axisItems={"right": self.bar_axis}, enableMenu=False) if has_bar else None
        )
        if self.bar_item:
            self.bar_item.showAxes((False, False, True, True), showValues=(False, False, True, False))
            self.bar_item.getAxis("bottom").setPen(pg.mkPen(None))
            self.bar_item.getAxis("bottom").setHeight(_AXIS_HEIGHT)
            self.bar_item.setMouseEnabled(False, False)
            self.bar_item.hideButtons()
            self.bar_item.vb.setFixedWidth(10)
            self.bar_item.addItem(self.bar)
            self.bar_axis.setWidth(52)
            self.bar_item.setFixedWidth(66)

    def paint(self, image: Any, found: Overview) -> None:
        image.setImage(colouring.paint(found.values, self.levels, theme.is_dark()), autoLevels=False)
        rows, columns = found.box
        image.setRect(QRectF(columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start))

    def ring_faults(self, found: Overview) -> None:
        """A lone NaN among millions is one dot, which the eye would miss."""
        cells = np.argwhere(~np.isfinite(found.values))
        starts, stops = np.array([(part.start, part.stop) for part in found.box]).T
        centres = starts + (cells + 0.5) * (stops - starts) / found.values.shape
        self.rings.clear()
        if 0 < len(cells) <= _MAX_RINGS:
            self.rings.setData(pos=centres[:, ::-1])

    def paint_bar(self) -> None:
        if self.bar_item:
            low, high = self.levels
            self.bar.setImage(colouring.scale(self.levels, theme.is_dark())[:, None], autoLevels=False)
            self.bar.setRect(QRectF(0, 0, 1, 1))
            self.bar_item.setRange(xRange=(0, 1), yRange=(0, 1), padding=0)
            self.bar_axis.setTicks(
                [
                    [
                        (share, text.number(low * (1 - share) + high * share, 2))
                        for share in (0.04, 0.27, 0.5, 0.73, 0.96)
                    ]
                ]
            )
            self.bar_axis.setPen(colour("line"))
            self.bar_axis.setTextPen(colour("muted"))
            self.bar_item.setTitle(" " if self.title else None)


class HeatmapPlot(Plot):
    """With three titles, the first two share one colour scale."""

    def __init__(self, titles: tuple[str, ...] = ("",)) -> None:
        super().__init__("Heatmap")
        self._panels = [
            _Panel(self, title, has_bar=len(titles) == 1 or number > 0) for number, title in enumerate(titles)
        ]
        self._planes: list[Plane] = []
        self.overviews: list[Overview] = []
        self._reading, self._probing = Latest(self, self._failed), Latest(self, self._failed)
        self._settled = QTimer(self, singleShot=True, interval=120)
        self._settled.timeout.connect(self._read_detail)
        first = self._panels[0].item
        for panel in self._panels[1:]:
            panel.item.hideAxis("left")
        for panel in self._panels:
            panel.item.vb.sigRangeChanged.connect(self._follow)
        self._following = False
        first.vb.sigResized.connect(lambda: self._settled.start())
        self.canvas.scene().sigMouseMoved.connect(self._hover)

    def show_planes(self, planes: list[Plane], overviews: list[Overview]) -> None:
        self._reading.cancel()
        self._planes, self.overviews = planes, overviews
        rows, columns = planes[0].shape
        for panel in self._panels:
            # Positions on a sheet of tiles mean nothing; the readout gives the index.
            for side in ("bottom", "left") if panel is self._panels[0] else ("bottom",):
                panel.item.getAxis(side).setStyle(showValues=not isinstance(planes[0], Tiles))
            panel.item.getAxis("bottom").setHeight(_AXIS_HEIGHT)
            panel.item.setLimits(xMin=0, xMax=columns, yMin=0, yMax=rows, minXRange=1, minYRange=1)
        faulty = any(not np.isfinite(one.values).all() for one in overviews)
        self.readout.setText("Magenta marks NaN and Inf." if faulty else "Scroll to zoom, drag to pan.")
        self.redraw()
        self.reset_zoom()

    def forget_planes(self) -> None:
        """They hold their files open."""
        self._reading.cancel()
        self._planes = []

    def reset_zoom(self) -> None:
        rows, columns = self._planes[0].shape
        self._panels[0].item.setRange(xRange=(0, columns), yRange=(0, rows), padding=0)
        self._follow(self._panels[0].item.vb)

    def draw(self) -> None:
        pictures = [one.values for one in self.overviews]
        for number, (panel, found) in enumerate(zip(self._panels, self.overviews, strict=False)):
            panel.levels = colouring.levels(pictures[:2] if number < 2 else pictures[2:])
            panel.paint(panel.whole, found)
            panel.paint_bar()
            panel.detail.clear()
            panel.rings.clear()
            panel.item.setTitle(panel.title or None, color=colour("text"))
        self._settled.start()

    def _follow(self, moved: Any) -> None:
        """pyqtgraph's own links line views up by their place on screen, which is wrong side by side."""
        if not self._following:
            self._following = True
            across, down = moved.viewRange()
            for panel in self._panels:
                if panel.item.vb is not moved:
                    panel.item.setRange(xRange=across, yRange=down, padding=0)
            self._following = False
            self._settled.start()

    def _visible(self) -> Box:
        spans = self._panels[0].item.vb.viewRange()[::-1]
        starts = [
            min(max(0, math.floor(low)), length - 1)
            for (low, _), length in zip(spans, self._planes[0].shape, strict=True)
        ]
        return tuple(
            slice(start, min(max(start + 1, math.ceil(high)), length))
            for start, (_, high), length in zip(starts, spans, self._planes[0].shape, strict=True)
        )

    def _read_detail(self) -> None:
        if not self._planes:
            return
        planes, box, size = self._planes, self._visible(), self._panels[0].item.vb.size()
        # Two pixels for each cell, or drawing could drop the one that holds the outlier.
        cells = (max(8, int(size.height()) // 2), max(8, int(size.width()) // 2))
        self._draw_grid(box)

        def work(progress: Progress) -> list[Overview]:
            return [
                coarser(whole, cells) if whole.box == box else overview(plane, box, cells, progress)
                for plane, whole in zip(planes, self.overviews, strict=True)
            ]

        self._reading.start(work, self._show_detail)

    def _show_detail(self, found: list[Overview]) -> None:
        for panel, one in zip(self._panels, found, strict=True):
            panel.paint(panel.detail, one)
            panel.ring_faults(one)

    def _draw_grid(self, box: Box) -> None:
        """Lines between kernels, once they are far enough apart."""
        plane, points = self._planes[0], []
        if isinstance(plane, Tiles) and math.prod(kernel := plane.inputs[0].shape[2:]) > 1:
            down, across = (
                range(part.start // size * size, part.stop, size)
                for part, size in zip(box, kernel, strict=True)
            )
            if max(len(down), len(across)) <= _MAX_GRID_LINES:
                points += [point for y in down for point in ((box[1].start, y), (box[1].stop, y))]
                points += [point for x in across for point in ((x, box[0].start), (x, box[0].stop))]
        for panel in self._panels:
            x, y = np.array(points, float).reshape(-1, 2).T
            panel.grid.setData(
                x, y, connect="pairs", pen=pg.mkPen(colour("muted"), width=2 if len(points) < 80 else 1)
            )

    def _hover(self, point: QPointF) -> None:
        under = next(
            (panel for panel in self._panels if panel.item.vb.sceneBoundingRect().contains(point)), None
        )
        if under is None or not self._planes:
            return
        at, planes, titles = (
            under.item.vb.mapSceneToView(point),
            self._planes,
            [panel.title for panel in self._panels],
        )
        row, column = (
            min(max(0, int(value)), length - 1)
            for value, length in zip((at.y(), at.x()), planes[0].shape, strict=True)
        )

        def work(progress: Progress) -> str:
            values = (
                exact_text(plane.read((slice(row, row + 1), slice(column, column + 1)))[0, 0])
                for plane in planes
            )
            return f"{list(planes[0].index_of(row, column))}  " + "   ".join(
                f"{title} = {value}".strip() for title, value in zip(titles, values, strict=True)
            )

        self._probing.start(work, self.readout.setText)

    def _failed(self, error: CheckpointError) -> None:
        self.readout.setText(str(error))
