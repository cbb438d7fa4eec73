"""Divides the units of each size, one clue after another, until a source and a target are left alone."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

from explorer.convert.matching import sequences, wording
from explorer.convert.matching.depth import Depths
from explorer.convert.matching.directions import find_crossed_numbers
from explorer.convert.matching.file_order import FileOrder
from explorer.convert.matching.nesting import Contents, Places
from explorer.convert.matching.pairing import Pair, Pairing, Pool
from explorer.convert.matching.roles import conflict
from explorer.convert.matching.units import Unit
from explorer.core import progress
from explorer.core.messages import tr

_BY_SHAPE = tr("no other layer that is left has its shape")
_BY_ROLE = tr("its name gives it the same role")
_BY_OWN_NAME = tr("it has the same shape, and its name ends alike")
_BY_NUMBERS = tr("by its shape and the order of the numbers in the names")
_BY_PLACE = tr("it has the same shape, and its neighbours are matched")
_BY_STAGE = tr("the names show which comes first in the block")
_BY_WORDS = tr("it has the same shape, and the names share words")
_BY_OTHER_BLOCKS = tr("as in the other blocks")
_BY_CONTENTS = tr("its module holds layers of the same shapes")
_BY_FORM = tr("it is the same kind of layer, with the same shape")
_BY_ORDER = tr("by its shape and the order of the files, which agree elsewhere")
# What is paired in one round is a clue in the next. Real models need two or three.
_MOST_ROUNDS = 6


class Clue(NamedTuple):
    # Gives pools that belong together. The units that are in none of them stay together too.
    divide: Callable[[Pool], Iterable[Pool]]
    reason: str
    # Whether a pool must have as many units on each side, which shows that the clue holds on both.
    needs_even: bool = True
    goes_by_pairs: bool = False


class Narrowing:
    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing
        self._contents = cache(partial(Contents, pairing))
        self._firm = self._firm_clues()
        self._pools = pairing.alike(pairing.waiting())
        # By identity: the pools that no firm clue has divided, and how many pairs there were then.
        self._stuck: dict[int, tuple[Pool, int]] = {}

    def run(self) -> list[Pool]:
        """Returns the pools that stay undivided."""
        find_crossed_numbers(self._pairing, self._pools)
        self._settle()
        self._leave_out_aliases()
        for _ in range(_MOST_ROUNDS):
            if all(pool.is_even for pool in self._pools):
                return self._pools
            depths = Depths(self._pairing)
            found, pools = self._narrow(self._pools, self._uneven_clues(depths))
            is_any_large = any(not unit.is_small for unit in found)
            self._take({unit: pair for unit, pair in found.items() if not (is_any_large and unit.is_small)})
            if not depths.set_aside() and not found:
                return pools
            self._keep_waiting()
            self._settle()
        return self._pools

    def _settle(self) -> None:
        """Norms have few shapes, so they wait until the layers around them show where they are."""
        for _ in range(_MOST_ROUNDS):
            for _ in range(_MOST_ROUNDS):
                if not self._pair_firmly(small=False):
                    break
            if not self._pair_firmly(small=True) and not self._pair_by_order():
                break

    def _pair_firmly(self, small: bool) -> bool:
        others = [pool for pool in self._pools if pool.sources[0].is_small != small]
        pools = [pool for pool in self._pools if pool.sources[0].is_small == small]
        found, undivided = self._narrow(pools)
        self._pools = others + undivided
        self._stuck.update({id(pool): (pool, len(self._pairing.pairs)) for pool in undivided})
        self._take(found)
        return bool(found)

    def _narrow(self, pools: list[Pool], further: Sequence[Clue] = ()) -> tuple[dict[Unit, Pair], list[Pool]]:
        """By the firm clues, and then `further`. None is tried again on a pool to no purpose."""
        every = [*self._firm, *further]
        after_more_pairs = [*(clue for clue in self._firm if clue.goes_by_pairs), *further]

        def clues_for(pool: Pool) -> Sequence[Clue]:
            if (stuck := self._stuck.get(id(pool))) is None:
                return every
            return further if stuck[1] == len(self._pairing.pairs) else after_more_pairs

        return narrow(pools, clues_for)

    def _take(self, found: dict[Unit, Pair]) -> None:
        for target, pair in found.items():
            self._pairing.pair(target, pair)
        if found:
            self._firm = self._firm_clues()

    def _keep_waiting(self) -> None:
        waiting = {unit for units in self._pairing.waiting() for unit in units}
        self._keep(waiting.__contains__)

    def _keep(self, is_kept: Callable[[Unit], bool]) -> None:
        kept = ((pool, Pool(*(list(filter(is_kept, units)) for units in pool))) for pool in self._pools)
        self._pools = [old if old == new else new for old, new in kept if new.has_both]

    def _firm_clues(self) -> list[Clue]:
        """Those that go by what is paired work that out when they are first needed."""
        pairing, contents = self._pairing, self._contents
        places, other_blocks = cache(partial(Places, pairing)), cache(partial(wording.OtherBlocks, pairing))
        return [
            Clue(wording.by_role, _BY_ROLE),
            Clue(wording.by_own_name, _BY_OWN_NAME),
            Clue(partial(sequences.by_numbers, pairing), _BY_NUMBERS),
            Clue(lambda pool: places().divide(pool), _BY_PLACE, goes_by_pairs=True),
            Clue(partial(sequences.by_stages, pairing), _BY_STAGE),
            Clue(lambda pool: other_blocks().divide(pool), _BY_OTHER_BLOCKS, goes_by_pairs=True),
            Clue(wording.by_words, _BY_WORDS),
            Clue(lambda pool: contents().divide(pool), _BY_CONTENTS),
            Clue(wording.by_tables, _BY_FORM),
            Clue(wording.by_form, _BY_FORM),
        ]

    def _pair_by_order(self) -> bool:
        if not self._pools or not (order := FileOrder(self._pairing, self._pools)).is_a_clue:
            return False
        clues = [
            Clue(order.by_gaps, _BY_ORDER),
            Clue(order.by_declaration, _BY_ORDER),
        ]
        for small in (False, True):
            found, _ = self._narrow(
                [pool for pool in self._pools if pool.sources[0].is_small == small], clues
            )
            if found and (found := order.borne_out(found)):
                self._take(found)
                self._keep_waiting()
                return True
        return False

    def _leave_out_aliases(self) -> None:
        """A tied weight's further names compete with its first, and nothing is lost by leaving them out."""
        sides = self._pairing.source, self._pairing.target
        aliases = {
            unit
            for pool in self._pools
            for side, units, others in zip(sides, pool, pool[::-1], strict=True)
            for unit in units
            if side.is_alias(unit) and len(units) > len(others)
        }
        if aliases:
            self._keep(lambda unit: unit not in aliases)
            self._settle()

    def _uneven_clues(self, depths: Depths) -> list[Clue]:
        """For pools in which one side has more units."""
        places = cache(partial(Places, self._pairing))
        uneven = partial(Clue, needs_even=False)
        return [
            uneven(wording.by_role, _BY_ROLE),
            uneven(lambda pool: places().divide(pool, is_strict=False), _BY_PLACE),
            uneven(partial(wording.by_words, is_strict=False), _BY_WORDS),
            uneven(depths.divide, _BY_NUMBERS),
            Clue(wording.by_shared_own_name, _BY_OWN_NAME),
            Clue(wording.without_lone_parameters, _BY_FORM),
        ]


