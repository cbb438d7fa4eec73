"""A measured comparison as plain data: what `explorer.diff` returns."""

from typing import Any

from explorer.analysis.diff.comparison import Comparison, TensorPair, ValueChange
from explorer.analysis.diff.distance import Distance
from explorer.analysis.diff.headline.summary import headline_of
from explorer.analysis.diff.labels import DISTANCE_COLUMNS, old_to_new
from explorer.analysis.diff.modules import module_distances
from explorer.core.tree import join
from explorer.formats.pickles import danger
from explorer.training.values.plain import as_data

_DISTANCE_KEYS = [column.key for column in DISTANCE_COLUMNS]


def comparison_as_json(comparison: Comparison) -> dict[str, Any]:
    headline = headline_of(comparison)
    return {
        "same": comparison.same,
        "headline": headline.title,
        "summary": headline.summary,
        "aligned": comparison.aligned,
        "warnings": [*danger.warnings(comparison.a.names, "A"), *danger.warnings(comparison.b.names, "B")],
        "would_not_load": comparison.obstacles,
        "unread": [one.as_document() for one in comparison.unread],
        "tensors": list(map(_pair, comparison.pairs)),
        "modules": [
            {"path": join(module.section, module.name), "role": module.role, **_distance(module.distance)}
            for module in module_distances(comparison)
        ],
        "values": list(map(_value, comparison.values)),
    }


def _pair(pair: TensorPair) -> dict[str, Any]:
    return {
        "a": pair.a.path if pair.a else None,
        "b": pair.b.path if pair.b else None,
        "status": pair.status,
        **_distance(pair.distance),
        "role": pair.role,
        "renamed": pair.renamed.first.path if pair.renamed else None,
        "equal_after_transpose": pair.equal_transposed,
        "note": pair.remark,
    }


def _distance(distance: Distance | None) -> dict[str, float | None]:
    return {key: getattr(distance, key) if distance else None for key in _DISTANCE_KEYS}


def _value(change: ValueChange) -> dict[str, Any]:
    return {
        "a": change.a,
        "b": change.b,
        "old": as_data(change.old),
        "new": as_data(change.new),
        "change": old_to_new(change.old, change.new),
    }
