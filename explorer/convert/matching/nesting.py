"""Tells units of one size apart by the modules that hold them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from heapq import heappop, heappush
from itertools import accumulate
from random import Random

from explorer.convert.matching.pairing import Pairing, Pool
from explorer.convert.matching.segments import segment
from explorer.convert.matching.side import ROOT, Side
from explorer.convert.matching.units import Unit

# By module.
_Units = dict[int, list[Unit]]


def new_tokens() -> dict[object, int]:
    """A random number for each thing, so that a sum stands for a set of things."""
    random = Random(0)
    return defaultdict(lambda: random.getrandbits(60))


class Places:
    """Two modules are the same place if the paired units of one have their partners in the other."""

    def __init__(self, pairing: Pairing) -> None:
        self._sides = pairing.source, pairing.target
        tokens = new_tokens()
        # The highest bits count the pairs, so a place sorts before those that hold it.
        ours = {source: (1 << 100) + tokens[source] for source in pairing.taken}
        theirs = {target: ours[source] for source, target in pairing.taken.items()}
        self._places = pairing.source.totals(ours), pairing.target.totals(theirs)
        self._shared = (set(self._places[0]) & set(self._places[1])) - {0}

    def are_together(self, source: Unit, target: Unit) -> bool:
        """Whether the smallest place of one holds the other."""
        ours, theirs = (
            [place for module in side.ancestors(unit) if (place := places[module]) in self._shared]
            for side, places, unit in zip(self._sides, self._places, (source, target), strict=True)
        )
        return not self._shared or ours[0] in theirs or theirs[0] in ours

    def divide(self, pool: Pool, is_strict: bool = True, takes_all: bool = False) -> Iterator[Pool]:
        """From the smallest place outwards. Units that find no partners in one try the place around it."""
        if not self._shared:
            return
        waiting: dict[int, tuple[_Units, _Units]] = {}
        smallest: list[int] = []

        def enter(side: int, module: int, units: list[Unit]) -> None:
            while self._places[side][module] not in self._shared:
                module = self._sides[side].parents[module]
            if (place := self._places[side][module]) not in waiting:
                waiting[place] = {}, {}
                heappush(smallest, place)
            waiting[place][side].setdefault(module, []).extend(units)

        for side, units in enumerate(pool):
            for unit in units:
                enter(side, self._sides[side].module_of[unit], [unit])
        while smallest:
            place = heappop(smallest)
            here = waiting.pop(place)
            if self._are_comparable(here) and (found := _innermost(*here, is_strict, takes_all)):
                yield found
            for side, modules in enumerate(here):
                for module, units in modules.items():
                    while module != ROOT and self._places[side][module] == place:
                        module = self._sides[side].parents[module]
                    if self._places[side][module] != place:
                        enter(side, module, units)

    def _are_comparable(self, here: tuple[_Units, _Units]) -> bool:
        """False where one side has only units of the block that is paired, and the other only of the next."""
        ours, theirs = (
            {self._is_in_other_block(side, module, units[0]) for module, units in modules.items()}
            for side, modules in enumerate(here)
        )
        return not ours.isdisjoint(theirs)

    def _is_in_other_block(self, side: int, module: int, unit: Unit) -> bool:
        if module not in self._wrappers[side]:
            return False
        depth = self._sides[side].depths[module]
        return len(unit.path) > depth + 1 and bool(segment(unit.path[depth]).numbers)

    @cached_property
    def _wrappers(self) -> list[set[int]]:
        """The modules whose paired units are all in one child."""
        return [
            {
                parent
                for module, parent in enumerate(side.parents)
                if module and places[module] == places[parent]
            }
            for side, places in zip(self._sides, self._places, strict=True)
        ]


def _innermost(ours: _Units, theirs: _Units, is_strict: bool, takes_all: bool) -> Pool | None:
    """Takes as many units from each side. Modules of one place are nested, and the inner go first."""
    if not ours or not theirs:
        return None
    chains = [sorted(modules, reverse=True) for modules in (ours, theirs)]
    totals = [
        list(accumulate(len(modules[module]) for module in chain))
        for modules, chain in zip((ours, theirs), chains, strict=True)
    ]
    count = None if takes_all else min(set(totals[0]) & set(totals[1]), default=None)
    if count is None and is_strict:
        return None
    taken = []
    for modules, chain, sums in zip((ours, theirs), chains, totals, strict=True):
        inner = chain if count is None else chain[: sums.index(count) + 1]
        taken.append([unit for module in inner for unit in modules.pop(module)])
    return Pool(*taken)


class Contents:
    """Modules that hold layers of the same sizes, and of which both models have equally many."""

    def __init__(self, pairing: Pairing) -> None:
        tokens = new_tokens()
        self._sides = pairing.source, pairing.target
        self._contents = [
            side.totals({unit: tokens[unit.signature] for unit in side.units}) for side in self._sides
        ]
        ours, theirs = map(_counted, self._sides, self._contents)
        # One layer with its norm is a module in one place and not in the next, as its author pleases.
        counts = pairing.source.totals({unit: 1 for unit in pairing.source.units if not unit.is_small})
        large = {content for content, count in zip(self._contents[0], counts, strict=True) if count > 1}
        self._shared = {content for content in large if ours[content] == theirs[content]}

    def divide(self, pool: Pool) -> Iterable[Pool]:
        pools = pool.by(lambda unit: self._content(0, unit), lambda unit: self._content(1, unit))
        return [one for content, one in pools.items() if content]

    def _content(self, side: int, unit: Unit) -> int:
        around = (self._contents[side][module] for module in self._sides[side].ancestors(unit))
        return next((content for content in around if content in self._shared), 0)


def _counted(side: Side, contents: list[int]) -> Counter[int]:
    """A module that holds nothing but another is that one again."""
    return Counter(
        content
        for module, content in enumerate(contents)
        if module == ROOT or contents[side.parents[module]] != content
    )
