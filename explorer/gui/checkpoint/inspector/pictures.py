"""Histogram, heatmap and values for one tensor, or for two that are being compared."""

from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.gui.checkpoint.inspector.slicing import SlicingBar
from explorer.gui.plots.lazy_plots import PlotPlace, preload
from explorer.gui.tasks.background import Latest
from explorer.gui.widgets import layouts, tokens
from explorer.gui.widgets.chips import ChipRow

if TYPE_CHECKING:
    from explorer.analysis.measures.colouring import Coloured
    from explorer.analysis.measures.matrices import MatrixView
    from explorer.analysis.measures.statistics import Statistics
    from explorer.gui.checkpoint.inspector.values import ValuesTable
    from explorer.gui.plots.heatmap import HeatmapPlot
    from explorer.gui.plots.histogram import HistogramPlot

_THUMBNAIL_CELLS = (640, 640)
# Up to this size, the next picture comes so soon that a message in between would only flicker.
_QUICK_BYTES = 32 << 20
_READING = tr("Reading…")


def _values_table() -> "ValuesTable":
    from explorer.gui.checkpoint.inspector.values import ValuesTable

    return ValuesTable()


class Pictures(QWidget):
    """Only the picture in view is computed, and a newer selection cancels it."""

    # The tensors, and the statistics of each.
    measured = Signal(list, list)
    # The number of zeros, or None where they cannot be counted, and the number of elements.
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
        titles: dict[QWidget, str]
        if comparing:
            titles = {self.heatmap: tr("Heatmaps"), self.histogram: tr("Histograms")}
        else:
            titles = {self.histogram: tr("Histogram"), self.heatmap: tr("Heatmap"), self.values: tr("Values")}
        # When comparing, the owner places it.
        self.choice = ChipRow(tr("Picture to show"), titles)
        self.tabs = QStackedWidget()
        for place in titles:
            self.tabs.addWidget(place)
        self._slicing_holder = layouts.panel(self.slicing)
        column = layouts.column((self.tabs, 1), self._slicing_holder, on=self, spacing=tokens.TIGHT)
        if not comparing:
            column.insertWidget(0, self.choice)
        self.choice.chosen.connect(self.tabs.setCurrentWidget)
        self.tabs.currentChanged.connect(lambda: self.choice.choose(self.tabs.currentWidget()))
        self.tabs.currentChanged.connect(self._draw)
        self.slicing.changed.connect(self._draw)

    @property
    def busy(self) -> bool:
        return bool(self._work.progress or self._counting.progress)

    @property
    def _places(self) -> tuple[PlotPlace[Any], ...]:
        return self.histogram, self.heatmap, self.values

    def show_tensors(self, *tensors: Tensor) -> None:
        self._tensors, self._statistics = list(tensors), None
        self._counting.cancel()
        is_quick = self.histogram.made is not None and sum(one.nbytes for one in tensors) <= _QUICK_BYTES
        for place in self._places:
            if not (is_quick and place is self.tabs.currentWidget()):
                place.say(_READING)
        self._work.cancel()
        if tensors:
            self._work.start(partial(_measure, self._tensors), self._show_statistics)

    def show_nothing(self, message: str) -> None:
        self.show_tensors()
        self._say(message)
        self._slicing_holder.hide()
        if self.heatmap.made:
            self.heatmap.made.forget_matrices()

    def _say(self, message: str) -> None:
        for place in self._places:
            place.say(message)

    def _fail(self, error: CheckpointError) -> None:
        self._say(str(error))
        self.failed.emit(error)

    def _show_statistics(self, statistics: "list[Statistics | None]") -> None:
        self._statistics = statistics
        self.measured.emit(self._tensors, statistics)
        if len(self._tensors) == 1:
            tensor = self._tensors[0]
            self._counting.start(
                partial(_zeros, tensor), lambda count: self.zeros_counted.emit(count, tensor.numel)
            )
        self._draw()

    def _draw(self) -> None:
        tensors, statistics, place = self._tensors, self._statistics, self.tabs.currentWidget()
        self._slicing_holder.setVisible(place is not self.histogram)
        self.slicing.allow_tiles(place is self.heatmap)
        if statistics is None:
            return
        if not all(tensor.numel for tensor in tensors):
            self._say(tr("The tensor has no elements."))
        elif any(tensor.device == "meta" for tensor in tensors):
            self._say(tr("A meta tensor has a shape but no values."))
        elif place is self.values:
            self.values.plot().show_matrix(self._matrices()[0])
        elif None in statistics:
            self._say(
                tr("The elements are packed bits or quantized codes, which only the Values tab can show.")
            )
        elif place is self.histogram:
            self._draw_histograms([one for one in statistics if one])
        else:
            self._draw_heatmaps()

    def _draw_heatmaps(self) -> None:
        if len({tensor.shape for tensor in self._tensors}) > 1:
            self.heatmap.say(tr("The shapes differ, so the elements cannot be lined up. See the histograms."))
        elif self.heatmap.made is None:
            self._work.start(lambda _: preload("heatmap"), self._prepare_heatmap)
        else:
            matrices = self._matrices()
            self._work.start(
                partial(_thumbnails, matrices),
                lambda found: self.heatmap.plot().show_matrices(matrices, found),
            )

    def _prepare_heatmap(self, _: object) -> None:
        """In a turn of its own: making and filling it at once would stall the window."""
        self.heatmap.prepare()
        self._draw()

    def _draw_histograms(self, statistics: "list[Statistics]") -> None:
        if not any(one.finite for one in statistics):
            self.histogram.say(tr("No element is finite."))
            return
        tensors, titles = self._tensors, self._titles

        def work(progress: Progress) -> dict[str, Any]:
            from explorer.analysis.measures.counts import histograms

            preload("histogram")
            return dict(zip(titles, histograms(tensors, statistics, progress), strict=False))

        self._work.start(work, lambda histograms: self.histogram.plot().show_histograms(histograms))

    def _matrices(self) -> "list[MatrixView]":
        from explorer.analysis.measures.matrices import Difference, Slicing

        tensors = list(self._tensors)
        if len(tensors) == 2:
            tensors.append(Difference(*tensors))
        self.slicing.set_shape(tensors[0].shape, Slicing.first_of(tensors[0].shape))
        return [self.slicing.slicing().of(tensor) for tensor in tensors]


def _measure(tensors: list[Tensor], progress: Progress) -> "list[Statistics | None]":
    from explorer.analysis.measures.statistics import statistics_of_all

    return list(statistics_of_all(tensors, progress))


def _zeros(tensor: Tensor, progress: Progress) -> int | None:
    from explorer.analysis.measures.counts import zeros_of_all

    return next(zeros_of_all([tensor], progress))


def _thumbnails(matrices: "list[MatrixView]", progress: Progress) -> "Coloured":
    from explorer.analysis.measures.colouring import coloured
    from explorer.analysis.measures.thumbnails import picture_of, whole_box

    return coloured([picture_of(one, whole_box(one), _THUMBNAIL_CELLS, progress) for one in matrices])
