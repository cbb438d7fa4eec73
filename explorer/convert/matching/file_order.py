"""The order of the files, which is a clue only while they agree on the order of what is paired already."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, groupby, pairwise

from explorer.convert.matching.nesting import new_tokens
from explorer.convert.matching.pairing import Pair, Pairing, Pool
from explorer.convert.matching.roles import PROJECTIONS, TABLES, Role, stage_of
from explorer.convert.matching.segments import segment, telling_words
from explorer.convert.matching.sequences import Branches, branches_of, numbered, side_by_side
from explorer.convert.matching.side import Side
from explorer.convert.matching.units import Unit
from explorer.convert.matching.vocabulary import PARALLEL_WORDS

# Siblings that work side by side, which authors declare in any order.
_PARALLEL = (PROJECTIONS | TABLES) - {Role.OUT, Role.DOWN}
_FEW = 8
_Pairs = Sequence[tuple[Unit, Unit]]


class FileOrder:
    def __init__(self, pairing: Pairing, pools: Sequence[Pool]) -> None:
        self._sides = pairing.source, pairing.target
        self._pairing, self._pools = pairing, pools
        # Where a file has a projection or a lone parameter says nothing of how its author orders the rest.
        telling = [pair for pair in pairing.taken.items() if not (_floats(pair[0]) or _floats(pair[1]))]
        plain = [pair for pair in telling if not (_is_shortcut(pair[0]) or _is_shortcut(pair[1]))]
        self._trusts_shortcuts = len(plain) < len(telling) and self._agree_by_size(telling)
        self._steady = telling if self._trusts_shortcuts else plain
        is_alike = (
            len(pairing.pairs) > 1 and len({side.has_cross_attention_first for side in self._sides}) == 1
        )
        self.is_a_clue = is_alike and (self._trusts_shortcuts or self._agree_by_size(plain))

    def _agree_by_size(self, pairs: _Pairs) -> bool:
        """Norms may be declared before or after their layers."""
        return all(
            self._agree([pair for pair in pairs if pair[0].is_small == small]) for small in (False, True)
        )

    def _agree(self, pairs: _Pairs) -> bool:
        """Whether no two pairs that follow each other in one file are the other way round in the other."""
        for lead, other in ((0, 1), (1, 0)):
            placed = [
                (place, pair[other]) for pair in pairs if (place := self._sides[lead].declared(pair[lead]))
            ]
            placed.sort(key=lambda one: one[0])
            for (early, first), (late, second) in pairwise(placed):
                if early[0] == late[0] and early != late and _comes_before(self._sides[other], second, first):
                    return False
            if self._sides[lead].keeps_order and self._sides[other].keeps_order:
                break
        return True

    def borne_out(self, found: dict[Unit, Pair]) -> dict[Unit, Pair]:
        """Those of the pairs found by the order that everything around them agrees with."""
        misplaced = {
            unit for unit, pair in found.items() if self._earlier.get(unit) != self._earlier.get(pair.source)
        }
        doubted = {
            unit for pool in self._pools if not misplaced.isdisjoint(pool.targets) for unit in pool.targets
        }
        kept = {unit: pair for unit, pair in found.items() if unit not in doubted}
        pairs = [(pair.source, unit) for unit, pair in kept.items()]
        telling = [
            pair for pair in pairs if not any(self._is_parallel(unit) or _floats(unit) for unit in pair)
        ]
        return kept if self._agree_by_size([*self._steady, *telling]) else {}

    @cached_property
    def _earlier(self) -> dict[Unit, int]:
        """For each unit, a sum that stands for those before it that both sides have, paired or not."""
        earlier: dict[Unit, int] = {}
        if all(side.keeps_order for side in self._sides):
            tokens = new_tokens()
            even = (Pool([source], [target]) for source, target in self._pairing.taken.items())
            values = {
                unit: tokens[number]
                for number, pool in enumerate((*even, *self._pools))
                if pool.is_even
                and not any(unit.is_lone or unit.role in TABLES for units in pool for unit in units)
                for units in pool
                for unit in units
            }
            for side in self._sides:
                earlier.update(
                    zip(side.units, accumulate(values.get(unit, 0) for unit in side.units), strict=True)
                )
        return earlier

    @cached_property
    def _gaps(self) -> dict[Unit, int]:
        """How many paired units come before each unit."""
        gaps: dict[Unit, int] = {}
        if all(side.keeps_order for side in self._sides):
            steady = {unit for pair in self._steady for unit in pair}
            for side in self._sides:
                gaps.update(zip(side.units, accumulate(unit in steady for unit in side.units), strict=True))
        return gaps

    def by_gaps(self, pool: Pool) -> Iterator[Pool]:
        """Those that lie between the same paired units."""
        for one in pool.by(self._gaps.get).values() if self._gaps else ():
            if not one.is_pair or not any(self._is_parallel(units[0]) for units in one):
                yield one

    def by_declaration(self, pool: Pool) -> list[Pool]:
        if not pool.is_even or len({self._gaps.get(unit) for units in pool for unit in units}) > 1:
            return []
        is_one_role = (
            pool.sources[0].role in PROJECTIONS and len({unit.role for units in pool for unit in units}) == 1
        )
        ours, theirs = (
            numbered(side, units) or self._declared(side, units, is_one_role)
            for side, units in zip(self._sides, pool, strict=True)
        )
        if ours is None or theirs is None or _abbreviates_another(ours, theirs):
            return []
        # One side takes turns (a1, b1, a2, b2), and the other may list each kind by itself.
        counts = {_families(ours), _families(theirs)}
        return [] if None in counts and not counts <= {None, 1} else side_by_side(ours, theirs)

    def _declared(self, side: Side, units: Sequence[Unit], is_one_role: bool) -> Branches | None:
        places = {unit: place for unit in units if (place := side.declared(unit))}
        if len(places) < len(units) or len({text for text, _ in places.values()}) > 1:
            return None
        branches = branches_of(units)
        if branches is None:
            return None
        singles = [inside[0] for inside in branches.children.values() if len(inside) == 1]
        if not is_one_role and any(map(self._is_parallel, singles)):
            return None
        # A block's norms may be declared in another order than that of their use.
        norms = sorted((unit for unit in singles if unit.is_small), key=places.__getitem__)
        stages = [stage for unit in norms if (stage := stage_of(set(unit.own_name[0]))) is not None]
        if stages != sorted(stages):
            return None
        spans = {
            name: sorted(places[unit][1] for unit in inside) for name, inside in branches.children.items()
        }
        ordered = branches.sorted_by(lambda name: spans[name][0])
        is_apart = all(spans[a][-1] < spans[b][0] for a, b in pairwise(ordered.children))
        return ordered if is_apart else None

    def _is_parallel(self, unit: Unit) -> bool:
        if unit.role in _PARALLEL or not PARALLEL_WORDS.isdisjoint(unit.words) or unit.path[-1:] == ("w3",):
            return True
        return not self._trusts_shortcuts and _is_shortcut(unit)


def _floats(unit: Unit) -> bool:
    return unit.role in PROJECTIONS or unit.role in TABLES or unit.is_lone


def _is_shortcut(unit: Unit) -> bool:
    return "shortcut" in unit.words


def _comes_before(side: Side, one: Unit, other: Unit) -> bool:
    ours, theirs = side.declared(one), side.declared(other)
    if ours and theirs and ours[0] == theirs[0]:
        return ours < theirs
    series = numbered(side, [one, other])
    return series is not None and series.first is one


def _families(branches: Branches) -> int | None:
    """How many kinds of children there are. None if they take turns."""
    runs = [words for words, _ in groupby(segment(name).words for name in branches.children)]
    return len(runs) if len(set(runs)) == len(runs) else None


def _abbreviates_another(ours: Branches, theirs: Branches) -> bool:
    """Whether a name starts like one at another place there, and not like that at its own: r and right."""
    if not len(ours.children) == len(theirs.children) <= _FEW:
        return False
    old, new = ([min(telling_words([name]), default="") for name in one.children] for one in (ours, theirs))
    alike = [[bool(a and b) and (a.startswith(b) or b.startswith(a)) for b in new] for a in old]
    return any(any(row) and not row[at] for at, row in enumerate(alike))
