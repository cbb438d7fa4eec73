"""A model's weights as another model would load them, or as far as that is settled."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from explorer.convert.fitting.questions import Question
from explorer.convert.fitting.side import Side
from explorer.convert.matching.results import How, LayerMatch, Match, Matching
from explorer.convert.weights.conversion import ConvertedWeights
from explorer.convert.weights.mappings import WeightMapping
from explorer.core.messages import tr

# What becomes of a key of the target that the source does not simply fill. The first two stand in the way.
Gap = Literal["missing", "misshapen", "template", "overlap", "skipped"]

_SAME_NAME = tr("it has the same name")


@dataclass(frozen=True, eq=False)
class FittedWeights:
    source: Side
    target: Side
    # In the target's order. Keys that are open, missing or skipped have no mapping.
    weights: ConvertedWeights
    questions: tuple[Question, ...] = ()
    gaps: Mapping[str, Gap] = field(default_factory=dict)
    # None where the names alone gave every weight its place.
    found: Matching | None = None
    warnings: tuple[str, ...] = ()

    @cached_property
    def matching(self) -> Matching:
        return self.found or _as_matching(self.weights, self.target)


def _as_matching(weights: ConvertedWeights, target: Side) -> Matching:
    by_layer: dict[str, list[WeightMapping]] = defaultdict(list)
    for mapping in weights.mappings:
        if mapping.target in target.weights.tensors:
            by_layer[target.layer_of(mapping.target).name or mapping.target].append(mapping)
    layers = []
    for name, mappings in by_layer.items():
        matches = tuple(Match(one.target, one.sources, _how(one)) for one in mappings)
        first = mappings[0]
        sources = [key.rpartition(".")[0] for key in first.sources] if len(first.sources) > 1 else []
        sources = sources or [first.layer.name or name]
        layers.append(LayerMatch(name, tuple(sources), matches[0].how, "exact", _SAME_NAME, matches))
    by_key = {match.target: match for layer in layers for match in layer.weights}
    return Matching(tuple(layers), by_key, weights.dropped)


def _how(mapping: WeightMapping) -> How:
    if len(mapping.sources) != 1:
        return "fuse" if mapping.sources else "counter"
    return "split" if mapping.decision.kind == "attention" and "in_proj" in mapping.sources[0] else "copy"
