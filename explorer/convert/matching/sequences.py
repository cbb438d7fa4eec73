"""Tells units of one size apart by what comes first: by block numbers, by roles, or in the files."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from explorer.convert.matching.pairing import Pairing, Pool
from explorer.convert.matching.roles import PROJECTIONS, TABLES, Role, stage_of
from explorer.convert.matching.segments import segment
from explorer.convert.matching.side import Path, Side
from explorer.convert.matching.units import Unit
from explorer.convert.matching.wording import words_of

# Siblings that work side by side, which authors declare in any order.
_PARALLEL = (PROJECTIONS | TABLES) - {Role.OUT, Role.DOWN}


class Branches(NamedTuple):
    """Units by the child that they are in, of the smallest module that holds them all."""

    module: Path
    children: dict[str, list[Unit]]

    @property
    def sizes(self) -> list[int]:
        return [len(units) for units in self.children.values()]

    def sorted_by(self, key: Callable[[str], tuple[int, ...] | int]) -> "Branches":
        return self._replace(children={name: self.children[name] for name in sorted(self.children, key=key)})


def branches_of(units: Sequence[Unit]) -> Branches | None:
    """None if one of them holds the others."""
    paths = [unit.path for unit in units]
    first, last = min(paths), max(paths)
    depth = next((at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), None)
    if depth is None:
        return None
    children: dict[str, list[Unit]] = defaultdict(list)
    for unit in units:
        children[unit.path[depth]].append(unit)
    return Branches(first[:depth], children)


def numbered(side: Side, units: Sequence[Unit]) -> Branches | None:
    branches = branches_of(units)
    if branches is None or not side.is_series(branches.module, list(branches.children)):
        return None
    if any(len(inside) == 1 and inside[0].role is Role.GATE for inside in branches.children.values()):
        # w1 and w3: another author's numbers need not put the gate first.
        return None if all(segment(name).names_a_layer for name in branches.children) else _in_order(branches)
    return _in_order(branches)


def _in_order(series: Branches) -> Branches:
    return series.sorted_by(lambda name: segment(name).numbers)


def _staged(side: Side, units: Sequence[Unit]) -> Branches | None:
    """The norms of a transformer's block, in the order in which it applies them."""
    branches = branches_of(units)
    if branches is None or not any(segment(text).numbers for text in branches.module):
        return None
    depth, stages = len(branches.module), {}
    for unit in units:
        stage = stage_of({word for text in unit.path[depth:] for word in segment(text).words})
        if stage is None or stage in stages or not unit.is_small or unit.role:
            return None
        stages[stage] = unit
    return Branches(branches.module, {str(stage): [stages[stage]] for stage in sorted(stages)})


def _declared(side: Side, units: Sequence[Unit]) -> Branches | None:
    branches = branches_of(units)
    places = {unit: place for unit in units if (place := side.declared(unit))}
    if branches is None or len(places) < len(units) or len({text for text, _ in places.values()}) > 1:
        return None
    if any(len(inside) == 1 and _is_parallel(inside[0]) for inside in branches.children.values()):
        return None
    spans = {name: sorted(places[unit][1] for unit in inside) for name, inside in branches.children.items()}
    ordered = branches.sorted_by(lambda name: spans[name][0])
    is_apart = all(spans[a][-1] < spans[b][0] for a, b in pairwise(ordered.children))
    return ordered if is_apart else None


def _is_parallel(unit: Unit) -> bool:
    return unit.role in _PARALLEL or "shortcut" in words_of(unit.path[-3:])


def by_numbers(pairing: Pairing, pool: Pool) -> list[Pool]:
    if not pool.is_even or not (ours := numbered(pairing.source, pool.sources)):
        return []
    return _side_by_side(ours, numbered(pairing.target, pool.targets))


def by_stages(pairing: Pairing, pool: Pool) -> list[Pool]:
    if not pool.is_even or not pool.sources[0].is_small:
        return []
    ours, theirs = _staged(pairing.source, pool.sources), _staged(pairing.target, pool.targets)
    if not ours and not theirs:
        return []
    return _side_by_side(
        ours or numbered(pairing.source, pool.sources), theirs or numbered(pairing.target, pool.targets)
    )


def by_declaration(pairing: Pairing, pool: Pool) -> list[Pool]:
    """Sound only while `files_agree`."""
    if not pool.is_even:
        return []
    ours, theirs = (
        numbered(side, units) or _declared(side, units)
        for side, units in zip((pairing.source, pairing.target), pool, strict=True)
    )
    if (
        ours
        and theirs
        and _families(ours) != _families(theirs)
        and None in (_families(ours), _families(theirs))
    ):
        # One side takes turns (a1, b1, a2, b2), and the other may list each kind by itself.
        return [] if 1 not in (_families(ours), _families(theirs)) else _side_by_side(ours, theirs)
    return _side_by_side(ours, theirs)


