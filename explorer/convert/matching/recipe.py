"""A short list of pins that gives a finished matching again, also on a deeper model of the family."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from explorer.convert.matching.matcher import match
from explorer.convert.matching.model import Model
from explorer.convert.matching.results import LayerMatch, Matching, Pin
from explorer.convert.matching.templates import (
    Folded,
    Template,
    differing_start,
    fold,
    folded_pins,
    module_template,
    template_of,
)
from explorer.core.speed import paused_gc

# An index past the first blocks, or an offset that is more than another way of counting.
_DEPENDS_ON_DEPTH = re.compile(r"(^|\.)([2-9]|\d\d+)(\.|$)|[+-]([3-9]|\d\d+)[:}]")


@paused_gc()
def recipe_of(matching: Matching, source: Model, target: Model) -> list[Pin]:
    """It leaves to the matcher what has the same name, and inferred pairs that hold at one depth only."""
    pairs = _pairs([layer for layer in matching.layers if layer.certainty != "exact" and layer.how != "tie"])
    chosen = {layer.target for layer in matching.layers if layer.certainty == "chosen"}
    unpaired = [
        layer
        for layer in matching.layers
        if layer.certainty == "chosen" and layer.how in ("missing", "dropped")
    ]
    modules, rest = _whole_modules(pairs, matching)
    rest = [pair for pair in rest if pair.source != pair.target or pair.target in chosen]
    pins = [*modules, *(Pin(*patterns) for patterns, _ in _general(_templates(rest)))]
    pins += _folded(_pairs(unpaired, with_unpaired=True))
    # It must hold also for files that have lost their order.
    source, target = source._replace(keeps_order=False), target._replace(keeps_order=False)
    wanted = _outcome(matching)
    for corrections in (_first_blocks, _first_blocks, _folded, list):
        got = _outcome(match(source, target, pins))
        wrong = [layer for layer in matching.layers if got.get(layer.target) != wanted.get(layer.target)]
        if not (pairs := _pairs(wrong, with_unpaired=True)):
            break
        pins += corrections(pairs)
    return pins


def _first_blocks(pairs: Sequence[Pin]) -> list[Pin]:
    """The matcher carries a choice over to the other blocks, whatever their numbers are."""
    firsts: dict[tuple[str, ...], Pin] = {}
    for pair in pairs:
        firsts.setdefault(tuple(template_of(name).text for name in pair), pair)
    return list(firsts.values())


def _outcome(matching: Matching) -> dict[str, tuple[tuple[str, ...], bool]]:
    return {layer.target: (layer.sources, layer.how == "open") for layer in matching.layers if layer.target}


def _pairs(layers: Sequence[LayerMatch], with_unpaired: bool = False) -> list[Pin]:
    """A pin without patterns for each layer, or for each fused layer that is split."""
    pins, parts = [], defaultdict(list)
    for layer in layers:
        if layer.how == "split":
            parts[layer.sources[0]].append((max(one.part or 0 for one in layer.weights), layer.target))
        elif (layer.sources and layer.target) or (with_unpaired and layer.how in ("missing", "dropped")):
            pins.append(Pin("+".join(layer.sources), layer.target))
    return pins + [Pin(name, "+".join(one for _, one in sorted(found))) for name, found in parts.items()]


def _whole_modules(pairs: list[Pin], matching: Matching) -> tuple[list[Pin], list[Pin]]:
    """One pin for each module whose layers keep their names, and the pairs that those do not cover."""
    heads = {pair: head for pair in pairs if (head := differing_start(pair))}
    targets = {layer.target: layer.sources for layer in matching.layers if layer.how != "dropped"}
    sources = {name for layer in matching.layers for name in layer.sources}
    counts = Counter(heads.values())
    # A module's pin must not pair any namesakes that the matching has apart.
    starts = defaultdict(list)
    for head in counts:
        starts[head.target].append(head.source)
    for name, had in targets.items():
        for at in (0, *(at + 1 for at, mark in enumerate(name) if mark == ".")):
            for old in starts.get(name[:at], ()):
                if (namesake := old + name[at:]) in sources and had != (namesake,):
                    counts[Pin(old, name[:at])] = 0
    kept = [head for head, count in counts.items() if count > 1]
    templates = [[module_template(name) for name in head] for head in kept]
    general = list(_general(templates))
    covered = {kept[at] for folded in general for at in folded.items}
    pins = [Pin(f"{old}*", f"{new}*") for (old, new), _ in general]
    return pins, [pair for pair in pairs if heads.get(pair) not in covered]


def _folded(pairs: Sequence[Pin]) -> list[Pin]:
    return [pin for pin, _ in folded_pins(pairs)]


def _templates(pairs: Sequence[Pin]) -> list[list[Template]]:
    return [[template_of(name) for name in pair] for pair in pairs]


def _general(templates: list[list[Template]]) -> Iterator[Folded]:
    """Not layer3.{i}=blocks.{i+7}, nor features.12=last: a deeper model has other numbers there."""
    counts = Counter((old.text, new.text) for old, new in templates)
    for folded in fold(templates):
        old, new = templates[folded.items[0]]
        is_whole = len(folded.items) == counts[old.text, new.text]
        if is_whole and not any(map(_DEPENDS_ON_DEPTH.search, folded.patterns)):
            yield folded
