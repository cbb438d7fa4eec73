"""A comparison as a flat list, with the largest change first. It is built on a worker."""

import math
from collections.abc import Collection
from typing import NamedTuple

from explorer.analysis.diff.comparison import Comparison, TensorPair
from explorer.analysis.diff.headline.weights import Weights
from explorer.analysis.diff.modules import shared_start
from explorer.analysis.model_map.colouring import Scale
from explorer.core.speed import paused_gc
from explorer.gui.compare.outline import DiffNode, value_nodes


class Ranking(NamedTuple):
    rows: list[DiffNode]
    # Of the bars. None where no change has a figure.
    scale: Scale | None


def ranking_of(comparison: Comparison, leading: Collection[TensorPair] = ()) -> Ranking:
    """The changed settings come between the tensors that differ and those that do not."""
    weights = Weights(comparison)
    # The only model needs no naming, and neither does what all its weights' names start with.
    plain = weights.sections[0] if len(weights.sections) == 1 else ""
    start = shared_start(list(weights.pairs))
    pairs = weights.largest_first(leading)
    differing: list[DiffNode] = []
    same: list[DiffNode] = []
    with paused_gc():
        for pair in pairs:
            path = pair.shown_path
            node = DiffNode(pair.name.removeprefix(start) if pair.section == plain else path, path, pair)
            (same if pair.status == "same" else differing).append(node)
    # The bars are scaled for the rows at the top: the weights, if there are any.
    top = [*weights.parameters.values(), *leading] or pairs
    changes = [one.distance.rel_l2 for one in top if one.distance and 0 < one.distance.rel_l2 < math.inf]
    scale = Scale(min(changes), max(changes)) if changes else None
    return Ranking([*differing, *value_nodes(comparison), *same], scale)
