"""Histogram, heatmap and values for one tensor, or for two that are being compared."""

from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QTabWidget, QWidget

from explorer.core.errors import CheckpointError
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.gui.checkpoint.inspector.slicing import SlicingBar
from explorer.gui.plots.lazy_plots import PlotPlace, preload
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import controls

if TYPE_CHECKING:
    from explorer.analysis.measures.planes import Plane
    from explorer.analysis.measures.statistics import Statistics
    from explorer.gui.checkpoint.inspector.values import ValuesTable
    from explorer.gui.plots.heatmap import HeatmapPlot
    from explorer.gui.plots.histogram import HistogramPlot

_OVERVIEW_CELLS = (640, 640)


def _values_table() -> "ValuesTable":
    from explorer.gui.checkpoint.inspector.values import ValuesTable

    return ValuesTable()


class Pictures(QWidget):
    """Only the picture in view is computed, and a newer selection cancels it."""

    # The tensors, and the statistics of each.
    measured = Signal(list, list)
    # Of how many elements.
    zeros_counted = Signal(object, object)
    failed = Signal(CheckpointError)

    def __init__(self, comparing: bool = False) -> None:
        super().__init__()
        self._titles = ("A", "B", "B − A") if comparing else ("",)
        self._tensors: list[Tensor] = []
        self._statistics: list[Statistics | None] | None = None
        self._work, self._counting = Latest(self, self._fail), Latest(self, self._fail)
        self.histogram: PlotPlace[HistogramPlot] = PlotPlace(lambda: preload("histogram").HistogramPlot())
        self.heatmap: PlotPlace[HeatmapPlot] = PlotPlace(lambda: preload("heatmap").HeatmapPlot(self._titles))
        self.values = PlotPlace(_values_table)
        self.slicing = SlicingBar()
        self.tabs = QTabWidget(documentMode=True)
        pages: dict[str, QWidget] = (
            {"Heatmaps": self.heatmap, "Histograms": self.histogram}
            if comparing
            else {"Histogram": self.histogram, "Heatmap": self.heatmap, "Values": self.values}
        )
        for title, page in pages.items():
            self.tabs.addTab(page, title)
        self._cutting = controls.panel(self.slicing)
        controls.column((self.tabs, 1), self._cutting, on=self, spacing=0)
        self.tabs.currentChanged.connect(self._draw)
        self.slicing.changed.connect(self._draw)

    @property
    def busy(self) -> bool:
        return bool(self._work.progress or self._counting.progress)

    def show_tensors(self, *tensors: Tensor) -> None:
        self._tensors, self._statistics = list(tensors), None
        self._counting.cancel()
        self._say(
            "Reading…"
            if sum(tensor.nbytes for tensor in tensors) > 32 << 20 or not self.histogram.made
            else None
        )
        self._work.cancel()
        if tensors:
            self._work.start(partial(_measure, self._tensors), self._show_statistics)

    def show_nothing(self, message: str) -> None:
        self.show_tensors()
        self._say(message)
        self._cutting.hide()
        if self.heatmap.made:
            self.heatmap.made.forget_planes()

    def _say(self, message: str | None) -> None:
        """The picture in view stays when there is no message, so that quick steps do not flicker."""
        places: tuple[PlotPlace[Any], ...] = (self.histogram, self.heatmap, self.values)
        for place in places:
            if message or place is not self.tabs.currentWidget():
                place.say(message or "Reading…")

    def _fail(self, error: CheckpointError) -> None:
        self._say(str(error))
        self.failed.emit(error)

    def _show_statistics(self, found: "list[Statistics | None]") -> None:
        self._statistics = found
        self.measured.emit(self._tensors, found)
        if len(self._tensors) == 1:
            tensor = self._tensors[0]
            self._counting.start(
                partial(_zeros, tensor), lambda count: self.zeros_counted.emit(count, tensor.numel)
            )
        self._draw()

    def _draw(self) -> None:
        tensors, found, place = self._tensors, self._statistics, self.tabs.currentWidget()
        self._cutting.setVisible(place is not self.histogram)
        self.slicing.allow_tiles(place is self.heatmap)
        if found is None:
            return
        if not all(tensor.numel for tensor in tensors):
            self._say("The tensor has no elements.")
        elif any(tensor.device == "meta" for tensor in tensors):
            self._say("A meta tensor has a shape but no values.")
        elif place is self.values:
            self.values.plot().show_plane(self._planes()[0])
        elif None in found:
            self._say("The elements are packed bits or quantized codes, which only the Values tab can show.")
        elif place is self.histogram:
            self._draw_histograms([one for one in found if one])
        elif len({tensor.shape for tensor in tensors}) > 1:
            self.heatmap.say("The shapes differ, so the elements cannot be lined up. See the histograms.")
        elif self.heatmap.made is None:
            self._work.start(lambda _: preload("heatmap"), self._prepare_heatmap)
        else:
            planes = self._planes()
            self._work.start(
                partial(_overviews, planes),
                lambda overviews: self.heatmap.plot().show_planes(planes, overviews),
            )

    def _prepare_heatmap(self, _: object) -> None:
        """In a turn of its own: making and filling it at once would stall the window."""
        self.heatmap.prepare()
        self._draw()

    def _draw_histograms(self, found: "list[Statistics]") -> None:
        if not any(one.finite for one in found):
            self.histogram.say("No element is finite.")
            return
        tensors, titles = self._tensors, self._titles

        def work(progress: Progress) -> dict[str, Any]:
            from explorer.analysis.measures.counts import histograms

            preload("histogram")
            return dict(zip(titles, histograms(tensors, found, progress), strict=False))

        self._work.start(work, lambda histograms: self.histogram.plot().show_histograms(histograms))

    def _planes(self) -> "list[Plane]":
        from explorer.analysis.measures.planes import Difference, Slicing

        tensors = self._tensors + ([Difference(*self._tensors)] if len(self._tensors) == 2 else [])
        self.slicing.set_shape(tensors[0].shape, Slicing.first_of(tensors[0].shape))
        return [self.slicing.slicing().of(tensor) for tensor in tensors]


def _measure(tensors: list[Tensor], progress: Progress) -> "list[Statistics | None]":
    from explorer.analysis.measures.statistics import statistics_of_all

    return list(statistics_of_all(tensors, progress))


def _zeros(tensor: Tensor, progress: Progress) -> int | None:
    from explorer.analysis.measures.counts import zeros_of_all

    return next(zeros_of_all([tensor], progress))


def _overviews(planes: "list[Plane]", progress: Progress) -> list[Any]:
    from explorer.analysis.measures.planes import overview

    return [
        overview(plane, tuple(slice(0, length) for length in plane.shape), _OVERVIEW_CELLS, progress)
        for plane in planes
    ]
