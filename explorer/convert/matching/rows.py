"""Folds a matching by repeated block: into rows, and a question for each row that is open."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from explorer.convert.matching.answers import MOST_CANDIDATES, Answers, fitting_sources
from explorer.convert.matching.model import Model
from explorer.convert.matching.results import Candidate, LayerMatch, Matching, Pin, Question, Row
from explorer.convert.matching.templates import differing_start, fold, module_template, template_of
from explorer.core import progress
from explorer.core.speed import paused_gc


@paused_gc()
def rows_of(matching: Matching) -> list[Row]:
    """In the order of their first layers."""
    alike: dict[Hashable, list[tuple[int, LayerMatch]]] = defaultdict(list)
    for position, layer in enumerate(matching.layers):
        hows = frozenset(one.how for one in layer.weights)
        alike[layer.how, layer.certainty, layer.fits, hows].append((position, layer))
    rows = []
    for members in alike.values():
        for patterns, items in fold([[template_of(name) for name in _names(one)] for _, one in members]):
            position, first = members[items[0]]
            target = "" if first.how == "dropped" else patterns[-1]
            rows.append(
                (position, Row(target, patterns[: len(first.sources)], tuple(members[n][1] for n in items)))
            )
    return [row for _, row in sorted(rows, key=lambda one: one[0])]


def _names(layer: LayerMatch) -> tuple[str, ...]:
    return layer.sources if layer.how == "dropped" else (*layer.sources, layer.target)


@paused_gc()
def questions_of(matching: Matching) -> list[Question]:
    """One for each open pattern. Its last candidate is to take no source."""
    waiting = tuple(layer for layer in matching.layers if layer.how == "open")
    # Projections that go together are asked about once.
    asked = tuple(
        layer for layer in waiting if not layer.together or layer.together.startswith(f"{layer.target}+")
    )
    if not asked:
        return []
    answers = Answers(matching)
    questions: list[Question] = []
    while len(questions) < MOST_CANDIDATES and (whole := _about_copies(asked, answers)):
        questions.append(whole)
        covered = {layer.target for layer in whole.row.layers}
        asked = tuple(layer for layer in asked if layer.target not in covered)
    stack = rows_of(matching._replace(layers=asked))[::-1]
    while stack:
        progress.check()
        row = stack.pop()
        choices = answers.choices(row.layers, [layer.candidates for layer in row.layers])
        fusions = list(answers.fusions(row.layers))
        first = row.layers[0]
        if len(choices) == 1 and len(first.candidates) > 1 and len(row.layers) > 1:
            # What is open is which of the row's layers is which.
            choices = []
        if len(row.layers) == 1 or ((choices or not first.candidates) and (fusions or not first.fusions)):
            found = [answers.candidate(row.layers, one) for one in (*choices, [""] * len(row.layers))]
            questions.append(Question(row, (*fusions, *found)))
        else:
            stack += reversed(
                [smaller for part in _parts(row) for smaller in rows_of(matching._replace(layers=part))]
            )
    return questions


def _about_copies(asked: Sequence[LayerMatch], answers: Answers) -> Question | None:
    """Where one side has a module twice, as a student and a teacher, one answer serves for all its layers."""
    starts = (differing_start(Pin(name, first.target)) for first in asked[:1] for name in first.candidates)
    heads = [head for head in starts if head and not any(module_template(name).numbers for name in head)]
    if not heads:
        return None
    new = heads[0].target
    olds = [head.source for head in heads if head.target == new]
    names = {id(layer.candidates): layer.candidates for layer in asked}
    sets = {identity: set(candidates) for identity, candidates in names.items()}
    layers = tuple(
        layer
        for layer in asked
        if layer.target.startswith(new)
        and all(old + layer.target.removeprefix(new) in sets[id(layer.candidates)] for old in olds)
    )
    if len({template_of(layer.target).text for layer in layers}) < 2:
        return None
    candidates = [Candidate(f"{old}*", (Pin(f"{old}*", f"{new}*"),)) for old in olds[:MOST_CANDIDATES]]
    return Question(Row(f"{new}*", (), layers), (*candidates, answers.candidate(layers, [""] * len(layers))))


def _parts(row: Row) -> list[tuple[LayerMatch, ...]]:
    """Divides a row that no one pattern can answer: by candidates, or else by one of its numbers."""
    numbers = [template_of(layer.target).numbers for layer in row.layers]
    kinds = [tuple(template_of(name).text for name in one.candidates[:MOST_CANDIDATES]) for one in row.layers]
    for keys in (kinds, *reversed(list(zip(*numbers, strict=True)))):
        parts: dict[object, list[LayerMatch]] = defaultdict(list)
        for key, layer in zip(keys, row.layers, strict=True):
            parts[key].append(layer)
        if len(parts) > 1:
            return [tuple(part) for part in parts.values()]
    return [(layer,) for layer in row.layers]


@paused_gc()
def candidates_for(row: Row, matching: Matching, source: Model, target: Model) -> list[Candidate]:
    """The other sources that fit a row, unused ones first. One in use trades places with the row's own."""
    layers, answers = row.layers, Answers(matching)
    if layers[0].how == "dropped":
        return []
    found = answers.choices(layers, [layer.candidates for layer in layers]) if layers[0].how == "open" else []
    fusions = list(answers.fusions(layers))
    if not found and not fusions and layers[0].how != "split":
        found = answers.choices(layers, fitting_sources(layers, matching, source, target))
    current = ["+".join(layer.sources) for layer in layers]
    candidates = fusions + [answers.candidate(layers, names) for names in found if names != current]
    if layers[0].how != "missing":
        candidates.append(answers.candidate(layers, [""] * len(layers)))
    return candidates
