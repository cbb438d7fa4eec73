"""Reads B's weights as a conversion to A's framework would write them."""

from explorer.analysis.diff.alignment.frameworks import Crossing
from explorer.analysis.diff.comparison import Comparison
from explorer.convert.weights.conversion import ConvertedWeights, convert_weights
from explorer.convert.weights.model_layers import ModelLayers
from explorer.convert.weights.round_trip import RoundTripInfo
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.training.weights.state_dict import StateDict


def convert_b(
    comparison: Comparison, a: StateDict, b: StateDict, crossing: Crossing
) -> ConvertedWeights | None:
    """None if the conversion is refused. The weights are then compared as they are saved."""
    to_paddle = crossing.a_is_paddle
    try:
        source = ModelLayers(b, not to_paddle, comparison.b.classes)
        template = ModelLayers(a, to_paddle, comparison.a.classes)
        round_trip = RoundTripInfo.read(comparison.b.metadata_at(b.path))
        conversion = convert_weights(source, to_paddle, template, round_trip, {})
    except Refused:
        return None
    of_a, of_b = crossing.as_a_and_b("torch", "paddle")
    comparison.aligned.append(
        tr(
            "B's weights were read in {framework}'s layout and names, leaving out what only one framework "
            "keeps.",
            framework=of_a,
        )
    )
    undecided = [
        mapping.layer.name for mapping in conversion.mappings if mapping.decision.certainty == "open"
    ]
    if undecided:
        comparison.aligned.append(
            tr(
                "The files do not show what kind of layer these are, so they were compared as they lie, "
                "though a Linear would have to be transposed: {layers}.",
                layers=text.some(list(dict.fromkeys(undecided))),
            )
        )
    comparison.obstacles.append(tr("A is laid out for {a} and B for {b}: convert it first.", a=of_a, b=of_b))
    return conversion
