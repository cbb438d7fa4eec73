"""The model map of a comparison, shaded by relative change."""

import math
from typing import NamedTuple

from explorer.analysis.diff.comparison import Comparison, TensorPair
from explorer.analysis.diff.headline.largest import size_of_change
from explorer.analysis.diff.headline.weights import Weights
from explorer.analysis.diff.labels import STATUS_LABELS, change_text
from explorer.analysis.diff.modules import total_distance
from explorer.analysis.model_map.cells import Cell, ModelMap
from explorer.analysis.model_map.colouring import Colouring
from explorer.analysis.model_map.layout import lay_out
from explorer.core import text
from explorer.core.messages import tr


class ChangeMap(NamedTuple):
    model_map: ModelMap
    colouring: Colouring
    # For each cell: what pointing at it reads, and its most changed tensor.
    readings: dict[Cell, str]
    largest: dict[Cell, TensorPair]
    cells: dict[TensorPair, Cell]


def change_map(comparison: Comparison) -> ChangeMap:
    pairs = Weights(comparison).shown
    model_map = lay_out({name: pair.first.tensor.shape for name, pair in pairs.items()})
    members = {cell: [pairs[key] for key in cell.keys] for cell in model_map.cells}
    changes = {cell: _change_of(own) for cell, own in members.items()}
    top = max((one.figure for one in changes.values() if one.figure and one.figure < math.inf), default=1)
    # Growth from zero is infinite, but no fault. It gets the strongest shade.
    figures = {cell: top if one.from_zero else one.figure for cell, one in changes.items()}
    return ChangeMap(
        model_map,
        # TRANSLATORS: in the legend of a map, for layers that were added, removed or reshaped.
        Colouring(figures, _spell, tr("not comparable"), minor_apart=True),
        {cell: f"{cell.name} · {one.reading}" for cell, one in changes.items()},
        {cell: max(own, key=size_of_change) for cell, own in members.items()},
        {pair: cell for cell, own in members.items() for pair in own},
    )


class _Change(NamedTuple):
    figure: float | None
    reading: str
    from_zero: bool = False


def _change_of(pairs: list[TensorPair]) -> _Change:
    """Of a cell's parameters together, or of its buffers if only those differ."""
    differing = [pair for pair in pairs if pair.status != "same"]
    if not differing:
        return _Change(0, STATUS_LABELS["same"])
    if unmeasured := next((pair for pair in differing if not pair.distance), None):
        return _Change(None, text.listed(filter(None, [STATUS_LABELS[unmeasured.status], unmeasured.remark])))
    if any(pair.distance and pair.distance.broken for pair in differing):
        return _Change(math.nan, tr("NaN or Inf"))
    in_buffers = all(pair.role == "buffer" for pair in differing)
    counted = [pair for pair in pairs if pair.rolls_up and (pair.role == "buffer") == in_buffers]
    distance = total_distance(counted)
    if not distance.changed:
        distance = total_distance(differing)
    reading = change_text(distance)
    if in_buffers:
        reading = tr("only its buffers changed: {change}", change=reading)
    # Rounded, or the colours would stretch over rounding errors where all layers changed alike.
    return _Change(float(f"{distance.rel_l2:.3g}"), reading, distance.rel_l2 == math.inf)


def _spell(change: float) -> str:
    return text.number(change, 2) if change else STATUS_LABELS["same"]
