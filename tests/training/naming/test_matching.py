"""Matching by shape reports only what every valid matching agrees on."""

import itertools

from hypothesis import given
from hypothesis import strategies as st

from explorer.training.naming.matching import match_in_order


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(-1, 2), st.booleans()), min_size=1, max_size=7))
def test_matching_settles_exactly_what_every_valid_matching_agrees_on(rows):
    weights = [(shape,) for shape, _, _ in rows]
    slots = sorted((group, position) for position, (_, group, _) in enumerate(rows) if group >= 0)
    wanted = [weights[position] if rows[position][2] else None for _, position in slots]
    starts = [sum(group < number for group, _ in slots) for number in range(4)]
    groups = [range(*ends) for ends in itertools.pairwise(starts)]
    valid = [
        order
        for order in itertools.permutations(range(len(rows)), len(slots))
        if all(shape in (None, weights[at]) for shape, at in zip(wanted, order, strict=True))
        and all(order[slot] < order[slot + 1] for group in groups for slot in group[:-1])
    ]
    agreed = [column[0] if len(set(column)) == 1 else None for column in zip(*valid, strict=True)]
    assert match_in_order(wanted, groups, weights) == agreed
