"""Pairs everything in two checkpoints: their models, then their optimizers, and then the rest by path."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from explorer.analysis.diff.alignment.frameworks import crossing_of_models, with_state_to_match
from explorer.analysis.diff.alignment.frozen import mark_frozen
from explorer.analysis.diff.alignment.optimizers import pair_optimizers, pair_state
from explorer.analysis.diff.alignment.order import in_block_order
from explorer.analysis.diff.alignment.weights import key_obstacles, pair_models, pair_weights
from explorer.analysis.diff.comparison import Comparison, PlacedTensor, Role, TensorPair, ValueChange
from explorer.analysis.diff.values import value_changes
from explorer.core import text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.dtypes import DTYPES
from explorer.core.messages import tr, tr_count
from explorer.core.objects import fields_of
from explorer.core.run_names import short_names
from explorer.core.speed import paused_gc
from explorer.core.tensor import StoredTensor, Tensor
from explorer.core.tree import is_within, join
from explorer.formats.quantized import dequantized
from explorer.training.naming.names import buffer_owners
from explorer.training.optimizers.base import Optimizer
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.name_table import is_name_table
from explorer.training.weights.state_dict import StateDict

if TYPE_CHECKING:
    from explorer.convert.weights.conversion import ConvertedWeights

_MAX_VALUES_NAMED = 12


class _Unpaired:
    """One checkpoint's tensors that have no pair yet, by path.

    The keys 1 and "1" are spelled alike, so a path that is taken already gets an apostrophe.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        tensors: dict[str, Tensor] = {}
        for path, tensor in checkpoint.tensors:
            while path in tensors:
                path += "'"
            tensors[path] = tensor
        # Bare storages count too: quantized tensors keep their values in them.
        for path, storage in checkpoint.index.storages:
            dtype = storage.dtype or DTYPES["uint8"]
            tensors[path] = StoredTensor(storage, dtype, (storage.nbytes // dtype.size,), (1,))
        self.tensors = tensors

    def get(self, path: str) -> PlacedTensor | None:
        return PlacedTensor(path, self.tensors[path]) if path in self.tensors else None

    def remove(self, paired: Iterable[tuple[str, Tensor] | None]) -> None:
        tensors = self.tensors
        for path, tensor in filter(None, paired):
            while path + "'" in tensors and tensors.get(path) is not tensor:
                path += "'"
            tensors.pop(path, None)


def align(a: Checkpoint, b: Checkpoint, pick_a: str | None = None, pick_b: str | None = None) -> Comparison:
    """`pick_a` and `pick_b` narrow each checkpoint to a subtree."""
    titles = _titles(a, b, pick_a, pick_b)
    with paused_gc():
        if pick_a or pick_b:
            comparison = Comparison(_narrowed(a, pick_a), _narrowed(b, pick_b), titles)
        else:
            whole_a, whole_b = _to_match(a, b), _to_match(b, a)
            comparison = Comparison(whole_a, whole_b, titles, other_files_pending=True)
        for read, named in ((comparison.a, a), (comparison.b, b)):
            if read.parts and not named.parts:
                files = tr(" and ").join(read.parts)
                comparison.aligned.append(tr("{files} were read as one checkpoint.", files=files))
        comparison.a, comparison.b = _by_values(comparison.a), _by_values(comparison.b)
        _pair_everything(comparison)
        comparison.pairs = in_block_order(comparison.pairs)
        _note_quantized(comparison)
    _restore_whole_paths(comparison, (pick_a or "").strip("/"), (pick_b or "").strip("/"))
    # A picked set of weights has lost its optimizer, and a lone file may have gained one.
    mark_frozen(comparison.pairs, *((a, b) if pick_a or pick_b else (comparison.a, comparison.b)))
    return comparison


def _by_values(checkpoint: Checkpoint) -> Checkpoint:
    """Scales count through the values that they give. A model without them lacks nothing."""
    if not dequantized(checkpoint):
        return checkpoint
    from explorer.formats.quantized.trees import without_scales

    return without_scales(checkpoint)


def _note_quantized(comparison: Comparison) -> None:
    if not dequantized(comparison.a) and not dequantized(comparison.b):
        return
    comparison.aligned.append(tr("Quantized tensors were compared by the values that they stand for."))
    weights = (pair for pair in comparison.pairs if pair.role == "parameter" and pair.is_quantized_otherwise)
    if keys := [f"{pair.name} ({pair.stored_as})" for pair in weights]:
        comparison.obstacles.append(
            tr_count(
                "The quantization differs for {count:,} key: {keys}.",
                "The quantization differs for {count:,} keys: {keys}.",
                len(keys),
                keys=text.some(keys, 2),
            )
        )


def _titles(a: Checkpoint, b: Checkpoint, pick_a: str | None, pick_b: str | None) -> tuple[str, str]:
    name_a, name_b = short_names([a.path, b.path])
    return f"{name_a}:{pick_a}" if pick_a else name_a, f"{name_b}:{pick_b}" if pick_b else name_b


def _to_match(checkpoint: Checkpoint, other: Checkpoint) -> Checkpoint:
    whole = with_state_to_match(checkpoint, other)
    if not whole.scatter:
        return whole
    from explorer.formats.folders.distributed.flat_optimizer import flattened_as_in

    return flattened_as_in(other, whole)


def _narrowed(checkpoint: Checkpoint, pick: str | None) -> Checkpoint:
    return replace(checkpoint, root=checkpoint[pick], parts={}) if pick else checkpoint


def _restore_whole_paths(comparison: Comparison, start_a: str, start_b: str) -> None:
    if not start_a and not start_b:
        return

    def under(start: str, placed: PlacedTensor | None) -> PlacedTensor | None:
        return placed._replace(path=join(start, placed.path).rstrip("/")) if placed else None

    for pair in comparison.pairs:
        pair.a, pair.b = under(start_a, pair.a), under(start_b, pair.b)
    comparison.values = [change.under(start_a, start_b) for change in comparison.values]


def _pair_everything(comparison: Comparison) -> None:
    in_a, in_b = _Unpaired(comparison.a), _Unpaired(comparison.b)
    converted = _pair_all_weights(comparison, in_a, in_b)
    optimizers = pair_optimizers(comparison)
    for of_a, of_b in optimizers:
        pairs = pair_state(comparison, of_a, of_b)
        comparison.pairs += pairs
        in_a.remove(pair.a for pair in pairs)
        in_b.remove(pair.b for pair in pairs)
    for model, conversion in converted:
        # Imported here, as below, because most comparisons convert nothing.
        from explorer.analysis.diff.alignment.converted_state import pair_converted_state

        if state := pair_converted_state(comparison, model, conversion, optimizers):
            comparison.pairs += state.pairs
            in_a.remove(state.covered_in_a)
            in_b.remove(state.covered_in_b)
            optimizers.append(state.optimizers)
    _pair_by_path(comparison, in_a, in_b)
    others = _values_outside(comparison, optimizers)
    comparison.values = _comparable_values(comparison, others, bool(converted)) + comparison.values


def _pair_all_weights(
    comparison: Comparison, in_a: _Unpaired, in_b: _Unpaired
) -> list[tuple[StateDict, ConvertedWeights]]:
    """Returns those of A's models whose partner had to be converted, each with that conversion."""
    converted = []
    for a, b in pair_models(state_dicts(comparison.a), state_dicts(comparison.b)):
        if _is_flattened_in(a, b) or _is_flattened_in(b, a):
            continue
        if a.is_average:
            comparison.averages.add(a.path)
        conversion = None
        if crossing := crossing_of_models(comparison, a, b):
            from explorer.analysis.diff.alignment.converted_weights import convert_b

            conversion = convert_b(comparison, a, b, crossing)
        if conversion:
            converted.append((a, conversion))
        pairs = pair_weights(comparison, a, b, conversion)
        comparison.pairs += pairs
        comparison.obstacles += key_obstacles(pairs)
        in_a.remove(zip(map(a.path_of, a.tensors), a.tensors.values(), strict=True))
        in_b.remove(zip(map(b.path_of, b.tensors), b.tensors.values(), strict=True))
    return converted


def _is_flattened_in(nested: StateDict, flat: StateDict) -> bool:
    """A flat file names tensors by their whole paths, and is matched by those."""
    return bool(nested.path) and any(nested.path_of(key) in flat.tensors for key in nested.tensors)


def _pair_by_path(comparison: Comparison, in_a: _Unpaired, in_b: _Unpaired) -> None:
    if not in_a.tensors and not in_b.tensors:
        return
    owners = buffer_owners(comparison.b) | buffer_owners(comparison.a)
    for path in in_a.tensors | in_b.tensors:
        a, b = in_a.get(path), in_b.get(path)
        section, _, name = path.rpartition("/")
        role: Role = "optimizer" if path in owners else "other"
        # OPTIMIZER/state/7/exp_avg with no partner is shown under its optimizer, by its parameter's name.
        if role == "optimizer" and path.count("/") >= 2 and not (a and b):
            section = path.rsplit("/", 3)[0] if path.count("/") > 2 else "optimizer"
            name = f"{owners[path]}.{name}"
        comparison.pairs.append(TensorPair(section, name or tr("(root)"), role, a, b))


def _values_outside(comparison: Comparison, paired: list[tuple[Optimizer, Optimizer]]) -> list[ValueChange]:
    """The paired optimizers' own values have been compared already, by parameter."""
    covered = []
    for optimizers in paired:
        for optimizer in optimizers:
            covered += [optimizer.path] if optimizer.path else ["state", "param_groups"]
    a, b = comparison.a, comparison.b
    return [
        change
        for change in value_changes(a.root, b.root, indexes=(a.index, b.index))
        if not any(is_within(change.a or change.b or "", path) for path in covered)
    ]


def _comparable_values(
    comparison: Comparison, changes: list[ValueChange], was_converted: bool
) -> list[ValueChange]:
    """A value that the other checkpoint could not have had is no difference. It is listed as unread."""
    alone = [change.a or change.b or tr("values") for change in changes if not (change.a and change.b)]
    if not alone:
        return changes
    if was_converted:
        note = tr("Left out, as only one side has it: {paths}.", paths=text.some(alone))
    elif _is_bare_weights(comparison.a) or _is_bare_weights(comparison.b):
        note = tr(
            "One side holds only weights, so the other's {paths} had nothing to be compared with.",
            paths=text.some(alone),
        )
    else:
        return changes
    comparison.aligned.append(note)
    comparison.unread.append(
        Unread(text.some(alone, _MAX_VALUES_NAMED), tr("Only one side has these values."))
    )
    return [change for change in changes if change.a and change.b]


def _is_bare_weights(checkpoint: Checkpoint) -> bool:
    fields = fields_of(checkpoint.root)
    if not fields:
        return False
    return all(isinstance(value, Tensor) or is_name_table(key) for key, value in fields.items())
