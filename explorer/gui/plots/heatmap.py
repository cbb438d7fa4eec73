"""Heatmaps that zoom together. Each zoom reads what is in view again, at the screen's resolution."""

import math
from typing import Any

from PySide6.QtCore import QEvent, QPointF, QTimer

from explorer.analysis.measures.colouring import Coloured, coloured
from explorer.analysis.measures.matrices import KernelGrid, MatrixView, exact_text
from explorer.analysis.measures.thumbnails import Thumbnail, coarser, picture_of
from explorer.core import text
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.shapes import Box
from explorer.gui.plots.base import Plot
from explorer.gui.plots.heatmap_panel import ColourBar, HeatmapPanel, Point
from explorer.gui.tasks.background import Latest

_MIN_TILE_PIXELS = 7
_MIN_CELLS = 8
_SETTLE_MILLISECONDS = 120


def _index_within(position: float, length: int) -> int:
    return min(max(0, math.floor(position)), length - 1)


def _span_within(low: float, high: float, length: int) -> slice:
    """It has at least one index."""
    start = _index_within(low, length)
    return slice(start, min(max(start + 1, math.ceil(high)), length))


def _lines_between_kernels(
    matrix: MatrixView, box: Box, pixels: tuple[int, int]
) -> list[tuple[Point, Point]]:
    """None until they are far enough apart."""
    height, width = matrix.tile_shape
    rows, columns = box
    down = range(rows.start // height * height, rows.stop, height)
    across = range(columns.start // width * width, columns.stop, width)
    if height * width <= 1 or min(pixels[0] / len(down), pixels[1] / len(across)) < _MIN_TILE_PIXELS:
        return []
    level = [((columns.start, y), (columns.stop, y)) for y in down]
    upright = [((x, rows.start), (x, rows.stop)) for x in across]
    return level + upright


def _exact_cell(matrix: MatrixView, cell: Box) -> str:
    return text.listed(exact_text(channel.read(cell)[0, 0]) for channel in matrix.channels)


class HeatmapPlot(Plot):
    """With three titles, the first two share one colour scale."""

    def __init__(self, titles: tuple[str, ...] = ("",)) -> None:
        super().__init__(tr("Heatmap"), "heatmap")
        self._panels = [HeatmapPanel(self, title) for title in titles]
        if len(titles) > 1:
            self.canvas.ci.setContentsMargins(0, 0, 0, 0)
        shared = range(min(len(titles), 2))
        # By the first panel that each serves.
        self._bars = {
            columns.start: ColourBar(self, columns)
            for columns in (shared, range(shared.stop, len(titles)))
            if columns
        }
        self._legend = ""
        self._matrices: list[MatrixView] = []
        self._wholes = Coloured([], [], "")
        self._reading, self._probing = Latest(self, self._failed), Latest(self, self._failed)
        self._settled = QTimer(self, singleShot=True, interval=_SETTLE_MILLISECONDS)
        self._settled.timeout.connect(self._read_detail)
        first = self._panels[0].item
        for panel in self._panels:
            panel.item.vb.sigRangeChanged.connect(self._follow)
        self._following = False
        first.vb.sigResized.connect(lambda: self._settled.start())
        self.canvas.scene().sigMouseMoved.connect(self._hover)

    def show_matrices(self, matrices: list[MatrixView], wholes: Coloured) -> None:
        self._reading.cancel()
        self._matrices, self._wholes = matrices, wholes
        rows, columns = matrices[0].shape
        # Positions on a sheet of tiles mean nothing, and three pictures leave no room for them.
        numbered = len(self._panels) == 1 and not isinstance(matrices[0], KernelGrid)
        for panel in self._panels:
            panel.set_size(rows, columns, numbered, square=matrices[0].tile_shape != (1, 1))
        self.redraw()
        self.reset_zoom()

    @property
    def thumbnails(self) -> list[Thumbnail]:
        return self._wholes.pictures

    def forget_matrices(self) -> None:
        """They hold their files open."""
        self._reading.cancel()
        self._matrices = []

    def reset_zoom(self) -> None:
        rows, columns = self._matrices[0].shape
        self._panels[0].item.setRange(xRange=(0, columns), yRange=(0, rows), padding=0)
        self._follow(self._panels[0].item.vb)

    def draw(self) -> None:
        for panel, whole, span in zip(self._panels, self._wholes.pictures, self._wholes.spans, strict=False):
            panel.show_whole(whole, span)
        self._explain(self._wholes)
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
        # No more cells than pixels, or drawing could drop the one that holds the outlier.
        cells = (max(_MIN_CELLS, int(size.height())), max(_MIN_CELLS, int(size.width())))
        lines, wholes = _lines_between_kernels(matrices[0], box, cells), self._wholes.pictures
        for panel in self._panels:
            panel.show_grid(lines)

        def work(progress: Progress) -> Coloured:
            return coloured(
                [
                    coarser(whole, cells) if whole.box == box else picture_of(matrix, box, cells, progress)
                    for matrix, whole in zip(matrices, wholes, strict=True)
                ]
            )

        self._reading.start(work, self._show_detail)

    def _show_detail(self, details: Coloured) -> None:
        """The scale follows what is in view."""
        for panel, detail, span in zip(self._panels, details.pictures, details.spans, strict=True):
            panel.show_detail(detail, span)
        self._explain(details)

    def _explain(self, shown: Coloured) -> None:
        for number, (picture, span) in enumerate(zip(shown.pictures, shown.spans, strict=True)):
            if number in self._bars:
                self._bars[number].paint(span, rgb=picture.values.ndim == 3)
        self._legend = shown.legend or tr("Scroll to zoom, drag to pan.")
        self.readout.setText(self._legend)

    def leaveEvent(self, event: QEvent) -> None:
        self._show_legend()

    def _show_legend(self) -> None:
        """It gives way to the values under the pointer."""
        self._probing.cancel()
        self.readout.setText(self._legend)

    def _hover(self, point: QPointF) -> None:
        views = (panel.item.vb for panel in self._panels)
        under = next((view for view in views if view.sceneBoundingRect().contains(point)), None)
        if under is None or not self._matrices:
            self._show_legend()
            return
        matrices, titles = self._matrices, [panel.title for panel in self._panels]
        at, (rows, columns) = under.mapSceneToView(point), matrices[0].shape
        row, column = _index_within(at.y(), rows), _index_within(at.x(), columns)
        cell = (slice(row, row + 1), slice(column, column + 1))

        def work(progress: Progress) -> str:
            values = [
                f"{title} = {_exact_cell(matrix, cell)}".strip()
                for title, matrix in zip(titles, matrices, strict=True)
            ]
            return f"{list(matrices[0].index_of(row, column))}  " + "   ".join(values)

        self._probing.start(work, self.readout.setText)

    def _failed(self, error: CheckpointError) -> None:
        self.readout.setText(str(error))
