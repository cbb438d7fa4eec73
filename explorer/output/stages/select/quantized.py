"""Settles whether quantized tensors go into the output as their codes or as their values."""

from dataclasses import replace

from explorer.core.dequantized import Dequantized
from explorer.core.messages import tr, tr_count
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.edits.casting import cast_type
from explorer.formats.quantized import as_stored, dequantized, quantized
from explorer.output.stages.state import ExportState, Route
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.discovery import state_dicts


def choose_codes_or_values(export: ExportState) -> ExportState:
    """The later stages see either codes with their scales, or ordinary tensors."""
    source = export.checkpoint
    if not dequantized(source):
        return export
    if not export.options.dtype:
        # Only torch files hold codes inside an object. For the others, a later stage asks for a dtype.
        stored = as_stored(source, but=lambda one: bool(one.record) and not export.target.holds_torch_tensors)
        return replace(export, source=stored, checkpoint=stored, listed=stored)
    from explorer.formats.quantized.trees import as_unquantized

    weights, state = _gives_weights(export), _gives_state(export)
    listed = as_stored(source, but=lambda tensor: state if tensor.is_state else weights)
    chosen = as_unquantized(listed)
    scales: list[Tensor] = [part for one in dequantized(chosen).values() for part in one.scales]
    export = export.with_omissions(dict.fromkeys(scales, tr("its tensor is written as plain values")))
    return replace(export, source=chosen, checkpoint=chosen, listed=listed)


def _gives_weights(export: ExportState) -> bool:
    """The code of a pickled model goes on expecting its scales."""
    return export.route is not Route.TREE or not any(
        model.is_module and model.quantized for model in state_dicts(export.checkpoint)
    )


def _gives_state(export: ExportState) -> bool:
    """State is never narrowed, so a cast that is meant to save room would make it several times larger.

    The optimizers resume from float32 state, but not from a mixture of that and codes.
    """
    if export.route is Route.TENSOR:
        return True
    coded = {one.codes for one in quantized(export.checkpoint)}
    slots = (slot for optimizer in optimizers(export.checkpoint) for slot in optimizer.slots)
    if any(value in coded for slot in slots for value in slot.state.values() if isinstance(value, Tensor)):
        return False
    return cast_type(export.options.dtype or "") == "float32" or not export.target.holds_torch_tensors


def note_dequantized(export: ExportState, written: set[Tensor]) -> ExportState:
    """`written` has the source's tensors that are in the output."""
    values = [one for one in written if isinstance(one, Dequantized)]
    if count := sum(not one.is_state for one in values):
        export = export.with_notes(
            tr_count(
                "{count:,} quantized weight is written as the values that it stands for, without its scales.",
                "{count:,} quantized weights are written as the values that they stand for, without their "
                "scales.",
                count,
            )
        )
    if export.route is Route.TENSOR or not export.options.dtype:
        return export
    if any(one.is_state for one in values):
        return export.with_warnings(
            tr(
                "The optimizer's low-bit state is written as float32. A run that resumes from it keeps it "
                "so, and needs more memory."
            )
        )
    state = (one for one in dequantized(export.request.sources[0]).values() if one.is_state)
    if cast_type(export.options.dtype) != "float32" and any(one.codes in written for one in state):
        return export.with_notes(
            tr(
                "The optimizer's low-bit state is copied as it is. {dtype} gives its values.",
                dtype=Remedy("dtype", "float32"),
            )
        )
    return export
