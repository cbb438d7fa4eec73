"""Tells units of one size apart by what their names say."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from operator import attrgetter

from explorer.convert.matching.pairing import Pairing, Pool
from explorer.convert.matching.roles import Role
from explorer.convert.matching.units import Unit
from explorer.convert.matching.vocabulary import FILLERS

_TRAITS: tuple[Callable[[Unit], bool], ...] = (
    lambda unit: len(unit.shape) > 2 and not unit.is_lone,
    attrgetter("has_bias"),
    attrgetter("is_lone"),
)


def by_role(pool: Pool) -> Iterable[Pool]:
    """Having no role is nothing in common, so those without one are left over."""
    if not any(unit.role for unit in pool.sources):
        return ()
    return [one for role, one in pool.by(lambda unit: unit.role).items() if role is not Role.NONE]


def _own_name(unit: Unit) -> tuple[tuple[str, ...], tuple[int, ...]] | None:
    """None for a name such as norm, which any layer of its kind may have."""
    words, numbers = unit.own_name
    return None if not numbers and FILLERS.issuperset(words) else (words, numbers)


def by_own_name(pool: Pool) -> Iterable[Pool]:
    """Only where both sides have the very same names: conv1 may be conv0 there."""
    if not pool.is_even or _own_name(pool.sources[0]) not in map(_own_name, pool.targets):
        return ()
    pools = pool.by(_own_name).values()
    return pools if all(one.is_even for one in pools) else ()


def by_shared_own_name(pool: Pool) -> Iterable[Pool]:
    """Where one side has further layers, the names that they share, unless the numbers may have shifted."""
    pools = {name: one for name, one in pool.by(_own_name).items() if name}
    shifted = {words for (words, numbers), one in pools.items() if numbers and not one.has_both}
    return [one for (words, _), one in pools.items() if words and words not in shifted]


def by_words(pool: Pool, is_strict: bool = True) -> Iterable[Pool]:
    """By the words that as many units have on each side, or if not strict, that any have on both."""
    ours, theirs = (Counter([word for unit in units for word in unit.words]) for units in pool)
    shared = {
        word
        for word in ours.keys() & theirs.keys()
        if ours[word] < len(pool.sources) or theirs[word] < len(pool.targets)
        if ours[word] == theirs[word]
        or (not is_strict and ours[word] < len(pool.sources) and theirs[word] < len(pool.targets))
    }
    if not shared:
        return ()
    return [one for found, one in pool.by(lambda unit: unit.words & shared).items() if found]


def by_form(pool: Pool) -> Iterable[Pool]:
    """A convolution is rather a convolution than a Linear, and a layer with a bias one that has a bias."""
    for trait in _TRAITS if pool.is_even else ():
        if 0 < sum(map(trait, pool.sources)) == sum(map(trait, pool.targets)) < len(pool.sources):
            return pool.by(trait).values()
    return ()


def without_lone_parameters(pool: Pool) -> Iterable[Pool]:
    """Where one side has further parameters, such as a mask token beside its last norm."""
    return [one for is_lone, one in pool.by(attrgetter("is_lone")).items() if not is_lone]


def by_tables(pool: Pool) -> Iterable[Pool]:
    if not any(unit.is_table for unit in pool.sources):
        return ()
    return [one for is_table, one in pool.by(lambda unit: unit.is_table).items() if is_table]


class OtherBlocks:
    """What the names of the paired units have shown: if downsample is short in one block, it is in all."""

    def __init__(self, pairing: Pairing) -> None:
        self._leaders: dict[Hashable, Hashable] = {}
        links = {
            (_pattern(source, True), _pattern(target, False))
            for source, target in pairing.taken.items()
            if source.template.numbers or target.template.numbers
        }
        for ours, theirs in links:
            self._leaders[self._leader(ours)] = self._leader(theirs)

    def _leader(self, pattern: Hashable) -> Hashable:
        while (above := self._leaders.get(pattern, pattern)) != pattern:
            self._leaders[pattern] = self._leaders.get(above, above)
            pattern = above
        return pattern

    def divide(self, pool: Pool) -> Iterable[Pool]:
        if not self._leaders:
            return ()
        return pool.by(
            lambda unit: self._leader(_pattern(unit, True)), lambda unit: self._leader(_pattern(unit, False))
        ).values()


def _pattern(unit: Unit, is_source: bool) -> Hashable:
    return is_source, unit.is_small, unit.template.text
