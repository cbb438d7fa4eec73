"""Tells units of one size apart by what comes first: by block numbers, or by roles."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from explorer.convert.matching.pairing import Pairing, Pool
from explorer.convert.matching.roles import STAGES, Role, half_of_mlp, stage_of
from explorer.convert.matching.segments import segment
from explorer.convert.matching.side import Path, Side
from explorer.convert.matching.units import Unit


class Branches(NamedTuple):
    """Units by the child that they are in, of the smallest module that holds them all."""

    module: Path
    children: dict[str, list[Unit]]

    @property
    def sizes(self) -> list[int]:
        return [len(units) for units in self.children.values()]

    @property
    def first(self) -> Unit:
        return next(iter(self.children.values()))[0]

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
    series = branches.sorted_by(lambda name: segment(name).numbers)
    if side.backwards and (series.module, segment(min(series.children)).words) in side.backwards:
        return series._replace(children=dict(reversed(series.children.items())))
    return series


def _staged(side: Side, units: Sequence[Unit]) -> Branches | None:
    """A transformer block's norms, its two attentions, or its MLP's layers, in the order of their use."""
    branches = branches_of(units) if len(units) <= STAGES else None
    if branches is None or not any(segment(text).numbers for text in branches.module):
        return None
    depth, stages = len(branches.module), {}
    for unit in units:
        words = {word for text in unit.path[depth:] for word in segment(text).words}
        if unit.role not in (Role.NONE, Role.UP, Role.DOWN):
            stage = int("cross" in words) if "attn" in words and unit.role is units[0].role else None
        else:
            stage = stage_of(words) if unit.is_small else half_of_mlp(words, unit.words)
        if stage is None or stage in stages:
            return None
        stages[stage] = unit
    return Branches(branches.module, {str(stage): [stages[stage]] for stage in sorted(stages)})


def by_numbers(pairing: Pairing, pool: Pool) -> list[Pool]:
    if not pool.is_even or not (ours := numbered(pairing.source, pool.sources)):
        return []
    return side_by_side(ours, numbered(pairing.target, pool.targets))


def by_stages(pairing: Pairing, pool: Pool) -> list[Pool]:
    if not pool.is_even:
        return []
    ours, theirs = _staged(pairing.source, pool.sources), _staged(pairing.target, pool.targets)
    if not ours and not theirs:
        return []
    if not (ours and theirs) and (pairing.target if ours else pairing.source).has_cross_attention_first:
        return []
    return side_by_side(
        ours or numbered(pairing.source, pool.sources), theirs or numbered(pairing.target, pool.targets)
    )


def side_by_side(ours: Branches | None, theirs: Branches | None) -> list[Pool]:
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
    """Whether the children are lists of one kind of layer, as convs1 and convs2."""
    depth = len(branches.module) + 1
    return all(
        not segment(name).is_index
        and len(unit.path) > depth
        and segment(unit.path[depth]).is_index
        and (len(unit.path) == depth + 1 or segment(name).names_a_layer)
        for name, units in branches.children.items()
        for unit in units
    )
