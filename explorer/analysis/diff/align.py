"""Lines two checkpoints up from their indexes alone, and then measures the pairs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from explorer.analysis.diff.beside import compare_beside
from explorer.analysis.diff.figures import Tolerance, figures_of_all
from explorer.analysis.diff.optimizers import pair_optimizers, pair_state
from explorer.analysis.diff.pairs import Comparison, Pair, Placed, Role, ValueChange
from explorer.analysis.diff.values import value_changes
from explorer.analysis.diff.weights import as_saved, key_obstacles, pair_models, pair_weights
from explorer.analysis.measures.hashing import hashes
from explorer.core import text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import Transposed
from explorer.core.dtypes import DTYPES
from explorer.core.objects import fields_of
from explorer.core.progress import Progress
from explorer.core.speed import paused_gc
from explorer.core.tensor import StoredTensor, Tensor
from explorer.core.tree import is_within, join
from explorer.formats.paddle.pickled import NAME_TABLE
from explorer.training.companions import with_companions
from explorer.training.naming.names import buffer_owners
from explorer.training.optimizers.finding import Optimizer, optimizers
from explorer.training.weights.finding import state_dicts
from explorer.training.weights.state_dict import StateDict

if TYPE_CHECKING:
    from explorer.convert.weights.conversion import Conversion

# Each side's tensors that have no pair yet, by path.
Left = tuple[dict[str, Tensor], dict[str, Tensor]]


def align(a: Checkpoint, b: Checkpoint, pick_a: str | None = None, pick_b: str | None = None) -> Comparison:
    """`pick_a` and `pick_b` narrow each side to a subtree."""
    titles = [f"{side.name}:{pick}" if pick else side.name for side, pick in ((a, pick_a), (b, pick_b))]
    if titles[0] == titles[1] and a.path != b.path:
        titles = [f"{side.path.parent.name}/{title}" for side, title in zip((a, b), titles, strict=True)]
    with paused_gc():
        if pick_a or pick_b:
            sides = _narrowed(a, pick_a), _narrowed(b, pick_b)
        else:
            sides = _with_state(a, b), _with_state(b, a)
        comparison = Comparison(*sides, (titles[0], titles[1]), beside_pending=not (pick_a or pick_b))
        comparison.aligned += (
            f"{' and '.join(side.parts)} were read as one checkpoint."
            for side, named in zip(sides, (a, b), strict=True)
            if side.parts and not named.parts
        )
        _pair_everything(comparison)
    starts = [(pick or "").strip("/") for pick in (pick_a, pick_b)]
    for pair in comparison.pairs if any(starts) else ():
        pair.a, pair.b = (
            side and side._replace(path=join(start, side.path).rstrip("/"))
            for side, start in zip((pair.a, pair.b), starts, strict=True)
        )
    comparison.values = [
        change._replace(a=change.a and join(starts[0], change.a), b=change.b and join(starts[1], change.b))
        for change in comparison.values
    ]
    return comparison


def _narrowed(checkpoint: Checkpoint, pick: str | None) -> Checkpoint:
    return replace(checkpoint, root=checkpoint[pick], parts={}) if pick else checkpoint


def _with_state(side: Checkpoint, other: Checkpoint) -> Checkpoint:
    """Paddle needs two files for what torch saves in one, so a .pdparams brings its .pdopt along."""
    if side.format.framework != "paddle" or optimizers(side):
        return side
    return with_companions(side) if any(one.framework == "torch" for one in optimizers(other)) else side


def _everything(checkpoint: Checkpoint) -> dict[str, Tensor]:
    """Bare storages count too: quantized tensors keep their values in them."""
    found: dict[str, Tensor] = {}
    for path, tensor in checkpoint.tensors:
        while path in found:  # 1 and "1" are spelled alike
            path += "'"
        found[path] = tensor
    for path, storage in checkpoint.index.storages:
        dtype = storage.dtype or DTYPES["uint8"]
        found[path] = StoredTensor(storage, dtype, (storage.nbytes // dtype.size,), (1,))
    return found


def _take(left: Left, ours: Iterable[Placed | None], theirs: Iterable[Placed | None]) -> None:
    """Of the tensors whose paths are spelled alike, these."""
    for own, taken in zip(left, (ours, theirs), strict=True):
        for path, tensor in filter(None, taken):
            while path + "'" in own and own.get(path) is not tensor:
                path += "'"
            own.pop(path, None)


def _pair_everything(comparison: Comparison) -> None:
    left = _everything(comparison.a), _everything(comparison.b)
    converted = _pair_models(comparison, left)
    paired = pair_optimizers(comparison)
    for first, second in paired:
        comparison.pairs += (pairs := pair_state(comparison, first, second))
        _take(left, (pair.a for pair in pairs), (pair.b for pair in pairs))
    for model, conversion in converted:
        from explorer.analysis.diff.frameworks import pair_state_across

        if matched := pair_state_across(comparison, model, conversion, paired):
            comparison.pairs += matched.pairs
            _take(left, *matched.settled)
            paired.append(matched.optimizers)
    _pair_by_path(comparison, left)
    comparison.values = _other_values(comparison, paired, bool(converted)) + comparison.values


def _pair_models(comparison: Comparison, left: Left) -> list[tuple[StateDict, Conversion]]:
    """Returns those of A's models whose partner is of the other framework."""
    converted = []
    for a, b in pair_models(state_dicts(comparison.a), state_dicts(comparison.b)):
        if _is_flattened_in(a, b) or _is_flattened_in(b, a):
            continue
        conversion = None
        if "paddle" in (comparison.a.format.framework, comparison.b.format.framework):
            from explorer.analysis.diff.frameworks import in_layout_of

            conversion = in_layout_of(comparison, a, b)
        converted += [(a, conversion)] if conversion else []
        comparison.pairs += (pairs := pair_weights(comparison, a, b, conversion))
        comparison.obstacles += key_obstacles(pairs)
        _take(left, as_saved(a).values(), as_saved(b).values())
    return converted


