"""Real architectures as two libraries spell them, from their names and shapes alone."""

import json
from collections import defaultdict

import pytest

from explorer.convert.matching.matcher import match
from explorer.convert.matching.model import Model
from tests.support import PROJECT

PAIRS = sorted((PROJECT.parent / "shared" / "pairs").glob("*.json"))


def true_sources(pair):
    """By each key of Paddle's model, and by each of torch's."""
    there, back = {}, defaultdict(list)
    for row in pair["mapping"]:
        there[row["target"]] = tuple(row["source"]) if isinstance(row["source"], list) else (row["source"],)
        for key in there[row["target"]]:
            if "part" in row or key not in back:
                back[key].append(row["target"])
    return there, {key: tuple(keys) for key, keys in back.items()}


@pytest.mark.skipif(not PAIRS, reason="needs the shared pairs")
@pytest.mark.parametrize("path", PAIRS, ids=lambda path: path.stem)
def test_a_pair_matches_both_ways_without_a_question_even_when_sorted(path):
    pair = json.loads(path.read_text())
    there, back = true_sources(pair)
    for arranged in (list, sorted):
        torch = Model({key: tuple(shape) for key, shape in arranged(pair["source"]["keys"])})
        paddle = Model({key: tuple(shape) for key, shape, _ in arranged(pair["target"]["keys"])}, True)
        for source, target, truth in ((torch, paddle, there), (paddle, torch, back)):
            found = match(source, target).weights.values()
            assert {one.target: one.sources for one in found if one.sources and one.fits} == truth
