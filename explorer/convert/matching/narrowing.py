"""Divides the units of each size, one clue after another, until a source and a target are left alone."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

from explorer.convert.matching import sequences, wording
from explorer.convert.matching.depth import Depths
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
_BY_STAGE = tr("the names show which norm of the block comes first")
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


class Narrowing:
    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing
        self._contents = cache(lambda: Contents(pairing))

    def run(self) -> list[Pool]:
        """Returns the pools that stay undivided."""
        self._settle()
        if self._left():
            self._set_aliases_aside()
        for _ in range(_MOST_ROUNDS):
            if not self._left() or not self._pair_uneven():
                break
            self._settle()
        return narrow(self._left(), self._uneven_clues())[1]

    def _left(self) -> list[Pool]:
        return self._pairing.alike(self._pairing.waiting())

    def _settle(self) -> None:
        """Norms have few shapes, so they wait until the layers around them show where they are."""
        for _ in range(_MOST_ROUNDS):
            for _ in range(_MOST_ROUNDS):
                if not self._pair(self._firm_clues(), small=False):
                    break
            if not self._pair(self._firm_clues(), small=True) and not self._pair_by_order():
                break

    def _pair(self, clues: Sequence[Clue], small: bool) -> dict[Unit, Pair]:
        found = narrow([pool for pool in self._left() if pool.sources[0].is_small == small], clues)[0]
        for target, pair in found.items():
            self._pairing.pair(target, pair)
        return found

    def _firm_clues(self) -> list[Clue]:
        pairing, contents = self._pairing, self._contents
        places, other_blocks = cache(lambda: Places(pairing)), cache(lambda: wording.OtherBlocks(pairing))
        return [
            Clue(wording.by_role, _BY_ROLE),
            Clue(wording.by_own_name, _BY_OWN_NAME),
            Clue(partial(sequences.by_numbers, pairing), _BY_NUMBERS),
            Clue(lambda pool: places().divide(pool), _BY_PLACE),
            Clue(partial(sequences.by_stages, pairing), _BY_STAGE),
            Clue(lambda pool: other_blocks().divide(pool), _BY_OTHER_BLOCKS),
            Clue(wording.by_words, _BY_WORDS),
            Clue(lambda pool: contents().divide(pool), _BY_CONTENTS),
            Clue(wording.by_tables, _BY_FORM),
            Clue(wording.by_form, _BY_FORM),
        ]

    def _pair_by_order(self) -> bool:
        pairing = self._pairing
        if not self._left() or not sequences.files_agree(pairing):
            return False
        clues = [
            *self._firm_clues(),
            Clue(sequences.Gaps(pairing).divide, _BY_ORDER),
            Clue(partial(sequences.by_declaration, pairing), _BY_ORDER),
        ]
        found = self._pair(clues, small=False) or self._pair(clues, small=True)
        if sequences.files_agree(pairing, [(pair.source, target) for target, pair in found.items()]):
            return bool(found)
        for target in found:
            pairing.unpair(target)
        return False

    def _set_aliases_aside(self) -> None:
        """A tied weight's further names compete with its first, and nothing is lost by leaving them out."""
        pairing, waiting = self._pairing, self._pairing.waiting()
        sides = pairing.source, pairing.target
        aliases = [
            one for side, units in zip(sides, waiting, strict=True) for one in units if side.is_alias(one)
        ]
        if aliases:
            pairing.alone.update(dict.fromkeys(aliases, ("exact", "")))
            self._settle()
            for unit in aliases:
                del pairing.alone[unit]

    def _uneven_clues(self, depths: Depths | None = None) -> list[Clue]:
        """For pools in which one side has more units."""
        places = cache(lambda: Places(self._pairing))
        return [
            *self._firm_clues(),
            Clue(wording.by_role, _BY_ROLE, needs_even=False),
            Clue(lambda pool: places().divide(pool, is_strict=False), _BY_PLACE, needs_even=False),
            Clue(partial(wording.by_words, is_strict=False), _BY_WORDS, needs_even=False),
            *([Clue(depths.divide, _BY_NUMBERS, needs_even=False)] if depths else []),
            Clue(wording.by_shared_own_name, _BY_OWN_NAME),
        ]

    def _pair_uneven(self) -> bool:
        if all(pool.is_even for pool in self._left()):
            return False
        depths, before = Depths(self._pairing), len(self._pairing.alone)
        clues = self._uneven_clues(depths)
        found = self._pair(clues, small=False) or self._pair(clues, small=True)
        depths.set_aside()
        return bool(found) or len(self._pairing.alone) > before


def narrow(pools: Iterable[Pool], clues: Sequence[Clue]) -> tuple[dict[Unit, Pair], list[Pool]]:
    """The pairs that `clues` find, by target, and the pools that they cannot divide."""
    found, undivided = {}, []
    stack = [(pool, _BY_SHAPE) for pool in pools]
    while stack:
        pool, reason = stack.pop()
        if pool.is_pair and not conflict(pool.sources[0].role, pool.targets[0].role):
            found[pool.targets[0]] = Pair(pool.sources[0], "inferred", reason)
        elif not pool.is_pair and (parts := _divided(pool, reason, clues)):
            stack += parts
        else:
            undivided.append(pool)
    return found, undivided


def _divided(pool: Pool, reason: str, clues: Sequence[Clue]) -> list[tuple[Pool, str]]:
    progress.check()
    size = len(pool.sources) + len(pool.targets)
    for divide, clue_reason, needs_even in clues:
        if not needs_even and pool.is_even:
            continue
        parts = [
            part
            for part in divide(pool)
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
