"""Matches a source's weights to a target's. The firmest evidence goes first, and narrows the rest."""

from collections.abc import Iterator, Sequence

from explorer.convert.matching import leftovers
from explorer.convert.matching.biases import with_loose_biases
from explorer.convert.matching.directions import find_reversed_blocks
from explorer.convert.matching.fusing import group_projections, offer_fusions
from explorer.convert.matching.model import Model
from explorer.convert.matching.narrowing import Narrowing
from explorer.convert.matching.pairing import Pairing
from explorer.convert.matching.pins import apply_pins
from explorer.convert.matching.results import LayerMatch, Match, Matching, Pin
from explorer.convert.matching.same_names import pair_same_names
from explorer.convert.matching.units import COUNTER, Unit
from explorer.convert.matching.weights import layer_matches, same_values, without_source
from explorer.core.messages import tr
from explorer.core.speed import paused_gc

_NO_SOURCE = tr("the source has nothing for it")
_NO_PLACE = tr("the target has no place for it")
_TIED = tr("it is another name for a weight that is matched")
_NOT_COUNTED = tr("the target does not count batches")
_YOU_DROPPED = tr("you chose to drop it")


@paused_gc()
def match(source: Model, target: Model, pins: Sequence[Pin] = ()) -> Matching:
    """A later pin wins over an earlier one."""
    pairing = Pairing(source, target)
    apply_pins(pairing, pins)
    find_reversed_blocks(pairing)
    pair_same_names(pairing)
    group_projections(pairing)
    leftovers.leave_open(pairing, Narrowing(pairing).run())
    offer_fusions(pairing, pairing.waiting())
    leftovers.doubt_opposites(pairing)
    leftovers.pair_misshapen(pairing)
    leftovers.doubt_coincidences(pairing)
    leftovers.copy_ties(pairing)
    layers = [_with_chosen_keys(pairing, layer) for layer in _target_layers(pairing)]
    by_key = {one.target: one for layer in layers for one in layer.weights}
    dropped = _dropped_keys(pairing, {key for one in by_key.values() for key in one.sources})
    layers += _dropped_layers(pairing, dropped)
    return Matching(tuple(layers), {key: by_key[key] for key in target.shapes}, dropped)


def _target_layers(pairing: Pairing) -> Iterator[LayerMatch]:
    found: dict[Unit, LayerMatch] = {}
    for unit, pair in pairing.pairs.items():
        found.update(zip(unit.layers, layer_matches(pairing, unit, pair), strict=True))
    # A large pool is one tuple of names, and not one for each of its targets.
    names: dict[int, tuple[str, ...]] = {}
    for unit, (sources, reason) in pairing.open.items():
        if id(sources) not in names:
            names[id(sources)] = tuple(source.name for source in sources)
        for layer in unit.layers:
            weights = tuple(without_source(key, leaf, "open") for key, leaf in layer.leaves.items())
            together = unit.name if unit.members else ""
            fusions = tuple(Pin(old.name, new.name) for old, new in pairing.fusions.get(unit, ()))
            found[layer] = LayerMatch(
                layer.name, (), "open", "open", reason, weights, names[id(sources)], together, fusions
            )
    alone = {layer: why for unit, why in pairing.alone.items() for layer in unit.layers}
    for unit in pairing.target.layers:
        if unit not in found:
            weights = tuple(without_source(key, leaf) for key, leaf in unit.leaves.items())
            certainty, reason = alone.get(unit, ("inferred", _NO_SOURCE))
            found[unit] = LayerMatch(unit.name, (), "missing", certainty, reason, weights)
    found = with_loose_biases(pairing, found)
    return (found[unit] for unit in pairing.target.layers)


def _with_chosen_keys(pairing: Pairing, layer: LayerMatch) -> LayerMatch:
    if not pairing.chosen_keys and not pairing.dropped_keys:
        return layer
    weights = []
    for one in layer.weights:
        if old := pairing.chosen_keys.get(one.target):
            fits = same_values(pairing.source.model.shapes[old], pairing.target.model.shapes[one.target])
            weights.append(Match(one.target, (old,), "copy", fits))
        elif one.target in pairing.chosen_keys or not pairing.dropped_keys.isdisjoint(one.sources):
            weights.append(Match(one.target, (), "missing"))
        else:
            weights.append(one)
    return layer._replace(weights=tuple(weights))


def _dropped_keys(pairing: Pairing, used: set[str]) -> dict[str, str]:
    ties = pairing.source.model.ties
    stored = {ties.get(key, key) for key in used}
    asked = {layer for unit in leftovers.undecided(pairing) for layer in unit.layers}
    alone = {layer: reason for unit, (_, reason) in pairing.alone.items() for layer in unit.layers}
    dropped = {}
    for unit in pairing.source.layers:
        if unit in asked or used.issuperset(unit.leaves):
            continue
        kept = {leaf for key, leaf in unit.leaves.items() if key in used}
        for key, leaf in unit.leaves.items():
            if key in used:
                continue
            if key in pairing.dropped_keys:
                dropped[key] = _YOU_DROPPED
            elif leaf in kept or ties.get(key, key) in stored:
                dropped[key] = _TIED
            else:
                dropped[key] = _NOT_COUNTED if kept and leaf == COUNTER else alone.get(unit, _NO_PLACE)
    return dropped


def _dropped_layers(pairing: Pairing, dropped: dict[str, str]) -> Iterator[LayerMatch]:
    for unit in pairing.source.layers:
        if all(key in dropped for key in unit.leaves):
            certainty = pairing.alone[unit][0] if unit in pairing.alone else "inferred"
            yield LayerMatch("", (unit.name,), "dropped", certainty, dropped[unit.key])
