"""The parameters of the output's model, and which of the source's optimizer state each takes over."""

import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import NamedTuple

from explorer.convert.optimizers.refusals import cannot_follow
from explorer.convert.weights.conversion import ConvertedWeights
from explorer.convert.weights.decision import UNCHANGED
from explorer.convert.weights.layers import Layer, last_part
from explorer.convert.weights.mappings import WeightMapping, unchanged
from explorer.core.messages import tr
from explorer.core.tensor import Tensor
from explorer.training.naming.by_shapes import keeps_order
from explorer.training.optimizers.base import Slot
from explorer.training.weights.state_dict import BUFFER_NAMES, StateDict
from explorer.training.weights.wrappers import unwrapped

# How Paddle's internal names of tensors that are not parameters begin.
_BUFFER_PREFIXES = ("eager_tmp", "generated_tensor", "dygraph_tmp")
# A state_dict does not mark its buffers. These are what models usually call theirs.
_USUAL_BUFFER = re.compile(r"(.*_)?(inv_freq|mask|mean|std|anchors|queue)|masked_bias|pe|weight_u|running_.*")


class Parameter(NamedTuple):
    # The first of its keys, which is what named_parameters() calls it.
    name: str
    weight: Tensor
    mapping: WeightMapping
    # A slot for each source of the mapping. There are none if it is new, or if it was not being trained.
    parts: tuple[Slot, ...]

    @property
    def is_new(self) -> bool:
        return not self.mapping.sources


def knows_order(model: StateDict | None) -> bool:
    """A state_dict has metadata only if it is as the model gave it. safetensors sorts its keys."""
    return model is not None and (model.metadata is not None or model.is_module)


def parameters_of(
    weights: ConvertedWeights,
    slots: Mapping[str, Slot],
    template: StateDict | None,
    known: Collection[str] = (),
) -> list[Parameter]:
    """Whatever may be a parameter, in the likeliest order. A tied weight comes once.

    `slots` is by the source's keys. `known` has names that are known to be of parameters.
    """
    weights = _with_skipped(weights, template) if template else weights
    ties = _ties_in(template)
    tied: dict[Hashable, list[WeightMapping]] = {}
    for mapping in _in_order(weights, template):
        tie = ties.get(unwrapped(mapping.target), weights.tensors[mapping.target].identity)
        tied.setdefault(tie, []).append(mapping)
    buffers = _buffers_in(template, weights, slots)
    found = (_as_parameter(mappings, weights, slots) for mappings in tied.values())
    return [
        one
        for one in found
        if one.parts or unwrapped(one.name) in known or not _is_buffer(one, weights.source, buffers)
    ]


def has_ties(weights: ConvertedWeights, parameters: list[Parameter]) -> bool:
    """Whether some of the parameters have a second key."""
    names, identities = {one.name for one in parameters}, {one.weight.identity for one in parameters}
    return any(key not in names and tensor.identity in identities for key, tensor in weights.tensors.items())


def has_name_of_buffer(key: str) -> bool:
    return _USUAL_BUFFER.fullmatch(last_part(key)) is not None


def _with_skipped(weights: ConvertedWeights, template: StateDict) -> ConvertedWeights:
    """What the output leaves out is still a part of the model, and as new as any."""
    written = set(map(unwrapped, weights.tensors))
    skipped = {
        unwrapped(key): tensor for key, tensor in template.tensors.items() if unwrapped(key) not in written
    }
    if not skipped:
        return weights
    mappings = [
        *weights.mappings,
        *(WeightMapping(key, (), unchanged, Layer(""), UNCHANGED) for key in skipped),
    ]
    places = {unwrapped(key): place for place, key in enumerate(template.tensors)}
    mappings.sort(key=lambda mapping: places.get(unwrapped(mapping.target), 0))
    return replace(weights, mappings=mappings, tensors=weights.tensors | skipped)