def _families(branches: Branches) -> int | None:
    """How many kinds of numbered children there are. None if they take turns."""
    runs = [words for words, _ in groupby(segment(name).words for name in branches.children)]
    return len(runs) if len(set(runs)) == len(runs) else None


def _side_by_side(ours: Branches | None, theirs: Branches | None) -> list[Pool]:
    """Cuts both where both have a boundary. Nothing if a module of one would straddle two of the other."""
    if ours is None or theirs is None or _is_transposed(ours, theirs):
        return []
    ends = [set(accumulate(branches.sizes)) for branches in (ours, theirs)]
    cuts = sorted(ends[0] & ends[1])
    last_side = None
    for end in sorted(ends[0] | ends[1]):
        side = None if end in ends[0] and end in ends[1] else end in ends[0]
        if side is not None and last_side is not None and side != last_side:
            return []
        last_side = side
    sources, targets = ([unit for units in one.children.values() for unit in units] for one in (ours, theirs))
    return [Pool(sources[start:end], targets[start:end]) for start, end in pairwise([0, *cuts])]


def _is_transposed(ours: Branches, theirs: Branches) -> bool:
    """Whether one side may have a list for each kind of layer, where the other has a block for each depth."""
    if set(ours.sizes) != {len(theirs.children)} or set(theirs.sizes) != {len(ours.children)}:
        return False
    return len(ours.children) != len(theirs.children) or _are_lists(ours) != _are_lists(theirs)


def _are_lists(branches: Branches) -> bool:
    """Whether the children are lists of plain layers."""
    depth = len(branches.module) + 1
    return all(
        len(unit.path) > depth and segment(unit.path[depth]).is_index and not segment(name).is_index
        for name, units in branches.children.items()
        for unit in units
        if len(unit.path) <= depth + 1 or segment(name).names_a_layer
    ) and any(
        len(units[0].path) <= depth + 1 or segment(name).names_a_layer
        for name, units in branches.children.items()
    )


def _in_any_order(unit: Unit) -> bool:
    """Where a file has such a unit says nothing of how its author orders the rest."""
    return unit.role in PROJECTIONS or unit.is_lone or _is_parallel(unit)


def _steady_pairs(pairing: Pairing) -> list[tuple[Unit, Unit]]:
    return [
        pair for pair in pairing.taken.items() if not _in_any_order(pair[0]) and not _in_any_order(pair[1])
    ]


def files_agree(pairing: Pairing, also: Sequence[tuple[Unit, Unit]] = ()) -> bool:
    """Whether both files have what is paired in one order. Norms may come before or after their layers.

    `also` are pairs that must agree with each other whatever they are.
    """
    pairs = _steady_pairs(pairing)
    lists = [[pair for pair in pairs if pair[0].is_small == small] for small in (False, True)]
    sides = pairing.source, pairing.target
    return all(_agree(sides, one, lead) for one in (*lists, also) for lead in (0, 1))


def _agree(sides: tuple[Side, Side], pairs: Sequence[tuple[Unit, Unit]], lead: int) -> bool:
    placed = [(place, pair[1 - lead]) for pair in pairs if (place := sides[lead].declared(pair[lead]))]
    placed.sort(key=lambda one: one[0])
    return not any(
        early[0] == late[0] and early != late and _comes_before(sides[1 - lead], second, first)
        for (early, first), (late, second) in pairwise(placed)
    )


def _comes_before(side: Side, one: Unit, other: Unit) -> bool:
    ours, theirs = side.declared(one), side.declared(other)
    if ours and theirs and ours[0] == theirs[0]:
        return ours < theirs
    series = numbered(side, [one, other])
    return series is not None and next(iter(series.children.values()))[0] is one


class Gaps:
    """Where both files keep their order: which paired units each of the others lies between."""

    def __init__(self, pairing: Pairing) -> None:
        self._gaps: dict[Unit, int] = {}
        if pairing.source.keeps_order and pairing.target.keeps_order:
            steady = {unit for pair in _steady_pairs(pairing) for unit in pair}
            for side in (pairing.source, pairing.target):
                passed = accumulate(unit in steady for unit in side.units)
                self._gaps.update(zip(side.units, passed, strict=True))

    def divide(self, pool: Pool) -> Iterator[Pool]:
        for one in pool.by(self._gaps.get).values():
            if not any(_is_parallel(unit) for units in one for unit in units) or not one.is_pair:
                yield one
