"""Finds each source's tensor for every key of the base, as a diff would pair them."""

from collections.abc import Sequence
from typing import NamedTuple

from explorer.analysis.diff.alignment.weights import pair_weights
from explorer.analysis.diff.comparison import Comparison
from explorer.convert.weights.conversion import ConvertedWeights, convert_weights
from explorer.convert.weights.layout import guess_layout, relative_layout
from explorer.convert.weights.model_layers import ModelLayers
from explorer.convert.weights.round_trip import RoundTripInfo
from explorer.core.errors import ChoiceNeeded
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.output.options import FRAMEWORKS, ExportOptions
from explorer.output.stages.prepare.average.models import Model
from explorer.training.weights.wrappers import unwrapped


class LinedUp(NamedTuple):
    """A source's weights in the base's layout."""

    model: Model
    # By the base's keys. What the base lacks is here too, by its own name.
    tensors: dict[str, Tensor]
    # Keys that its framework does not keep, such as num_batches_tracked.
    not_kept: frozenset[str] = frozenset()
    is_converted: bool = False


def layouts_of(models: Sequence[Model], options: ExportOptions) -> list[str | None]:
    """A layout that the file does not state matters only beside weights of Paddle's."""
    stated = [model.checkpoint.format.framework or options.from_layout for model in models]
    if "paddle" not in stated:
        return stated
    paddles = models[stated.index("paddle")]
    return [layout or _layout_beside(paddles, model) for model, layout in zip(models, stated, strict=True)]


def _layout_beside(paddles: Model, model: Model) -> str:
    if guess := guess_layout(model.weights):
        return guess.layout
    if relation := relative_layout(model.weights, unwrapped, paddles.weights):
        return "paddle" if relation == "same" else "torch"
    raise ChoiceNeeded(
        tr("{file} does not show whether its weights are laid out for torch or for Paddle.", file=model.name),
        "from_layout",
        [Remedy("from_layout", layout) for layout in FRAMEWORKS],
    )


def lined_up(base: Model, model: Model, to_layout: str | None, options: ExportOptions) -> LinedUp:
    """`to_layout` is the base's, if that of `model` is the other one."""
    if model is base:
        return LinedUp(model, dict(base.weights.tensors))
    conversion = _converted(base, model, to_layout == "paddle", options) if to_layout else None
    comparison = Comparison(base.checkpoint, model.checkpoint, (base.name, model.name))
    keys = {base.weights.path_of(key): key for key in base.weights.tensors}
    tensors, not_kept = {}, set(keys.values())
    for pair in pair_weights(comparison, base.weights, model.weights, conversion):
        key = keys[pair.a.path] if pair.a else pair.name
        not_kept.discard(key)
        if pair.b:
            tensors[key] = pair.b.tensor
    return LinedUp(model, tensors, frozenset(not_kept), conversion is not None)


def _converted(base: Model, model: Model, to_paddle: bool, options: ExportOptions) -> ConvertedWeights:
    conversion = convert_weights(
        ModelLayers(model.weights, not to_paddle, model.checkpoint.classes),
        to_paddle,
        ModelLayers(base.weights, to_paddle, base.checkpoint.classes),
        RoundTripInfo.read(model.checkpoint.metadata_at(model.weights.path)),
        options.layer,
    )
    for mapping in conversion.mappings:
        if mapping.decision.certainty == "open":
            layer = mapping.layer.name or "weight"
            question = tr(
                "{file} is in the other framework's layout, and its layer {layer} is of an unknown kind: "
                "{reason}.",
                file=model.name,
                layer=layer,
                reason=mapping.decision.reason,
            )
            answers = [Remedy("layer", {layer: kind}) for kind in mapping.decision.choices]
            raise ChoiceNeeded(question, "layer", answers)
    return conversion
