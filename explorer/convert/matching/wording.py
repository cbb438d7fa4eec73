"""Tells units of one size apart by what their names say."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import lru_cache

from explorer.convert.matching.pairing import Pairing, Pool
from explorer.convert.matching.roles import Role
from explorer.convert.matching.segments import segment
from explorer.convert.matching.templates import template_of
from explorer.convert.matching.units import Unit
from explorer.convert.matching.vocabulary import FILLERS


@lru_cache(maxsize=1 << 12)
def _telling(text: str) -> frozenset[str]:
    return frozenset(segment(text).words) - FILLERS


def words_of(path: Iterable[str]) -> frozenset[str]:
    return frozenset().union(*map(_telling, path))


def by_role(pool: Pool) -> Iterable[Pool]:
    """Having no role is nothing in common, so those without one are left over."""
    return [one for role, one in pool.by(lambda unit: unit.role).items() if role is not Role.NONE]


def own_name(unit: Unit) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """In one spelling: ln_1 is norm1. A layer in a list goes by the list's name."""
    for text in reversed(unit.path):
        if (own := segment(text)).words:
            return own.words, own.numbers
    return (), ()


def by_own_name(pool: Pool) -> Iterable[Pool]:
    """Only where both sides have the very same names: conv1 may be conv0 there."""
    pools = pool.by(own_name).values()
    return pools if all(one.is_even for one in pools) else ()


def by_shared_own_name(pool: Pool) -> Iterable[Pool]:
    """Where one side has further layers, the names that they share, unless the numbers may have shifted."""
    pools = pool.by(own_name)
    shifted = {words for (words, numbers), one in pools.items() if numbers and not one.has_both}
    return [one for (words, _), one in pools.items() if words and words not in shifted]


def by_words(pool: Pool, is_strict: bool = True) -> Iterable[Pool]:
    """By the words that as many units have on each side, or if not strict, that any have on both."""
    words = {unit: words_of(unit.path) for units in pool for unit in units}
    ours, theirs = (Counter(word for unit in units for word in words[unit]) for units in pool)
    shared = {
        word
        for word, count in ours.items()
        if count < len(pool.sources) or theirs[word] < len(pool.targets)
        if (count == theirs[word] if is_strict else 0 < theirs[word] < len(pool.targets))
        if is_strict or count < len(pool.sources)
    }
    if not shared:
        return ()
    return [one for found, one in pool.by(lambda unit: words[unit] & shared).items() if found]


def by_form(pool: Pool) -> Iterable[Pool]:
    """A convolution is rather a convolution than a Linear, and a layer with a bias one that has a bias."""
    pools = pool.by(lambda unit: (len(unit.shape) > 2, unit.has_bias, unit.is_lone)).values()
    return pools if all(one.is_even for one in pools) else ()


def by_tables(pool: Pool) -> Iterable[Pool]:
    return [one for is_table, one in pool.by(lambda unit: unit.is_table).items() if is_table]


class OtherBlocks:
    """What the names of the paired units have shown: if downsample is short in one block, it is in all."""

    def __init__(self, pairing: Pairing) -> None:
        self._leaders: dict[Hashable, Hashable] = {}
        links = {(_pattern(pair.source, True), _pattern(unit, False)) for unit, pair in pairing.pairs.items()}
        for ours, theirs in links:
            self._leaders[self._leader(ours)] = self._leader(theirs)

    def _leader(self, pattern: Hashable) -> Hashable:
        while (above := self._leaders.get(pattern, pattern)) != pattern:
            self._leaders[pattern] = self._leaders.get(above, above)
            pattern = above
        return pattern

    def divide(self, pool: Pool) -> Iterable[Pool]:
        return pool.by(
            lambda unit: self._leader(_pattern(unit, True)), lambda unit: self._leader(_pattern(unit, False))
        ).values()


def _pattern(unit: Unit, is_source: bool) -> Hashable:
    return is_source, unit.is_small, template_of(unit.name).text
