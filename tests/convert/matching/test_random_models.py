"""Over random models, renamed and reordered, no match is wrong that the evidence could have told apart.

Asking is never wrong, so a wrong match is excused only where the evidence lies: where the names say nothing,
and the siblings are declared in an order that looks true and is not. SEEDS=1000 runs more models.
"""

import os
from collections import Counter

import pytest

from explorer.convert.matching.matcher import match
from explorer.convert.matching.recipe import recipe_of
from explorer.convert.matching.rows import questions_of
from tests.convert.matching.random_models import random_pair

SEEDS = range(int(os.environ.get("SEEDS", "8")))
NO_LIES = [
    *(("roles", order) for order in ("true", "shuffled", "sorted")),
    *((names, order) for names in ("opaque", "mixed", "numbered") for order in ("true", "sorted")),
]


def matched(names, order):
    for seed in SEEDS:
        pair = random_pair(seed, names, order)
        yield seed, pair, match(pair.source, pair.target, ())


def is_true(pair, found):
    if found.sources != pair.truth[found.target]:
        return False
    if found.how == "split":
        return (pair.source_layers[found.sources[0]][found.part],) == pair.target_layers[found.target]
    return True


def wrong(pair, matching):
    """A weight that is called missing though the source has it is wrong too."""
    settled = (one for one in matching.weights.values() if one.how != "open")
    return {one.target: one.sources for one in settled if not is_true(pair, one)}


def still_open(matching):
    return [key for key, one in matching.weights.items() if one.how == "open"]


def looks(layers):
    return tuple((layer.block, layer.shape) for layer in layers)


@pytest.mark.parametrize(("names", "order"), NO_LIES)
def test_no_match_is_wrong_where_no_evidence_lies(names, order):
    for seed, pair, matching in matched(names, order):
        assert wrong(pair, matching) == {}, seed


def test_a_false_order_misleads_only_among_layers_of_one_shape_and_block():
    for seed, pair, matching in matched("opaque", "shuffled"):
        for key, sources in wrong(pair, matching).items():
            taken = [layer for source in sources for layer in pair.source_layers[source]]
            assert looks(taken) == looks(pair.target_layers[key]), (seed, key)


def test_siblings_of_one_shape_are_asked_about_where_neither_names_nor_order_tell():
    for seed, pair, matching in matched("opaque", "sorted"):
        layers = {key: held[0] for key, held in pair.target_layers.items() if key.endswith(".weight")}
        # Which sibling a norm follows may show in its nesting.
        siblings = {key: (one.path[:-1], one[1:]) for key, one in layers.items() if one.kind == "linear"}
        counts = Counter(siblings.values())
        twins = {key for key, place in siblings.items() if counts[place] > 1}
        assert twins <= set(still_open(matching)), seed


def test_nothing_is_asked_where_roles_and_order_agree():
    for seed, pair, matching in matched("roles", "true"):
        # Libraries disagree on which of w1, w2 and w3 is which, and squares do not show it.
        shapes = [
            shape for side in pair[:2] for key, shape in side.shapes.items() if key.endswith("w2.weight")
        ]
        if not any(rows == columns for rows, columns in shapes):
            assert still_open(matching) == [], seed


@pytest.mark.parametrize("order", ["true", "shuffled", "sorted"])
def test_a_layer_with_a_shape_of_its_own_is_not_asked_about(order):
    for seed, pair, matching in matched("opaque", order):
        counts = Counter(tuple(sorted(shape)) for shape in pair.source.shapes.values())
        for key in still_open(matching):
            # A table may have no matched neighbour, and a shape alone would also fit an unrelated model.
            if key.endswith(".weight") and pair.target_layers[key][0].kind != "embedding":
                assert counts[tuple(sorted(pair.target.shapes[key]))] > 1, (seed, key)


def answered(pair):
    """Matches as a user does who knows the truth, and takes the candidate that settles the row rightly."""
    pins = []
    while questions := questions_of(matching := match(pair.source, pair.target, pins)):
        row, candidates = questions[0]
        keys = {one.target for layer in row.layers for one in layer.weights}
        for candidate in candidates:
            tried = match(pair.source, pair.target, [*pins, *candidate.pins])
            if keys.isdisjoint(still_open(tried)) and not wrong(pair, tried):
                pins += candidate.pins
                break
        else:
            pytest.fail(f"No candidate is right for {row.target}: {[one.source for one in candidates]}")
    return matching


@pytest.mark.parametrize("names", ["roles", "mixed"])
def test_the_candidates_that_are_offered_lead_to_the_true_mapping(names):
    for seed in SEEDS[: len(SEEDS) // 2]:
        pair = random_pair(seed, names, "sorted")
        matching = answered(pair)
        assert (wrong(pair, matching), still_open(matching)) == ({}, []), seed


def test_a_recipe_gives_the_same_mapping_when_the_order_is_lost():
    for seed, pair, matching in matched("opaque", "true"):
        if not still_open(matching):
            sides = [side._replace(shapes=dict(sorted(side.shapes.items()))) for side in pair[:2]]
            again = match(*sides, recipe_of(matching, pair.source, pair.target))
            assert (wrong(pair, again), still_open(again)) == ({}, []), seed
