"""Heatmaps that zoom together. Each zoom reads what is in view again, at the screen's resolution."""

import math
from typing import Any

import numpy as np
from PySide6.QtCore import QPointF, QTimer

from explorer.analysis.measures import colouring
from explorer.analysis.measures.matrices import KernelGrid, MatrixView, exact_text
from explorer.analysis.measures.thumbnails import Thumbnail, coarser, thumbnail
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.shapes import Box
from explorer.gui.plots.base import Plot
from explorer.gui.plots.heatmap_panel import HeatmapPanel, Point
from explorer.gui.tasks.background import Latest

_MAX_GRID_LINES = 100
_MIN_CELLS = 8
_SETTLE_MILLISECONDS = 120


def _index_within(position: float, length: int) -> int:
    return min(max(0, math.floor(position)), length - 1)


def _span_within(low: float, high: float, length: int) -> slice:
    """It has at least one index."""
    start = _index_within(low, length)
    return slice(start, min(max(start + 1, math.ceil(high)), length))


def _lines_between_kernels(matrix: MatrixView, box: Box) -> list[tuple[Point, Point]]:
    """None until they are far enough apart."""
    if not isinstance(matrix, KernelGrid):
        return []
    height, width = matrix.inputs[0].shape[2:]
    rows, columns = box
    down = range(rows.start // height * height, rows.stop, height)
    across = range(columns.start // width * width, columns.stop, width)
    if height * width <= 1 or max(len(down), len(across)) > _MAX_GRID_LINES:
        return []
    level = [((columns.start, y), (columns.stop, y)) for y in down]
    upright = [((x, rows.start), (x, rows.stop)) for x in across]
    return level + upright


class HeatmapPlot(Plot):
    """With three titles, the first two share one colour scale."""

    def __init__(self, titles: tuple[str, ...] = ("",)) -> None:
        super().__init__(tr("Heatmap"), "heatmap")
        self._panels = [
            HeatmapPanel(self, title, has_bar=len(titles) == 1 or number > 0)
            for number, title in enumerate(titles)
        ]
        self._matrices: list[MatrixView] = []
        self.thumbnails: list[Thumbnail] = []
        self._reading, self._probing = Latest(self, self._failed), Latest(self, self._failed)
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MILLISECONDS)
        self._settled.timeout.connect(self._read_detail)
        first = self._panels[0].item
        for panel in self._panels[1:]:
            panel.item.hideAxis("left")
        for panel in self._panels:
            panel.item.vb.sigRangeChanged.connect(self._follow)
        self._following = False
        first.vb.sigResized.connect(lambda: self._settled.start())
        self.canvas.scene().sigMouseMoved.connect(self._hover)

    def show_matrices(self, matrices: list[MatrixView], thumbnails: list[Thumbnail]) -> None:
        self._reading.cancel()
        self._matrices, self.thumbnails = matrices, thumbnails
        rows, columns = matrices[0].shape
        for panel in self._panels:
            # Positions on a sheet of tiles mean nothing; the readout gives the index.
            panel.set_size(rows, columns, numbered=not isinstance(matrices[0], KernelGrid))
        if all(np.isfinite(one.values).all() for one in thumbnails):
            self.readout.setText(tr("Scroll to zoom, drag to pan."))
        else:
            self.readout.setText(tr("Magenta marks NaN and Inf."))
        self.redraw()
        self.reset_zoom()

    def forget_matrices(self) -> None:
        """They hold their files open."""
        self._reading.cancel()
        self._matrices = []

    def reset_zoom(self) -> None:
        rows, columns = self._matrices[0].shape
        self._panels[0].item.setRange(xRange=(0, columns), yRange=(0, rows), padding=0)
        self._follow(self._panels[0].item.vb)

    def draw(self) -> None:
        pictures = [one.values for one in self.thumbnails]
        for number, (panel, whole) in enumerate(zip(self._panels, self.thumbnails, strict=False)):
            on_one_scale = pictures[:2] if number < 2 else pictures[2:]
            panel.show_whole(whole, colouring.colour_range(on_one_scale))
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
        (left, right), (top, bottom) = self._panels[0].item.vb.viewRange()
        rows, columns = self._matrices[0].shape
        return _span_within(top, bottom, rows), _span_within(left, right, columns)

    def _read_detail(self) -> None:
        if not self._matrices:
            return
        matrices, box, size = self._matrices, self._visible(), self._panels[0].item.vb.size()
        # Two pixels for each cell, or drawing could drop the one that holds the outlier.
        cells = (max(_MIN_CELLS, int(size.height()) // 2), max(_MIN_CELLS, int(size.width()) // 2))
        lines = _lines_between_kernels(matrices[0], box)
        for panel in self._panels:
            panel.show_grid(lines)

        def work(progress: Progress) -> list[Thumbnail]:
            return [
                coarser(whole, cells) if whole.box == box else thumbnail(matrix, box, cells, progress)
                for matrix, whole in zip(matrices, self.thumbnails, strict=True)
            ]

        self._reading.start(work, self._show_detail)

    def _show_detail(self, details: list[Thumbnail]) -> None:
        for panel, detail in zip(self._panels, details, strict=True):
            panel.show_detail(detail)

    def _hover(self, point: QPointF) -> None:
        views = (panel.item.vb for panel in self._panels)
        under = next((view for view in views if view.sceneBoundingRect().contains(point)), None)
        if under is None or not self._matrices:
            return
        matrices, titles = self._matrices, [panel.title for panel in self._panels]
        at, (rows, columns) = under.mapSceneToView(point), matrices[0].shape
        row, column = _index_within(at.y(), rows), _index_within(at.x(), columns)
        cell = (slice(row, row + 1), slice(column, column + 1))

        def work(progress: Progress) -> str:
            values = [
                f"{title} = {exact_text(matrix.read(cell)[0, 0])}".strip()
                for title, matrix in zip(titles, matrices, strict=True)
            ]
            return f"{list(matrices[0].index_of(row, column))}  " + "   ".join(values)

        self._probing.start(work, self.readout.setText)

    def _failed(self, error: CheckpointError) -> None:
        self.readout.setText(str(error))
