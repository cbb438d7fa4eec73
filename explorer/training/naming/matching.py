"""Matches an optimizer's parameters to a model's weights by shape.

A match is reported only when every valid matching agrees on it. A parameter without state has the shape
None, which fits any weight. Each function returns None when no matching is valid at all.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence

from explorer.core.shapes import Shape

Wanted = Sequence[Shape | None]
Matches = list[int | None]
# In the search, a state has each group's next slot. A move gives one weight to one slot, or to none.
_State = tuple[int, ...]
_Move = tuple[_State, _State, int | None]

_MAX_ROUNDS = 30
_MAX_SEARCH_STATES = 150_000


def match_unordered(wanted: Wanted, weights: Sequence[Shape]) -> Matches | None:
    """Assumes nothing about order, so only a shape that occurs once is settled."""
    available = Counter(weights)
    if len(wanted) > len(weights) or Counter(shape for shape in wanted if shape is not None) - available:
        return None
    only = {shape: position for position, shape in enumerate(weights) if available[shape] == 1}
    return [None if shape is None else only.get(shape) for shape in wanted]


def match_in_order(wanted: Wanted, groups: Sequence[range], weights: Sequence[Shape]) -> Matches | None:
    """Assumes that each group lists its parameters in the model's order, and that none is in two groups."""
    matches: Matches = [None] * len(wanted)
    for _ in range(_MAX_ROUNDS):
        settled = _settle(wanted, groups, weights, matches)
        if settled is None:
            return None
        if not settled or None not in matches:
            break
    return _search(wanted, groups, weights, matches) if None in matches else matches


def _settle(
    wanted: Wanted, groups: Sequence[range], weights: Sequence[Shape], matches: Matches
) -> int | None:
    """Fix each parameter whose earliest and latest possible weight are the same. Returns how many."""
    taken = set(matches)
    free: dict[Shape | None, list[int]] = defaultdict(list)
    for position, shape in enumerate(weights):
        if position not in taken:
            free[shape].append(position)
            free[None].append(position)
    settled = 0
    for group in groups:
        choices = []
        for slot in group:
            known = matches[slot]
            choices.append(free[wanted[slot]] if known is None else [known])
        earliest, position = [], -1
        for options in choices:
            after = bisect_right(options, position)
            if after == len(options):
                return None
            position = options[after]
            earliest.append(position)
        position = len(weights)
        for slot, options, first in zip(reversed(group), reversed(choices), reversed(earliest), strict=True):
            position = options[bisect_left(options, position) - 1]
            if position == first and matches[slot] is None:
                if position in taken:
                    return None
                taken.add(position)
                matches[slot] = position
                settled += 1
    return settled


def _search(
    wanted: Wanted, groups: Sequence[range], weights: Sequence[Shape], matches: Matches
) -> Matches | None:
    """Follow every way of dealing the remaining weights to the groups; give up if there are too many."""
    unsettled = [group for group in groups if any(matches[slot] is None for slot in group)]
    if len(unsettled) < 2:
        return matches
    owners = {position: slot for slot, position in enumerate(matches) if position is not None}
    relevant = {slot for group in unsettled for slot in group}
    positions = [at for at in range(len(weights)) if at not in owners or owners[at] in relevant]
    finish = tuple(group.stop for group in unsettled)
    states = {tuple(group.start for group in unsettled)}
    layers: list[list[_Move]] = []
    effort = 0
    for dealt, position in enumerate(positions):
        effort += len(states) * len(unsettled)
        if effort > _MAX_SEARCH_STATES:
            return matches
        moves: list[_Move] = []
        for state in states:
            if position not in owners and sum(finish) - sum(state) < len(positions) - dealt:
                moves.append((state, state, None))
            for number, slot in enumerate(state):
                if slot >= finish[number]:
                    continue
                if position in owners:
                    fits = slot == owners[position]
                else:
                    fits = matches[slot] is None and wanted[slot] in (None, weights[position])
                if fits:
                    moves.append((state, (*state[:number], slot + 1, *state[number + 1 :]), slot))
        layers.append(moves)
        states = {after for _, after, _ in moves}
    if finish not in states:
        return None
    possible = _weights_on_the_way_to(finish, positions, layers)
    return [possible[slot].pop() if len(possible[slot]) == 1 else known for slot, known in enumerate(matches)]


def _weights_on_the_way_to(
    finish: _State, positions: list[int], layers: list[list[_Move]]
) -> dict[int | None, set[int]]:
    """For each slot, the weights that it gets on some way that ends with every slot filled."""
    possible: dict[int | None, set[int]] = defaultdict(set)
    states = {finish}
    for position, moves in zip(reversed(positions), reversed(layers), strict=True):
        moves = [move for move in moves if move[1] in states]
        states = {before for before, _, _ in moves}
        for _, _, receiver in moves:
            possible[receiver].add(position)
    return possible
