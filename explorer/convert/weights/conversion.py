"""Converts a model's weights between torch's layout and Paddle's."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

from explorer.convert.weights.choices import with_choices
from explorer.convert.weights.classify import classify_layers, may_be_bilinear
from explorer.convert.weights.decision import Decision
from explorer.convert.weights.inputs import ConversionInputs
from explorer.convert.weights.mappings import WeightMapping, with_decoder_name
from explorer.convert.weights.model_layers import ModelLayers
from explorer.convert.weights.round_trip import RoundTripInfo
from explorer.convert.weights.to_paddle import map_to_paddle
from explorer.convert.weights.to_torch import map_to_torch
from explorer.core import text
from explorer.core.derived import Packed
from explorer.core.errors import Refused
from explorer.core.messages import tr, tr_count
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.training.weights.state_dict import StateDict

BATCH_NORM_MOMENTUM = tr("If you train on: Paddle's BatchNorm momentum of 0.9 means torch's 0.1.")


@dataclass
class ConvertedWeights:
    source: StateDict
    mappings: list[WeightMapping]
    # By the target of each mapping.
    tensors: dict[str, Tensor]
    # Source keys that no target is made from, and why.
    dropped: dict[str, str]
    # For the output's metadata.
    round_trip: RoundTripInfo
    notes: list[str]


def convert_weights(
    source: ModelLayers,
    to_paddle: bool,
    template: ModelLayers | None,
    round_trip: RoundTripInfo,
    chosen: Mapping[str, str],
    stand_ins: Mapping[str, Tensor] = {},
) -> ConvertedWeights:
    """`chosen` maps globs to kinds of layer. `stand_ins` replace the weights of their keys."""
    inputs = ConversionInputs(source, to_paddle, template, round_trip)
    decisions = with_choices(classify_layers(inputs), inputs.layers, chosen)
    mapped = map_to_paddle(inputs, decisions) if to_paddle else map_to_torch(inputs, decisions)
    mappings = [with_decoder_name(mapping, inputs, decisions) for mapping in mapped.mappings]
    if template and template.layer_keys:
        mappings = _under_internal_names(mappings, template)
    _require_distinct_targets(mappings)
    tensors = converted_tensors(mappings, source.weights, stand_ins)
    notes = list(_notes(inputs, decisions))
    return ConvertedWeights(source.weights, mappings, tensors, mapped.dropped, mapped.round_trip, notes)


def converted_tensors(
    mappings: list[WeightMapping], source: StateDict, stand_ins: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    weights = _with_ties({**source.tensors, **stand_ins}, source.paddle_names)
    # Packing makes each target an object of its own, with none of the source framework's traits.
    return {
        mapping.target: Packed(mapping.make(*(weights[key] for key in mapping.sources)))
        for mapping in mappings
    }


def _under_internal_names(mappings: list[WeightMapping], template: ModelLayers) -> list[WeightMapping]:
    keys = {layer_key: key for key, layer_key in template.layer_keys.items()}
    return [mapping._replace(target=keys.get(mapping.target, mapping.target)) for mapping in mappings]


def _require_distinct_targets(mappings: list[WeightMapping]) -> None:
    counts = Counter(mapping.target for mapping in mappings)
    if repeated := [target for target, count in counts.items() if count > 1]:
        raise Refused(
            tr(
                "Two weights would both be called {keys}. Drop or rename one of them.",
                keys=text.some(repeated),
            )
        )


class _Tied(Packed):
    """A tensor that counts as the same weight as another."""

    __slots__ = ("_other",)

    def __init__(self, tensor: Tensor, other: Tensor) -> None:
        super().__init__(tensor)
        self._other = other

    @property
    def identity(self) -> Hashable:
        return self._other.identity


def _with_ties(weights: Mapping[str, Tensor], paddle_names: Mapping[str, str]) -> dict[str, Tensor]:
    """Paddle stores a tied weight twice, under one internal name."""
    tied = dict(weights)
    first_copies: dict[Hashable, Tensor] = {}
    for key, internal in paddle_names.items():
        first = first_copies.setdefault((internal, weights[key].shape), weights[key])
        if first is not weights[key]:
            tied[key] = _Tied(weights[key], first)
    return tied


def _notes(inputs: ConversionInputs, decisions: Mapping[str, Decision]) -> Iterator[str]:
    layers = inputs.source.layers
    taken_as_convolutions = [
        name
        for name, decision in decisions.items()
        if decision.kind == "as-is"
        and decision.certainty == "inferred"
        and may_be_bilinear(inputs.layers[name])
    ]
    if taken_as_convolutions:
        yield tr(
            "Three-dimensional weights were taken as convolutions ({layers}). A Bilinear looks the same, and "
            "Paddle would report its bias as misshapen: mark one with {layer}.",
            layers=text.some(taken_as_convolutions, 2),
            layer=Remedy("layer", blank="NAME=bilinear"),
        )
    if by_name := [name for name, decision in decisions.items() if decision.basis == "name"]:
        yield tr_count(
            "{count:,} layer was known only by name ({layers}). {dry_run} lists them, and {like} checks "
            "them.",
            "{count:,} layers were known only by name ({layers}). {dry_run} lists them, and {like} checks "
            "them.",
            len(by_name),
            layers=text.some(by_name, 3),
            dry_run=Remedy("dry_run"),
            like=Remedy("like"),
        )
    if inputs.source.layer_keys:
        yield tr(
            "The file has only Paddle's internal names, so the layers are called as in linear_0.weight. For "
            "the model's own names, give a .pdparams of it as {like}.",
            like=Remedy("like"),
        )
    if any(decision.kind == "batchnorm" for decision in decisions.values()):
        yield BATCH_NORM_MOMENTUM
    if not inputs.to_paddle and any(key.endswith(".lora_A") for key in inputs.source.weights.tensors):
        yield tr(
            "PaddleNLP's lora_A and lora_B are copied as they are, and multiply as x @ lora_A @ lora_B. PEFT "
            "keeps their transposes, under other names."
        )
    weight_normed = (name for name, layer in layers.items() if layer.has("weight_g"))
    if inputs.to_paddle and any(decisions[name].kind == "linear" for name in weight_normed):
        yield tr("In Paddle, apply weight_norm to a Linear with dim=1.")
