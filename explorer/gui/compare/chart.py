"""The chart of how much each layer changed."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import Signal

from explorer.analysis.diff.comparison import Comparison
from explorer.analysis.diff.modules import module_distances
from explorer.core.messages import tr
from explorer.core.tree import join
from explorer.gui.plots.lazy_plots import PlotPlace, preload
from explorer.gui.tasks import memory

if TYPE_CHECKING:
    from explorer.gui.plots.lines import LinesPlot, Series

# A role, with the name, colour and style of its series.
_ROLES = (("parameter", tr("parameters"), "blue", "bars"), ("buffer", tr("buffers"), "orange", "points"))


class ChangeByModule(NamedTuple):
    # The section and the name of each.
    modules: list[tuple[str, str]]
    series: list[Series]


def change_by_module(comparison: Comparison) -> ChangeByModule:
    """It runs on a worker. A role in which nothing changed by a finite amount gets no series."""
    changes = {(one.section, one.name, one.role): one.distance.rel_l2 for one in module_distances(comparison)}
    modules = list(dict.fromkeys((section, name) for section, name, _ in changes))
    series = []
    for role, title, tint, style in _ROLES:
        values = [changes.get((section, name, role)) or None for section, name in modules]
        if any(value and math.isfinite(value) for value in values):
            series.append(preload("lines").Series(title, values, tint, style, "s"))
    return ChangeByModule(modules, series)


class ChangeChart(PlotPlace["LinesPlot"]):
    # With the module's path.
    clicked = Signal(str)

    def __init__(self) -> None:
        super().__init__(self._make_plot)
        self._modules: list[tuple[str, str]] = []

    def _make_plot(self) -> LinesPlot:
        hint = tr("Relative change by layer. Click a bar.")
        plot: LinesPlot = preload("lines").LinesPlot(tr("Change by layer"), hint, "change_by_layer")
        plot.clicked.connect(lambda number: self.clicked.emit(join(*self._modules[number])))
        return plot

    def show_waiting(self) -> None:
        memory.release(self._modules)
        self._modules = []
        self.say(tr("The chart of change by layer appears when every tensor has been compared."))

    def show_changes(self, changes: ChangeByModule) -> None:
        self._modules = changes.modules
        if changes.series:
            self.plot().show_series(changes.series, names=[name for _, name in changes.modules], log=True)
        else:
            self.say(tr("No layer that both sides have changed by a finite amount."))