def narrow(
    pools: Iterable[Pool], clues_for: Callable[[Pool], Sequence[Clue]]
) -> tuple[dict[Unit, Pair], list[Pool]]:
    """The pairs that the clues find, by target, and the pools that they cannot divide."""
    found, undivided = {}, []
    stack = [(pool, _BY_SHAPE) for pool in pools]
    while stack:
        pool, reason = stack.pop()
        if pool.is_pair and not conflict(pool.sources[0].role, pool.targets[0].role):
            found[pool.targets[0]] = Pair(pool.sources[0], "inferred", reason)
        elif not pool.is_pair and (parts := _divided(pool, reason, clues_for(pool))):
            stack += parts
        else:
            undivided.append(pool)
    return found, undivided


def _divided(pool: Pool, reason: str, clues: Sequence[Clue]) -> list[tuple[Pool, str]]:
    progress.check()
    size = len(pool.sources) + len(pool.targets)
    for divide, clue_reason, needs_even, _ in clues:
        if not needs_even and pool.is_even:
            continue
        if not (divided := divide(pool)):
            continue
        parts = [
            part
            for part in divided
            if part.has_both
            and (part.is_even or not needs_even)
            and len(part.sources) + len(part.targets) < size
        ]
        if not parts:
            continue
        placed = {unit for part in parts for units in part for unit in units}
        rest = Pool(*([unit for unit in units if unit not in placed] for units in pool))
        # A role says more than whatever then tells the blocks apart.
        shown = reason if reason is _BY_ROLE else clue_reason
        return [*((part, shown) for part in parts), *([(rest, _BY_SHAPE)] if rest.has_both else [])]
    return []