def _pair_by_path(comparison: Comparison, left: Left) -> None:
    owners = {**buffer_owners(comparison.b), **buffer_owners(comparison.a)}
    for path in {**left[0], **left[1]}:
        a, b = (Placed(path, side[path]) if path in side else None for side in left)
        section, _, name = path.rpartition("/")
        if path in owners and path.count("/") >= 2 and not (a and b):
            section = path.rsplit("/", 3)[0] if path.count("/") > 2 else "optimizer"
            name = f"{owners[path]}.{name}"
        role: Role = "optimizer" if path in owners else "other"
        comparison.pairs.append(Pair(section, name or "(root)", role, a, b))


def _other_values(
    comparison: Comparison, paired: list[tuple[Optimizer, Optimizer]], across_frameworks: bool
) -> list[ValueChange]:
    """Those outside the paired optimizers."""
    a, b = comparison.a, comparison.b
    covered = [
        path
        for pair in paired
        for one in pair
        for path in ([one.path] if one.path else ["state", "param_groups"])
    ]
    others = [
        change
        for change in value_changes(a.root, b.root, indexes=(a.index, b.index))
        if not any(is_within(change.a or change.b or "", path) for path in covered)
    ]
    alone = [change.a or change.b or "values" for change in others if not (change.a and change.b)]
    if alone and across_frameworks:
        comparison.aligned.append(f"Left out, as only one side has it: {text.some(alone)}.")
    elif alone and any(map(_is_bare_weights, (a, b))):
        comparison.aligned.append(
            f"One side holds only weights, so the other's {text.some(alone)} had nothing to be compared with."
        )
    else:
        return others
    comparison.unread.append(Unread(text.some(alone, 12), "Only one side has these values."))
    return [change for change in others if change.a and change.b]


