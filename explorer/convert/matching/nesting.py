"""Tells units of one size apart by the modules that hold them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from heapq import heappop, heappush
from itertools import accumulate
from random import Random

from explorer.convert.matching.pairing import Pairing, Pool
from explorer.convert.matching.side import ROOT, Side
from explorer.convert.matching.units import Unit

# By module.
_Units = dict[int, list[Unit]]


def _tokens() -> dict[Hashable, int]:
    """A random number for each thing, so that a sum stands for a set of things."""
    random = Random(0)
    return defaultdict(lambda: random.getrandbits(60))


class Places:
    """Two modules are the same place if the paired units of one have their partners in the other."""

    def __init__(self, pairing: Pairing) -> None:
        self._sides = pairing.source, pairing.target
        tokens = _tokens()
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

    def divide(self, pool: Pool, is_strict: bool = True) -> Iterator[Pool]:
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
            if found := _innermost(*here, is_strict):
                yield found
            for side, modules in enumerate(here):
                for module, units in modules.items():
                    while module != ROOT and self._places[side][module] == place:
                        module = self._sides[side].parents[module]
                    if self._places[side][module] != place:
                        enter(side, module, units)


def _innermost(ours: _Units, theirs: _Units, is_strict: bool) -> Pool | None:
    """Takes as many units from each side. Modules of one place are nested, and the inner go first."""
    if not ours or not theirs:
        return None
    chains = [sorted(modules, reverse=True) for modules in (ours, theirs)]
    totals = [
        list(accumulate(len(modules[module]) for module in chain))
        for modules, chain in zip((ours, theirs), chains, strict=True)
    ]
    count = min(set(totals[0]) & set(totals[1]), default=None)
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
        tokens = _tokens()
        self._sides = pairing.source, pairing.target
        self._contents = [
            side.totals({unit: tokens[unit.signature] for unit in side.units}) for side in self._sides
        ]
        ours, theirs = map(_counted, self._sides, self._contents)
        single = set(tokens.values())
        self._shared = {one for one, count in ours.items() if count == theirs[one] and one not in single}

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
