"""A measured comparison as plain data: what `explorer.diff` returns."""

from typing import Any

from explorer.analysis.diff.comparison import Comparison, TensorPair, ValueChange
from explorer.analysis.diff.distance import Distance
from explorer.analysis.diff.headline.summary import headline_of
from explorer.analysis.diff.labels import DISTANCE_COLUMNS, old_to_new
from explorer.analysis.diff.modules import ModuleDistance, module_distances
from explorer.core.tree import join
from explorer.formats.pickles import danger
from explorer.training.values.plain import as_data

_DISTANCE_KEYS = [column.key for column in DISTANCE_COLUMNS]


def comparison_as_json(comparison: Comparison) -> dict[str, Any]:
    return verdict_as_json(comparison) | pairs_as_json(comparison.pairs)


def verdict_as_json(comparison: Comparison) -> dict[str, Any]:
    headline = headline_of(comparison)
    return {
        "same": comparison.same,
        "headline": headline.title,
        "summary": headline.summary,
        "aligned": comparison.aligned,
        "warnings": [*danger.warnings(comparison.a.names, "A"), *danger.warnings(comparison.b.names, "B")],
        "would_not_load": comparison.obstacles,
        "unread": [one.as_document() for one in comparison.unread],
        "values": list(map(_value, comparison.values)),
    }


def pairs_as_json(pairs: list[TensorPair]) -> dict[str, Any]:
    modules = [vars(_ModuleEntry(module)) for module in module_distances(pairs)]
    return {"tensors": [vars(_PairEntry(pair)) for pair in pairs], "modules": modules}


class _Entry:
    """The dicts of one class's objects share their keys, and so take a third of the room of other dicts."""

    def _add(self, distance: Distance | None) -> None:
        for key in _DISTANCE_KEYS:
            setattr(self, key, getattr(distance, key) if distance else None)


class _PairEntry(_Entry):
    def __init__(self, pair: TensorPair) -> None:
        self.a = pair.a.path if pair.a else None
        self.b = pair.b.path if pair.b else None
        self.status = pair.status
        self._add(pair.distance)
        self.role = pair.role
        self.renamed = pair.renamed.first.path if pair.renamed else None
        self.equal_after_transpose = pair.equal_transposed
        self.note = pair.remark


class _ModuleEntry(_Entry):
    def __init__(self, module: ModuleDistance) -> None:
        self.path = join(module.section, module.name)
        self.role = module.role
        self._add(module.distance)


def _value(change: ValueChange) -> dict[str, Any]:
    return {
        "a": change.a,
        "b": change.b,
        "old": as_data(change.old),
        "new": as_data(change.new),
        "change": old_to_new(change.old, change.new),
    }
