"""Lines two checkpoints up from their indexes alone, and then measures the pairs."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from explorer.analysis.diff.figures import Tolerance, figures_of_all
from explorer.analysis.diff.optimizers import pair_optimizers, pair_state
from explorer.analysis.diff.pairs import Comparison, Pair, Placed
from explorer.analysis.diff.values import value_changes
from explorer.analysis.diff.weights import key_obstacles, pair_models, pair_weights
from explorer.analysis.hashing import hashes
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import Transposed
from explorer.core.dtypes import DTYPES
from explorer.core.objects import fields_of
from explorer.core.progress import Progress
from explorer.core.tensor import StoredTensor, Tensor
from explorer.core.tree import is_within, join, paused_gc
from explorer.formats.paddle import NAME_TABLE
from explorer.training.naming import buffer_owners
from explorer.training.state_dict import StateDict
from explorer.training.weights import state_dicts


def align(a: Checkpoint, b: Checkpoint, pick_a: str | None = None, pick_b: str | None = None) -> Comparison:
    """`pick_a` and `pick_b` narrow each side to a subtree."""
    titles = [f"{side.name}:{pick}" if pick else side.name for side, pick in ((a, pick_a), (b, pick_b))]
    if titles[0] == titles[1] and a.path != b.path:
        titles = [f"{side.path.parent.name}/{title}" for side, title in zip((a, b), titles, strict=True)]
    with paused_gc():
        comparison = Comparison(_narrowed(a, pick_a), _narrowed(b, pick_b), (titles[0], titles[1]))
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


def _take(left: dict[str, Tensor], placed: Placed) -> None:
    """Of the tensors whose paths are spelled alike, this one."""
    path = placed.path
    while path + "'" in left and left.get(path) is not placed.tensor:
        path += "'"
    left.pop(path, None)


def _pair_everything(comparison: Comparison) -> None:
    a, b = comparison.a, comparison.b
    ours, theirs = _everything(a), _everything(b)
    models = pair_models(state_dicts(a), state_dicts(b))
    for x, y in models:
        if _is_flattened_in(x, y) or _is_flattened_in(y, x):
            continue
        comparison.pairs += (pairs := pair_weights(comparison, x, y))
        comparison.obstacles += key_obstacles(pairs)
        for model, left in ((x, ours), (y, theirs)):
            for key, tensor in model.tensors.items():
                _take(left, Placed(model.path_of(key), tensor))
    paired = pair_optimizers(comparison)
    for first, second in paired:
        comparison.pairs += (pairs := pair_state(comparison, first, second))
        for pair in pairs:
            for placed, left in ((pair.a, ours), (pair.b, theirs)):
                if placed:
                    _take(left, placed)
    owners = {**buffer_owners(b), **buffer_owners(a)}
    for path in {**ours, **theirs}:
        x_placed, y_placed = (Placed(path, side[path]) if path in side else None for side in (ours, theirs))
        section, _, name = path.rpartition("/")
        if path in owners and path.count("/") >= 2 and not (x_placed and y_placed):
            section, name = (
                path.rsplit("/", 3)[0] if path.count("/") > 2 else "optimizer",
                f"{owners[path]}.{name}",
            )
        comparison.pairs.append(
            Pair(section, name or "(root)", "optimizer" if path in owners else "other", x_placed, y_placed)
        )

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
    if others and any(map(_is_bare_weights, (a, b))) and not all(change.a and change.b for change in others):
        comparison.aligned.append(
            "One side holds only weights, so the other's "
            f"{text.some([change.a or change.b or 'values' for change in others])} had nothing to be "
            "compared with."
        )
        others = []
    comparison.values = others + comparison.values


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
    pairs = [pair for pair in comparison.pairs if pair.comparable]
    tensors = [(pair.a.tensor, pair.b.tensor) for pair in pairs if pair.a and pair.b]
    progress.begin(sum(a.nbytes + b.nbytes for a, b in tensors))
    with paused_gc():
        for pair, figures in zip(pairs, figures_of_all(tensors, tolerance, progress), strict=True):
            pair.figures = figures
            on_pair()
    turned = [
        (pair, pair.a.tensor, Transposed(pair.b.tensor))
        for pair in comparison.pairs
        if pair.a and pair.b and _may_be_transposed(pair)
    ]
    for (pair, *_), figures in zip(
        turned, figures_of_all([(a, b) for _, a, b in turned], tolerance, progress), strict=True
    ):
        pair.equal_transposed = not figures.changed
    _suggest_renames(comparison.pairs, progress)


def _may_be_transposed(pair: Pair) -> bool:
    assert pair.a and pair.b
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
