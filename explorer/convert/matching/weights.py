"""From pairs of units to a match for each key of the target."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from math import prod

from explorer.convert.matching.pairing import Pair, Pairing
from explorer.convert.matching.results import How, LayerMatch, Match, Parts
from explorer.convert.matching.roles import FUSED, Role
from explorer.convert.matching.units import COUNTER, Form, Unit
from explorer.core.shapes import Shape


def without_source(key: str, leaf: str, how: How = "missing") -> Match:
    return Match(key, (), "counter" if leaf == COUNTER and how == "missing" else how)


def layer_matches(pairing: Pairing, target: Unit, pair: Pair) -> Iterator[LayerMatch]:
    """One for each layer of `target`."""
    is_tie = pair.is_tie or pairing.taken[pair.source] is not target
    for sources, targets in _runs(pair.source.layers, target.layers):
        for number, layer in enumerate(targets):
            how: How
            if len(sources) > 1 or len(targets) > 1:
                how = "fuse" if len(sources) > 1 else "split"
                weights = _regrouped(pairing, sources, targets, number)
            else:
                how = "tie" if is_tie else "copy"
                weights = _copied(pairing, sources[0], layer, how)
            names = tuple(source.name for source in sources)
            yield LayerMatch(layer.name, names, how, pair.certainty, pair.reason, tuple(weights))


def _runs(sources: Sequence[Unit], targets: Sequence[Unit]) -> list[tuple[Sequence[Unit], Sequence[Unit]]]:
    """q and kv against q, k and v are one copy and one split."""
    if len(sources) == 1 or len(targets) == 1:
        return [(sources, targets)]
    if len(sources) == len(targets):
        return [([source], [target]) for source, target in zip(sources, targets, strict=True)]
    ours, theirs = ([0, *accumulate(unit.outputs for unit in units)] for units in (sources, targets))
    shared = sorted(set(ours[:-1]) & set(theirs[:-1]))
    cuts = [*((ours.index(at), theirs.index(at)) for at in shared), (len(sources), len(targets))]
    return [(sources[a:b], targets[c:d]) for (a, c), (b, d) in pairwise(cuts)]


def _copied(pairing: Pairing, source: Unit, target: Unit, how: How) -> Iterator[Match]:
    keys = {leaf: key for key, leaf in reversed(source.leaves.items())}
    if source.is_lone or target.is_lone:
        keys[target.leaves[target.key]] = source.key
    role = target.role if target.role in FUSED else source.role
    parts = (
        Parts(FUSED[role], ()) if role in FUSED and role is not Role.GATE_UP and not target.is_small else None
    )
    ours, theirs = pairing.source.model.shapes, pairing.target.model.shapes
    done = set()
    for key, leaf in target.leaves.items():
        old = key if key in source.leaves else keys.get(leaf)
        if old is None:
            yield without_source(key, leaf)
            continue
        fits, transposed = ours[old] == theirs[key], False
        if Form.MATRIX is source.form is target.form and ours[old] == source.shape:
            yield Match(key, (old,), how, *_matrix_fit(pairing, source, target, theirs[key]), parts)
            continue
        fits = fits or same_values(ours[old], theirs[key], source.is_small or target.is_small)
        yield Match(key, (old,), "tie" if old in done else how, fits, transposed, parts)
        done.add(old)


def same_values(ours: Shape, theirs: Shape, may_be_flat: bool = False) -> bool:
    if may_be_flat and 1 in (len(ours), len(theirs)):
        return prod(ours) == prod(theirs)
    return [length for length in ours if length != 1] == [length for length in theirs if length != 1]


def _matrix_fit(pairing: Pairing, source: Unit, target: Unit, wanted: Shape) -> tuple[bool, bool | None]:
    """Whether it fits, and whether it is transposed."""
    if wanted != target.shape:
        return same_values(source.shape, wanted), False
    ours, theirs = (unit.size[::-1] if unit.is_flipped else unit.size for unit in (source, target))
    has_two_axes = 2 in (len(source.shape), len(target.shape))
    if ours == theirs:
        return True, None if ours[0] == ours[1] and has_two_axes else False
    crosses = pairing.source.model.is_paddle != pairing.target.model.is_paddle
    is_free = crosses or source.is_lone or target.is_lone or Role.LM_HEAD in (source.role, target.role)
    if ours == theirs[::-1] and has_two_axes and (is_free or source.size == target.size):
        return True, True
    is_guess = source.is_table != target.is_table and target.role is not Role.LM_HEAD
    return False, None if is_guess else source.is_flipped != target.is_flipped


def _regrouped(
    pairing: Pairing, sources: Sequence[Unit], targets: Sequence[Unit], number: int
) -> Iterator[Match]:
    """The keys of one of `targets`, where one side has several layers for the other's one."""
    is_fuse, target = len(sources) > 1, targets[number]
    (whole, *_), pieces = (targets, sources) if is_fuse else (sources, targets)
    parts = parts_of(whole, pieces)
    fits = (
        min(len(sources), len(targets)) == 1
        and sum(parts.sizes) == whole.outputs
        and all(piece.form is whole.form and piece.size[1:] == whole.size[1:] for piece in pieces)
    )
    is_shown = all(len(unit.shape) != 2 or unit.size[0] != unit.size[-1] for unit in (*sources, *targets))
    for key, leaf in target.leaves.items():
        keys = tuple(old for source in sources if (old := source.key_of(leaf)))
        if len(keys) < len(sources):
            yield without_source(key, leaf)
            continue
        is_main = pairing.target.model.shapes[key] == target.shape and not target.is_small
        transposed = (sources[0].is_flipped != target.is_flipped if is_shown else None) if is_main else False
        # A leaf without a row for each output, such as one scale for the whole weight, cannot be regrouped.
        has_rows = is_main or all(
            prod(side.model.shapes[unit.key_of(leaf) or unit.key]) == unit.outputs
            for side, units in ((pairing.source, sources), (pairing.target, [target]))
            for unit in units
        )
        how: How = "fuse" if is_fuse else "split"
        yield Match(key, keys, how, fits and has_rows, transposed, parts, None if is_fuse else number)


def parts_of(whole: Unit, pieces: Sequence[Unit]) -> Parts:
    """The fused layer's name says what its parts are, whatever the user has put there."""
    roles: Sequence[Role] = FUSED.get(whole.role, ())
    if len(roles) != len(pieces):
        roles = [piece.role for piece in pieces]
    return Parts(tuple(role.value for role in roles), tuple(piece.outputs for piece in pieces))
