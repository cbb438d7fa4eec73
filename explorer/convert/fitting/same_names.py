"""Fits weights that have the target's names already, or get them from a plain conversion."""

from collections.abc import Mapping
from dataclasses import replace

from explorer.convert.fitting.attention import AttentionRows
from explorer.convert.fitting.choices import FitChoices
from explorer.convert.fitting.fitted import FittedWeights
from explorer.convert.fitting.obstacles import about_layers
from explorer.convert.fitting.reshaping import then_in_order
from explorer.convert.fitting.side import Side
from explorer.convert.matching.results import Match, Parts
from explorer.convert.matching.roles import attention_roles
from explorer.convert.weights.conversion import ConvertedWeights, converted_tensors
from explorer.convert.weights.decision import UNCHANGED
from explorer.convert.weights.layers import Layer
from explorer.convert.weights.mappings import WeightMapping, unchanged
from explorer.convert.weights.round_trip import RoundTripInfo
from explorer.core.tensor import Tensor
from explorer.training.weights.state_dict import StateDict

COUNTER = "num_batches_tracked"


def has_same_shapes(tensors: Mapping[str, Tensor], target: StateDict, needs_counters: bool = True) -> bool:
    wanted = target.tensors
    if any(key not in wanted or wanted[key].shape != tensor.shape for key, tensor in tensors.items()):
        return False
    return len(tensors) == len(wanted) or (
        not needs_counters and all(key in tensors or key.endswith(COUNTER) for key in wanted)
    )


def _has_rows(side: Side, key: str) -> bool:
    """An adapter or a norm inside a fused layer has that layer's name in its key too."""
    layer = side.layer_of(key)
    return (layer.rank or 0) > 1 and side.shape_of(key) in (layer.shape, layer.bias_shape)


def as_they_are(source: Side, target: Side) -> FittedWeights:
    """For the same model on both sides."""
    tensors, model = source.weights.tensors, Layer("")
    keys = [key for key in target.weights.tensors if key in tensors]
    mappings = [WeightMapping(key, (key,), unchanged, model, UNCHANGED) for key in keys]
    ordered = {key: tensors[key] for key in keys}
    weights = ConvertedWeights(source.weights, mappings, ordered, {}, RoundTripInfo({}, {}), [])
    return FittedWeights(source, target, weights)


def as_converted(
    source: Side,
    target: Side,
    converted: ConvertedWeights,
    choices: FitChoices,
    stand_ins: Mapping[str, Tensor],
) -> FittedWeights:
    """All that is left is the target's order of keys, and of rows in fused attention weights."""
    by_target = {mapping.target: mapping for mapping in converted.mappings}
    mappings = {key: by_target[key] for key in target.weights.tensors}
    tensors = {key: converted.tensors[key] for key in mappings}
    fused = [
        Match(key, mapping.sources, "copy", parts=Parts(roles, ()))
        for key, mapping in mappings.items()
        if len(mapping.sources) == 1 and (roles := attention_roles(key)) and _has_rows(target, key)
    ]
    attention = AttentionRows(source, target, fused, choices, is_complete=True)
    for match in fused:
        if regrouping := attention.regrouping(match):
            old = mappings[match.target]
            new = old._replace(make=then_in_order(old.make, regrouping, int(target.is_paddle)))
            mappings[match.target] = new
            tensors |= converted_tensors([new], source.weights, stand_ins)
    notes = [*converted.notes, *attention.notes]
    weights = replace(converted, mappings=list(mappings.values()), tensors=tensors, notes=notes)
    questions = (*attention.questions(), *about_layers(weights.mappings))
    return FittedWeights(source, target, weights, questions, warnings=tuple(attention.warnings))
