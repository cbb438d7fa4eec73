"""One histogram, or two laid over each other."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QCheckBox

from explorer.analysis.measures.counts import Histogram
from explorer.core import text
from explorer.core.messages import tr
from explorer.gui.plots.base import Plot, colour

# Qt's painter works in a range well inside that of float64.
_MIN_DRAWABLE, _MAX_DRAWABLE = 1e-30, 1e30
_MIN_UNIT = 1e-307
# On the log scale, an empty bin is drawn at this height, a little below that of one element.
_LOG_FLOOR = -0.3
# So that A and B differ by more than colour.
_LOOKS = (("accent", Qt.PenStyle.SolidLine), ("orange", Qt.PenStyle.DashLine))


def _unit_for(reach: float) -> float:
    """The power of ten in which values up to `reach` can be drawn."""
    if _MIN_DRAWABLE < reach < _MAX_DRAWABLE:
        return 1.0
    return float(10.0 ** np.floor(np.log10(max(reach, _MIN_UNIT))))


class HistogramPlot(Plot):
    def __init__(self) -> None:
        super().__init__(tr("Histogram"), "histogram")
        self.histograms: dict[str, Histogram] = {}
        self._unit = 1.0
        self._item = self.add_item(whole_y=True)
        self._item.setMouseEnabled(y=False)
        self.log = QCheckBox(tr("Log scale"))
        self.log.toggled.connect(self.redraw)
        self.tools.insertWidget(1, self.log)
        self.canvas.scene().sigMouseMoved.connect(self._hover)

    def show_histograms(self, histograms: dict[str, Histogram]) -> None:
        self.histograms = histograms
        self.readout.setText("")
        self.redraw()

    def draw(self) -> None:
        item, log = self._item, self.log.isChecked()
        item.clear()
        item.getAxis("left").powers = log
        reach = max((float(np.abs(one.edges).max()) for one in self.histograms.values()), default=1)
        self._unit = _unit_for(reach)
        item.setLabel("bottom", f"× {text.number(self._unit)}")
        item.showLabel("bottom", self._unit != 1)
        curves = []
        for (name, (edges, counts)), (tint, dashes) in zip(self.histograms.items(), _LOOKS, strict=False):
            heights = np.log10(np.maximum(counts, 10**_LOG_FLOOR)) if log else counts
            curve = pg.PlotCurveItem(
                edges / self._unit,
                heights,
                stepMode="center",
                fillLevel=_LOG_FLOOR if log else 0,
                brush=colour(tint, 90),
                pen=pg.mkPen(colour(tint), style=dashes),
            )
            item.addItem(curve)
            curves.append((curve, name))
        self.key.show_curves(curves if len(curves) > 1 else [])
        self.reset_zoom()

    def _hover(self, point: QPointF) -> None:
        if not self.histograms:
            return
        # All of them have the same bins.
        edges = next(iter(self.histograms.values())).edges
        at = int(np.searchsorted(edges, self._item.vb.mapSceneToView(point).x() * self._unit)) - 1
        if not 0 <= at < len(edges) - 1:
            return
        counts = text.listed(f"{name} {one.counts[at]:,}".strip() for name, one in self.histograms.items())
        low, high = (text.number(float(edge), 4) for edge in edges[at : at + 2])
        # TRANSLATORS: the range of a histogram's bin, and how many elements fall in it.
        self.readout.setText(tr("{low} to {high}: {counts}", low=low, high=high, counts=counts))
