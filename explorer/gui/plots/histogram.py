"""One histogram, or two laid over each other."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QCheckBox

from explorer.analysis.measures.counts import Histogram
from explorer.core import text
from explorer.gui.plots.base import Plot, colour

# Qt's painter works in a range well inside that of float64.
_DRAWABLE = (1e-30, 1e30)
_LOG_FLOOR = -0.3


class HistogramPlot(Plot):
    def __init__(self) -> None:
        super().__init__("Histogram")
        self.histograms: dict[str, Histogram] = {}
        self._unit = 1.0
        self._item = self.add_item(whole_y=True)
        self._item.setMouseEnabled(y=False)
        self.log = QCheckBox("Log scale")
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
        self._unit = (
            1.0 if _DRAWABLE[0] < reach < _DRAWABLE[1] else 10.0 ** np.floor(np.log10(max(reach, 1e-307)))
        )
        item.setLabel("bottom", f"× {text.number(float(self._unit))}")
        item.showLabel("bottom", self._unit != 1)
        curves = []
        for (name, (edges, counts)), tint in zip(self.histograms.items(), ("blue", "orange"), strict=False):
            heights = np.log10(np.maximum(counts, 10**_LOG_FLOOR)) if log else counts
            curve = pg.PlotCurveItem(
                edges / self._unit,
                heights,
                stepMode="center",
                fillLevel=_LOG_FLOOR * log,
                brush=colour(tint, 90),
                pen=colour(tint),
            )
            item.addItem(curve)
            curves.append((curve, name))
        self.legend(item, curves if len(curves) > 1 else [])
        self.reset_zoom()

    def _hover(self, point: QPointF) -> None:
        value = self._item.vb.mapSceneToView(point).x() * self._unit
        for edges, _ in list(self.histograms.values())[:1]:
            at = int(np.searchsorted(edges, value)) - 1
            if 0 <= at < len(edges) - 1:
                counts = ", ".join(
                    f"{name} {one.counts[at]:,}".strip() for name, one in self.histograms.items()
                )
                self.readout.setText(
                    f"{text.number(float(edges[at]), 4)} to {text.number(float(edges[at + 1]), 4)}: {counts}"
                )
