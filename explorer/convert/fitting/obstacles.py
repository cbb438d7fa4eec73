"""The questions that a matching leaves open, each asked once for all blocks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from explorer.convert.fitting.folding import describe_difference, folded, some_folded
from explorer.convert.fitting.questions import Answer, Question, as_answer, pairing
from explorer.convert.matching.results import Matching, Pin, Row
from explorer.convert.matching.results import Question as OpenRow
from explorer.convert.matching.rows import questions_of, rows_of
from explorer.convert.weights.kinds import LAYER_KINDS
from explorer.convert.weights.mappings import WeightMapping
from explorer.core.messages import clauses, sentences, tr
from explorer.core.remedies import Remedy
from explorer.core.shapes import Shape
from explorer.core.tensor import Tensor

_GATE_THEN_UP = r"(?i)gate.*up[^.]*$"
_NAMED = 12
_PLACES_OFFERED = 4
_AFRESH = tr("Start afresh, with the template's values")


def about_pairs(matching: Matching) -> Iterator[Question]:
    by_sources: dict[tuple[str, ...], list[OpenRow]] = defaultdict(list)
    for one in questions_of(matching):
        by_sources[tuple(candidate.source for candidate in one.candidates if candidate.source)].append(one)
    for sources, open_rows in by_sources.items():
        if len(sources) == 1 and len(open_rows) > 1 and all(len(one.row.layers) == 1 for one in open_rows):
            yield _about_place(sources[0], open_rows)
            continue
        for row, candidates in open_rows:
            reason = row.layers[0].reason
            question = tr("{target} has no source yet: {reason}.", target=row.target, reason=reason)
            yield Question("pair", question, tuple(map(as_answer, candidates)), _keys_of([row]))


def _about_place(source: str, open_rows: list[OpenRow]) -> Question:
    """One layer that fits many places is one question."""
    rows = [one.row for one in open_rows]
    question = tr(
        "Where {source} goes is open. It fits {targets}.",
        source=source,
        targets=some_folded(row.target for row in rows),
    )
    answers = [pairing(row.target, candidates[0].pins) for row, candidates in open_rows[:_PLACES_OFFERED]]
    answers.append(pairing(tr("Drop it"), [Pin(name, "") for name in source.split("+")]))
    return Question("pair", question, tuple(answers), _keys_of(rows))


def about_halves(matching: Matching) -> Iterator[Question]:
    """For a fused gate and up projection whose name does not say which comes first."""
    if all(not match.parts or match.parts.is_attention for match in matching.weights.values()):
        return
    by_fused: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows_of(matching):
        layer = row.layers[0]
        if layer.how in ("fuse", "split") and layer.certainty != "chosen" and layer.fits:
            parts = next(match.parts for match in layer.weights if match.parts)
            fused = row.target if layer.how == "fuse" else row.sources[0]
            if len(parts.roles) == 2 and not parts.is_attention and not re.search(_GATE_THEN_UP, fused):
                by_fused[layer.how, fused].append(row)
    for (how, fused), rows in by_fused.items():
        halves = rows[0].sources if how == "fuse" else [row.target for row in rows]
        answers = []
        for order in (halves, halves[::-1]):
            both = "+".join(order)
            pin = Pin(both, fused) if how == "fuse" else Pin(fused, both)
            answers.append(pairing(tr("{layer} first", layer=order[0]), [pin]))
        question = tr("The files do not show which half comes first in {layer}.", layer=fused)
        yield Question("pair", question, tuple(answers), _keys_of(rows))


def _keys_of(rows: Sequence[Row]) -> tuple[str, ...]:
    return tuple(match.target for row in rows for layer in row.layers for match in layer.weights)


def about_layers(mappings: Sequence[WeightMapping]) -> Iterator[Question]:
    waiting: dict[str, list[WeightMapping]] = defaultdict(list)
    for mapping in mappings:
        if mapping.decision.certainty == "open":
            waiting[mapping.layer.name or "weight"].append(mapping)
    for pattern, names in folded(waiting).items():
        decision = waiting[names[0]][0].decision
        # A number stands for digits alone, so that the glob takes in no other layers.
        glob = re.sub(r"\{[0-9,-]+\}|\*", "*[0-9]", pattern)
        answers = tuple(Answer(_title(kind), (Remedy("layer", {glob: kind}),)) for kind in decision.choices)
        question = tr("How to convert {layer} is open: {reason}.", layer=pattern, reason=decision.reason)
        targets = tuple(mapping.target for name in names for mapping in waiting[name])
        yield Question("layer", question, answers, targets)


def _title(kind: str) -> str:
    return LAYER_KINDS[kind].title if kind in LAYER_KINDS else tr("Transpose it")


def _some(differences: list[str]) -> str:
    """They have commas of their own."""
    more = len(differences) - _NAMED
    return clauses([*differences[:_NAMED], tr("and {count:,} more", count=more) if more > 0 else None])


def about_missing(keys: Sequence[str], no_values: str | None) -> Question:
    """`no_values` says why the template has none to give."""
    answers = [Answer(tr("Leave them out, and load with strict=False"), (Remedy("missing", "skip"),))]
    if no_values is None:
        answers.insert(0, Answer(_AFRESH, (Remedy("missing", "template"),)))
    listed = tr("Missing ({count:,}): {keys}.", count=len(keys), keys=some_folded(keys))
    return Question("missing", sentences(listed, no_values), tuple(answers), tuple(keys))


def about_misshapen(
    shapes: Mapping[str, Shape], wanted: Mapping[str, Tensor], can_overlap: bool, no_values: str | None
) -> Question:
    """`shapes` are the source's, by the key of the template."""
    alike: dict[tuple[Shape, Shape], list[str]] = defaultdict(list)
    for key, shape in shapes.items():
        alike[shape, wanted[key].shape].append(key)
    differences = [
        describe_difference(pattern, list(ours), list(theirs))
        for (ours, theirs), keys in alike.items()
        for pattern in folded(keys)
    ]
    listed = tr("Misshapen ({count:,}): {keys}.", count=len(shapes), keys=_some(differences))
    answers = [Answer(_AFRESH, (Remedy("misshapen", "template"),))]
    if can_overlap:
        answers.append(
            Answer(tr("Keep the overlap, and start the rest afresh"), (Remedy("misshapen", "overlap"),))
        )
    no_overlap = None if can_overlap else tr("Fused weights, and those of another rank, have no overlap.")
    question = sentences(listed, no_values or no_overlap)
    return Question("misshapen", question, () if no_values else tuple(answers), tuple(shapes))