def _is_flattened_in(nested: StateDict, flat: StateDict) -> bool:
    """A flat file names tensors by their whole paths, and is matched by those."""
    return bool(nested.path) and any(nested.path_of(key) in flat.tensors for key in nested.tensors)


def _is_bare_weights(checkpoint: Checkpoint) -> bool:
    fields = fields_of(checkpoint.root)
    return bool(fields) and all(
        isinstance(value, Tensor) or key == NAME_TABLE for key, value in (fields or {}).items()
    )


def measure(
    comparison: Comparison,
    tolerance: Tolerance,
    progress: Progress,
    on_pair: Callable[[], None] = lambda: None,
) -> None:
    """Fills in each pair's figures in order, then looks for transposes and renames."""
    pairs = [pair for pair in comparison.pairs if pair.comparable and not pair.has_codes]
    tensors = [(pair.a.tensor, pair.b.tensor) for pair in pairs if pair.a and pair.b]
    progress.begin(sum(a.nbytes + b.nbytes for a, b in tensors))
    with paused_gc():
        for pair, figures in zip(pairs, figures_of_all(tensors, tolerance, progress), strict=True):
            pair.figures = figures
            on_pair()
    _compare_codes([pair for pair in comparison.pairs if pair.comparable and pair.has_codes], progress)
    turned = [
        (pair, pair.a.tensor, Transposed(pair.b.tensor))
        for pair in comparison.pairs
        if pair.a and pair.b and not pair.has_codes and _may_be_transposed(pair)
    ]
    for (pair, *_), figures in zip(
        turned, figures_of_all([(a, b) for _, a, b in turned], tolerance, progress), strict=True
    ):
        pair.equal_transposed = not figures.changed
    _suggest_renames(comparison.pairs, progress)

    def compare(a: Checkpoint, b: Checkpoint) -> Comparison:
        inner = align(a, b)
        measure(inner, tolerance, progress)
        return inner

    if comparison.beside_pending:
        compare_beside(comparison, compare, progress)
        comparison.beside_pending = False


def _compare_codes(pairs: list[Pair], progress: Progress) -> None:
    tensors = [side.tensor for pair in pairs for side in (pair.a, pair.b) if side]
    digests = hashes(tensors, progress) if tensors else []
    for pair, ours, theirs in zip(pairs, digests[::2], digests[1::2], strict=True):
        pair.equal_codes = ours == theirs


def _may_be_transposed(pair: Pair) -> bool:
    assert pair.a
    assert pair.b
    if (
        len(pair.a.tensor.shape) != 2
        or pair.a.tensor.shape != pair.b.tensor.shape[::-1]
        or pair.status == "same"
    ):
        return False
    # A transpose keeps the norm, and is far from the original. Training does neither.
    found = pair.figures
    return found is None or (
        math.isclose(found.rms_a, found.rms_b, rel_tol=1e-5)
        and (found.rel_l2 > 0.05 or found.elements < 1 << 16)
    )


def _suggest_renames(pairs: list[Pair], progress: Progress) -> None:
    """Only where one removed and one added tensor are equal: fresh biases are all equal to each other."""
    alike: dict[object, list[tuple[Pair, Tensor]]] = defaultdict(list)
    for pair in pairs:
        if not (pair.a and pair.b) and (placed := pair.a or pair.b):
            alike[pair.role == "optimizer", placed.tensor.shape, placed.tensor.dtype].append(
                (pair, placed.tensor)
            )
    for candidates in (group for group in alike.values() if len({pair.status for pair, _ in group}) == 2):
        equal: dict[str, list[Pair]] = defaultdict(list)
        for (pair, _), digest in zip(
            candidates, hashes([tensor for _, tensor in candidates], progress), strict=True
        ):
            equal[digest].append(pair)
        for group in equal.values():
            if len(group) == 2 and group[0].status != group[1].status:
                group[0].renamed, group[1].renamed = group[1], group[0]