def _in_order(weights: ConvertedWeights, template: StateDict | None) -> list[WeightMapping]:
    if template is None:
        return weights.mappings
    places = {unwrapped(key): place for place, key in enumerate(template.tensors)}
    as_in_template = sorted(weights.mappings, key=lambda mapping: places.get(unwrapped(mapping.target), 0))
    if knows_order(template):
        return as_in_template
    is_sorted = as_in_template == weights.mappings and not keeps_order(template)
    return _in_source_order(weights) if is_sorted else weights.mappings


def _in_source_order(weights: ConvertedWeights) -> list[WeightMapping]:
    """Each layer's weights stay together, and new ones come last."""
    places = {key: place for place, key in enumerate(weights.source.tensors)}
    own = {one.target: places[one.sources[0]] if one.sources else len(places) for one in weights.mappings}
    of_layers = {key.rpartition(".")[0]: own[key] for key in sorted(own, key=own.__getitem__, reverse=True)}

    def place(mapping: WeightMapping) -> tuple[int, str, int, bool]:
        layer, _, leaf = mapping.target.rpartition(".")
        return of_layers[layer], layer, own[mapping.target], leaf == "bias"

    return sorted(weights.mappings, key=place)


def _ties_in(template: StateDict | None) -> dict[str, Hashable]:
    """What is alike for the keys of one parameter. Empty if the file could not show a tie."""
    if template is None or not (knows_order(template) or template.paddle_names):
        return {}
    names = template.paddle_names
    return {unwrapped(key): names.get(key, tensor.identity) for key, tensor in template.tensors.items()}


def _as_parameter(
    mappings: list[WeightMapping], weights: ConvertedWeights, slots: Mapping[str, Slot]
) -> Parameter:
    """`mappings` are those of the keys of one parameter."""
    name = mappings[0].target
    trained = [one for one in mappings if any(key in slots for key in one.sources)]
    mapping = next(iter(trained or [one for one in mappings if one.sources] or mappings))
    parts = tuple(slots[key] for key in mapping.sources if key in slots)
    if parts and len(parts) < len(mapping.sources):
        raise cannot_follow(
            tr(
                "Only a part of {parameter} was being trained, and an optimizer keeps one state for all of "
                "it.",
                parameter=name,
            )
        )
    for other in trained[1:]:
        if any(
            slots.get(key) is not part and part.state for key, part in zip(other.sources, parts, strict=False)
        ):
            raise cannot_follow(
                tr(
                    "The template ties weights that each have an optimizer state of their own: {pairs}.",
                    pairs=tr("{first} and {second}", first=mapping.target, second=other.target),
                )
            )
    return Parameter(name, weights.tensors[mapping.target], mapping, parts)


def _buffers_in(template: StateDict | None, weights: ConvertedWeights, slots: Mapping[str, Slot]) -> set[str]:
    """The template's keys that are no parameters, for the tensors that take their values from it."""
    if template is None:
        return set()
    # A leaf that the source has and never trains is most likely a buffer in the new layers too.
    leaves = {last_part(key) for key in weights.source.tensors}
    trained = {"weight", "bias", *map(last_part, slots)}

    def is_buffer(key: str) -> bool:
        leaf = last_part(key)
        if template.is_module or template.is_buffer(key):
            return template.is_buffer(key)
        if key in template.paddle_names:
            return template.paddle_names[key].startswith(_BUFFER_PREFIXES)
        if leaf in trained:
            # GPT-2 calls its causal mask a bias.
            return leaf == "bias" and len(template.tensors[key].shape) == 4
        return leaf in leaves or has_name_of_buffer(key)

    return {unwrapped(key) for key in template.tensors if is_buffer(key)}


def _is_buffer(untrained: Parameter, source: StateDict, in_template: set[str]) -> bool:
    if last_part(untrained.name) in BUFFER_NAMES or not untrained.weight.dtype.trainable:
        return True
    if untrained.is_new:
        return unwrapped(untrained.name) in in_template
    return source.paddle_names.get(untrained.mapping.sources[0], "").startswith(_BUFFER_PREFIXES)
