"""Pairs units of the same name, also under another prefix, unless the numbers in the names have shifted."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from math import prod

from explorer.convert.matching.given_names import GivenNames
from explorer.convert.matching.pairing import Pair, Pairing, Pool
from explorer.convert.matching.results import Certainty
from explorer.convert.matching.roles import conflict
from explorer.convert.matching.segments import segment
from explorer.convert.matching.side import Path
from explorer.convert.matching.templates import template_of
from explorer.convert.matching.units import Form, Signature, Unit
from explorer.core.messages import tr

_SAME_NAME = tr("it has the same name")
_LONGEST_PREFIX = 4
# Fewer names than this may agree by chance.
_FEWEST_NAMES = 3
_MOST_PREFIXES = 8


def pair_same_names(pairing: Pairing) -> None:
    _Namesakes(pairing, (), ()).pair("exact", _SAME_NAME)
    for ours, theirs in _prefixes(pairing.waiting()):
        _Namesakes(pairing, ours, theirs).pair("inferred", _reason(".".join(ours), ".".join(theirs)))


def _reason(old: str, new: str) -> str:
    if not old:
        return tr("it has the same name, inside {module}", module=new)
    if not new:
        return tr("the source has the same name, inside {module}", module=old)
    return tr("it has the same name, with {new} in place of {old}", old=old, new=new)


def _prefixes(waiting: Pool) -> Iterator[tuple[Path, Path]]:
    """Modules that hold the same names. Where two do so, as a teacher and a student, neither counts."""
    ends = {unit.path[-1:] for unit in waiting.sources} & {unit.path[-1:] for unit in waiting.targets}
    waiting = Pool(*([unit for unit in units if unit.path[-1:] in ends] for units in waiting))
    holders: dict[tuple[Path, Signature], list[Path]] = defaultdict(list)
    for unit in waiting.sources:
        for prefix, rest in _cuts(unit):
            holders[rest, unit.signature].append(prefix)
    votes: Counter[tuple[Path, Path]] = Counter()
    for unit in waiting.targets:
        for prefix, rest in _cuts(unit):
            if len(found := holders.get((rest, unit.signature), ())) <= _MOST_PREFIXES:
                for ours in found:
                    votes[ours, prefix] += 1
    ranked = votes.most_common(_MOST_PREFIXES**2)
    for pair, count in ranked[:_MOST_PREFIXES]:
        rivals = (n for other, n in ranked if other != pair and (other[0] == pair[0] or other[1] == pair[1]))
        if count >= _FEWEST_NAMES and any(pair) and 2 * max(rivals, default=0) < count:
            yield pair


def _cuts(unit: Unit) -> Iterator[tuple[Path, Path]]:
    path = unit.path
    for depth in range(min(len(path), _LONGEST_PREFIX + 1)):
        if depth == len(path) - 1 and not segment(path[depth]).words:
            return
        yield path[:depth], path[depth:]
        if segment(path[depth]).numbers:
            return


class _Namesakes:
    """The units that have the same name inside two modules."""

    def __init__(self, pairing: Pairing, ours: Path, theirs: Path) -> None:
        self._pairing = pairing
        self._given = GivenNames(pairing.source.model.given_names)
        self._paths = {
            unit: unit.path[len(prefix) :]
            for side, prefix in ((pairing.source, ours), (pairing.target, theirs))
            for unit in side.layers
            if unit.path[: len(prefix)] == prefix
        }
        sides = (pairing.source.layers, pairing.target.layers)
        self._all = Pool(*([unit for unit in layers if unit in self._paths] for layers in sides))
        self._by_path = self._all.by(self._paths.__getitem__)

    def pair(self, certainty: Certainty, reason: str) -> None:
        waiting = self._pairing.waiting()
        free, scopes = {*waiting.sources, *waiting.targets}, self._pairing.scopes
        is_all_named = all(pool.has_both for pool in self._by_path.values())
        for pool in self._by_path.values() if is_all_named else self._unshifted():
            # Stripping wrappers may give two layers one name.
            for sources, targets in [pool] if pool.is_pair else pool.by(lambda unit: unit.name).values():
                if len(sources) != 1 or len(targets) != 1:
                    continue
                source, target = sources[0], targets[0]
                is_free = source in free and target in free and scopes.get(source) == scopes.get(target)
                if (
                    not is_all_named
                    and self._may_have_moved(source)
                    and not self._given.has_number(source.path)
                ):
                    continue
                if is_free and self._may_be_one(source, target, certainty == "exact"):
                    self._pairing.pair(target, Pair(source, certainty, reason, is_by_name=True))

    def _may_have_moved(self, source: Unit) -> bool:
        if self._pairing.source.is_counted_otherwise(source):
            return True
        return bool(self._moved) and self._pattern(source) in self._moved

    def _may_be_one(self, source: Unit, target: Unit, is_exact: bool) -> bool:
        if not is_exact and conflict(source.role, target.role):
            return False
        if source.signature == target.signature or source.shape in (target.shape, target.shape[::-1]):
            return True
        if source.is_small != target.is_small or (source.form is Form.RNN) != (target.form is Form.RNN):
            return prod(source.shape) == prod(target.shape)
        # Misshapen, unless each has a better partner under another name.
        if source.signature in self._unnamed[1] and target.signature in self._unnamed[0]:
            return False
        ours, theirs = self._counts
        return any(ours[unit.signature] != theirs[unit.signature] for unit in (source, target))

    @cached_property
    def _counts(self) -> list[Counter[Signature]]:
        return [Counter(unit.signature for unit in units) for units in self._all]

    @cached_property
    def _moved(self) -> set[tuple[str, Signature]]:
        """What both sides have in a block where the other has none: a stage may end or start with it."""
        lone = [pool for pool in self._by_path.values() if not pool.has_both]
        ours = {self._pattern(unit) for pool in lone for unit in pool.sources}
        return ours and ours & {self._pattern(unit) for pool in lone for unit in pool.targets}

    def _pattern(self, unit: Unit) -> tuple[str, Signature]:
        return template_of(".".join(self._paths[unit])).text, unit.signature

    @cached_property
    def _unnamed(self) -> tuple[set[Signature], set[Signature]]:
        """What each side has under names that the other lacks."""
        lone = [pool for pool in self._by_path.values() if not pool.has_both]
        ours = {unit.signature for pool in lone for unit in pool.sources}
        return ours, {unit.signature for pool in lone for unit in pool.targets}

    def _unshifted(self) -> Iterator[Pool]:
        stack = [(self._all, 0)]
        while stack:
            pool, depth = stack.pop()
            children = pool.by(partial(self._segment_at, depth))
            if own := children.get(None):
                yield own
            named = {name: child for name, child in children.items() if name is not None}
            shifted = self._shifted_families(named)
            for name, child in named.items():
                is_shifted = shifted and _family(name) in shifted
                if child.has_both and (not is_shifted or self._is_given(child.sources[0], depth)):
                    stack.append((child, depth + 1))

    def _is_given(self, source: Unit, depth: int) -> bool:
        return self._given.has_last(source.path[: len(source.path) - len(self._paths[source]) + depth + 1])

    def _segment_at(self, depth: int, unit: Unit) -> str | None:
        path = self._paths[unit]
        return path[depth] if depth < len(path) else None

    def _shifted_families(self, children: dict[str, Pool]) -> set[tuple[str, ...] | None]:
        uneven = {_family(name) for name, child in children.items() if not child.has_both} - {None}
        if not uneven:
            return set()
        families: dict[tuple[str, ...] | None, dict[tuple[int, ...], Pool]] = defaultdict(dict)
        for name, child in children.items():
            if (family := _family(name)) in uneven:
                families[family][segment(name).numbers] = child
        return {family for family, series in families.items() if self._is_shifted(series, is_list=not family)}

    def _is_shifted(self, series: dict[tuple[int, ...], Pool], is_list: bool) -> bool:
        """For numbered siblings, of which one side has some that the other lacks."""
        ours = {number: _content(pool.sources) for number, pool in series.items() if pool.sources}
        theirs = {number: _content(pool.targets) for number, pool in series.items() if pool.targets}
        if not ours or not theirs or ours.keys() == theirs.keys():
            return False
        if ours.keys() > theirs.keys():
            longer, shorter, elsewhere = ours, theirs, self._unnamed[1]
        elif ours.keys() < theirs.keys():
            longer, shorter, elsewhere = theirs, ours, self._unnamed[0]
        else:
            return True
        are_listed_blocks = is_list and all(sum(count for _, count in one) > 1 for one in shorter.values())
        # conv1 may be conv0 there. But a list of blocks starts at 0, and has only lost its first.
        if {min(longer)[0], min(shorter)[0]} == {0, 1} and not are_listed_blocks:
            return True
        # The shorter side may have the further ones too, under a name with no number.
        if any(all(one in elsewhere for one, _ in longer[number]) for number in longer.keys() - shorter):
            return True
        in_longer, in_shorter = set(longer.values()), set(shorter.values())
        return any(
            content != longer[number] and (content in in_longer or longer[number] in in_shorter)
            for number, content in shorter.items()
        )


def _family(name: str) -> tuple[str, ...] | None:
    own = segment(name)
    return own.words if own.numbers else None


def _content(units: list[Unit]) -> frozenset[tuple[Signature, int]]:
    return frozenset(Counter(unit.signature for unit in units).items())
