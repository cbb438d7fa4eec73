"""Folds a matching by repeated block, into rows, questions and a recipe."""

from collections.abc import Sequence

from explorer.convert.matching.model import Model
from explorer.convert.matching.results import Candidate, Matching, Pin, Question, Row


def rows_of(matching: Matching) -> list[Row]:
    return [Row(layer.target, layer.sources, (layer,)) for layer in matching.layers]


def questions_of(matching: Matching) -> list[Question]:
    return []


def candidates_for(row: Row, matching: Matching, source: Model, target: Model) -> list[Candidate]:
    return []


def recipe_of(matching: Matching, source: Model, target: Model) -> Sequence[Pin]:
    return [Pin(name, layer.target) for layer in matching.layers for name in layer.sources]
