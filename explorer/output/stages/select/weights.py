"""Selects one model's weights, free of everything else that the checkpoint holds."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from explorer.core.derived import Packed, Retagged
from explorer.core.objects import Ordered
from explorer.core.tensor import PLAIN, Encoded, Storage, StoredTensor, Tensor
from explorer.output.stages.select import edits
from explorer.output.stages.select.model import account_for_the_rest, choose_model
from explorer.output.stages.select.set_values import require_written
from explorer.output.stages.state import ExportState
from explorer.training.weights.name_table import remove_name_table


def select_weights(export: ExportState) -> ExportState:
    checkpoint, options = export.checkpoint, export.options
    dropped = edits.dropped_paths(checkpoint, options)
    model = choose_model(checkpoint, options.pick, dropped)
    weights = edits.edited_weights(checkpoint, model, options)
    require_written(export.changes, lambda change: any(change.new is one for one in weights.tensors.values()))
    entries = _compacted(edits.cast_weights(weights.holder, options.dtype))
    if export.target.framework == "paddle":
        root = entries
    else:
        root = Ordered(entries)
        root.state = weights.holder.state
        remove_name_table(root)
    return account_for_the_rest(export.with_root(root), checkpoint, model, dropped)


def _compacted(weights: dict[Any, Any]) -> dict[Any, Any]:
    """Plain tensors, each with no more storage than it needs. Tied weights stay tied."""
    # Views that each cover a whole storage in their own order, such as a weight tied to its transpose.
    covering: dict[Storage, set[Hashable]] = defaultdict(set)
    for value in weights.values():
        if (
            isinstance(value, StoredTensor)
            and value.nbytes == value.storage.nbytes
            and 0 not in value.strides
        ):
            covering[value.storage].add((value.shape, value.strides))

    def compact(tensor: Tensor) -> Tensor:
        if isinstance(tensor, Encoded):
            return tensor.with_traits(PLAIN) if tensor.traits.parameter or tensor.traits.subclass else tensor
        if not isinstance(tensor, StoredTensor):
            return Packed(tensor)
        views = covering.get(tensor.storage, ())
        if (tensor.shape, tensor.strides) not in views or not (tensor.contiguous or len(views) > 1):
            return Packed(tensor, "compact")
        traits = PLAIN._replace(conjugate=tensor.traits.conjugate, negative=tensor.traits.negative)
        return tensor if tensor.traits == traits else Retagged(tensor, traits)

    return {key: compact(value) if isinstance(value, Tensor) else value for key, value in weights.items()}
