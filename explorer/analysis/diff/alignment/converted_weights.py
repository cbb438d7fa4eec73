"""Reads B's weights as a conversion to A's framework would write them."""

from explorer.analysis.diff.alignment.frameworks import Crossing
from explorer.analysis.diff.comparison import Comparison
from explorer.convert.weights.conversion import Conversion, convert
from explorer.convert.weights.hints import Hints
from explorer.convert.weights.model import Origin, Side
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.training.weights.state_dict import StateDict


def convert_b(comparison: Comparison, a: StateDict, b: StateDict, crossing: Crossing) -> Conversion | None:
    """None if the conversion is refused. The weights are then compared as they are saved."""
    to_paddle = crossing.a_is_paddle
    try:
        source = Side(b, not to_paddle, Origin(b, {}, comparison.b.classes))
        template = Side(a, to_paddle, Origin(a, {}, comparison.a.classes))
        conversion = convert(source, to_paddle, template, Hints.read(comparison.b.metadata_at(b.path)), {})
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
    undecided = [move.module.name for move in conversion.moves if move.decision.certainty == "open"]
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
