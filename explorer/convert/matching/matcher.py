"""Matches a source's weights to a target's."""

from collections.abc import Sequence

from explorer.convert.matching.model import Model
from explorer.convert.matching.results import How, LayerMatch, Match, Matching, Pin
from explorer.core.messages import tr

_LEAVES = {"_mean": "running_mean", "_variance": "running_var"}


def match(source: Model, target: Model, pins: Sequence[Pin] = ()) -> Matching:
    """A later pin wins over an earlier one."""
    keys = {_plain(key, pins): key for key in source.shapes}
    by_layer: dict[str, list[Match]] = {}
    for key, shape in target.shapes.items():
        found = Match(key, (), "counter" if key.endswith("num_batches_tracked") else "missing")
        if old := keys.pop(_plain(key, ()), None):
            had = source.shapes[old]
            transposed = None if len(had) == 2 and had[0] == had[1] else had != shape == had[::-1]
            found = Match(key, (old,), "copy", shape in (had, had[::-1]), transposed)
        by_layer.setdefault(key.rpartition(".")[0], []).append(found)
    layers = []
    for name, found_in in by_layer.items():
        sources = tuple(key.rpartition(".")[0] for key in found_in[0].sources)
        how: How = found_in[0].how
        layers.append(LayerMatch(name, sources, how, "exact", tr("it has the same name"), tuple(found_in)))
    weights = {one.target: one for layer in layers for one in layer.weights}
    return Matching(
        tuple(layers), weights, dict.fromkeys(keys.values(), tr("the target has no place for it"))
    )


def _plain(key: str, pins: Sequence[Pin]) -> str:
    layer, _, leaf = key.rpartition(".")
    layer = next((pin.target for pin in reversed(pins) if pin.source == layer), layer)
    return f"{layer}.{_LEAVES.get(leaf, leaf)}"
