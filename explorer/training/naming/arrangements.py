"""Finds every way of dealing a model's weights to an optimizer's slots, when their order is known in part.

Each group lists its parameters in the model's order. So a way is a walk through the model, in which each
weight goes to the next slot of some group, or is passed over as frozen.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise
from operator import add, sub
from typing import NamedTuple

from explorer.core.shapes import Shape
from explorer.training.naming.matching import Wanted

# A model of which everything is trained takes two or three moves for each weight.
_MAX_MOVES = 120_000
_MAX_MOVES_PER_WEIGHT = 8
# A block up to this size, such as an expert, may repeat thousands of times. It is searched once.
_SMALL = 6


class Leaf(NamedTuple):
    """One weight."""

    shape: Shape
    # The numbers of the groups that it may be in.
    groups: tuple[int, ...]
    may_be_frozen: bool
    size: int = 1


class Block(NamedTuple):
    """Weights that lie together in the model's order."""

    children: tuple[Leaf | Block, ...]
    # For each child, a bit for each child that comes before it. None if they come as listed.
    after: tuple[int, ...] | None
    # How many weights it holds.
    size: int


class TooManyWays(Exception):
    pass


# Each group's next slot.
_Next = tuple[int, ...]
# The children of a block that are done, how many weights they hold, and the next slots.
_Point = tuple[int, int, _Next]
# From a point, through the child with this number, to a point.
_Move = tuple[_Point, int, _Point]
# For each count of slots that a block can fill in each group: (group, slot, leaf), counted from its start.
_Outcomes = dict[_Next, list[tuple[int, int, int]]]


def possible_weights(model: Block, wanted: Wanted, groups: Sequence[range]) -> list[set[int]] | None:
    """For each slot, the numbers of the leaves that it gets on some way. None if there is no way."""
    search = _Search(wanted, groups, model.size, model.size - len(wanted))
    start, end = tuple(group.start for group in groups), tuple(group.stop for group in groups)
    if end not in search.ends(model, 0, start):
        return None
    search.trace(model, 0, start, {end})
    return search.possible


class _Search:
    """A node is given with `first`, the number of its first leaf."""

    def __init__(self, wanted: Wanted, groups: Sequence[range], weight_count: int, frozen_count: int) -> None:
        self.possible: list[set[int]] = [set() for _ in wanted]
        self._wanted = wanted
        self._stops = [group.stop for group in groups]
        self._frozen_count = frozen_count
        self._moves_left = _MAX_MOVES + _MAX_MOVES_PER_WEIGHT * weight_count
        # Both by a block's first leaf, its size and a start. A block is larger than each of its children.
        self._walks: dict[tuple[int, int, _Next], list[list[_Move]]] = {}
        self._traced: dict[tuple[int, int, _Next], set[_Next]] = defaultdict(set)
        # By a small block's id, and the shapes of the slots that it could reach.
        self._outcomes: dict[tuple[int, tuple[tuple[Shape | None, ...], ...]], _Outcomes] = {}
        # With frozen weights or many groups, a block has too many outcomes to work them all out.
        self._small = _SMALL if frozen_count == 0 and len(groups) <= 2 else 0

    def ends(self, node: Leaf | Block, first: int, start: _Next) -> list[_Next]:
        if isinstance(node, Leaf):
            ends = [start] if node.may_be_frozen else []
            for group in node.groups:
                slot = start[group]
                if slot < self._stops[group] and self._wanted[slot] in (node.shape, None):
                    ends.append((*start[:group], slot + 1, *start[group + 1 :]))
            return ends
        if node.size <= self._small:
            return [tuple(map(add, start, filled)) for filled in self._outcomes_of(node, start)]
        key = first, node.size, start
        if key not in self._walks:
            self._walks[key] = self._walk(node, first, start)
        return list({end for _, _, (_, _, end) in self._walks[key][-1]})

    def _outcomes_of(self, block: Block, start: _Next) -> _Outcomes:
        reach = zip(start, self._stops, strict=True)
        shapes = tuple([tuple(self._wanted[slot : min(slot + block.size, stop)]) for slot, stop in reach])
        if (id(block), shapes) not in self._outcomes:
            self._outcomes[id(block), shapes] = _all_outcomes(block, shapes)
        return self._outcomes[id(block), shapes]

    def _walk(self, block: Block, first: int, start: _Next) -> list[list[_Move]]:
        """The possible moves, for each count of children that are done."""
        firsts, steps = _firsts(block, first), []
        points = {(0, 0, start)}
        most_passed_over = self._frozen_count - sum(start)
        for _ in block.children:
            moves = []
            for point in points:
                for number, done in _next_children(block, point[0]):
                    child = block.children[number]
                    size = point[1] + child.size
                    ends = self.ends(child, firsts[number], point[2])
                    self._moves_left -= len(ends) or 1
                    for end in ends:
                        if size - sum(end) <= most_passed_over:
                            moves.append((point, number, (done, size, end)))
                if self._moves_left < 0:
                    raise TooManyWays
            if not moves:
                return [[]]
            steps.append(moves)
            points = {after for _, _, after in moves}
        return steps

    def trace(self, node: Leaf | Block, first: int, start: _Next, ends: set[_Next]) -> None:
        """Notes what the slots get on the ways through `node` that lead from `start` to one of `ends`."""
        if isinstance(node, Leaf):
            for end in ends:
                for group in node.groups:
                    if end[group] != start[group]:
                        self.possible[start[group]].add(first)
            return
        if node.size <= self._small:
            outcomes = self._outcomes_of(node, start)
            for end in ends:
                for group, slot, leaf in outcomes[tuple(map(sub, end, start))]:
                    self.possible[start[group] + slot].add(first + leaf)
            return
        key = first, node.size, start
        ends = ends - self._traced[key]
        if not ends:
            return
        self._traced[key] |= ends
        firsts, steps = _firsts(node, first), self._walks[key]
        points = {after for _, _, after in steps[-1] if after[2] in ends}
        for moves in reversed(steps):
            taken: dict[tuple[_Point, int], set[_Next]] = {}
            for before, number, after in moves:
                if after in points:
                    taken.setdefault((before, number), set()).add(after[2])
            for (before, number), reached in taken.items():
                self.trace(node.children[number], firsts[number], before[2], reached)
            points = {before for before, _ in taken}


def _all_outcomes(block: Block, shapes: Sequence[Wanted]) -> _Outcomes:
    """`shapes` has those of each group's next slots."""
    groups = [range(*ends) for ends in pairwise(accumulate(map(len, shapes), initial=0))]
    wanted, start = list(chain(*shapes)), tuple(group.start for group in groups)
    outcomes = {}
    for end in _Search(wanted, groups, block.size, block.size).ends(block, 0, start):
        search = _Search(wanted, groups, block.size, block.size)
        search.ends(block, 0, start)
        search.trace(block, 0, start, {end})
        outcomes[tuple(map(sub, end, start))] = [
            (number, slot - group.start, leaf)
            for number, group in enumerate(groups)
            for slot in group
            for leaf in search.possible[slot]
        ]
    return outcomes


def _firsts(block: Block, first: int) -> list[int]:
    return list(accumulate((child.size for child in block.children), initial=first))


def _next_children(block: Block, done: int) -> Iterator[tuple[int, int]]:
    """Each child that may come next, and what is then done: a count in a fixed order, or else a bit each."""
    if block.after is None:
        yield done, done + 1
        return
    for number, earlier in enumerate(block.after):
        if not done >> number & 1 and earlier & done == earlier:
            yield number, done | 1 << number
