"""Amends a matching with what the source's config says, and with the transposes that the template shows."""

from explorer.convert.fitting.side import Side
from explorer.convert.matching.results import LayerMatch, Match, Matching
from explorer.core.messages import tr


def amended(matching: Matching, source: Side, target: Side) -> Matching:
    layers = tuple(_turned(_unless_untied(layer, source), source, target) for layer in matching.layers)
    changed = (new for old, new in zip(matching.layers, layers, strict=True) if new is not old)
    weights = {**matching.weights, **{match.target: match for layer in changed for match in layer.weights}}
    return matching._replace(layers=layers, weights=weights)


def _unless_untied(layer: LayerMatch, source: Side) -> LayerMatch:
    """A head that the source lacks is no copy of the embedding, if its config says that they are not tied."""
    is_inferred_tie = layer.how == "tie" and layer.certainty == "inferred"
    if not is_inferred_tie or source.config.values.get("tie_word_embeddings") is not False:
        return layer
    reason = tr("the source's config says that it is not tied to the embedding")
    weights = tuple(Match(match.target, (), "missing") for match in layer.weights)
    return LayerMatch(layer.target, (), "missing", "exact", reason, weights)


def _turned(layer: LayerMatch, source: Side, target: Side) -> LayerMatch:
    """A matrix with the reverse of its shape is stored the other way round, unless its bias differs too."""
    misfits = [match for match in layer.weights if not match.fits]
    if layer.how != "copy" or len(misfits) != 1 or not misfits[0].sources:
        return layer
    (misfit,) = misfits
    shape = source.shape_of(misfit.sources[0])
    if len(shape) != 2 or shape[::-1] != target.shape_of(misfit.target):
        return layer
    turned = misfit._replace(fits=True, transposed=True)
    return layer._replace(weights=tuple(turned if match is misfit else match for match in layer.weights))
