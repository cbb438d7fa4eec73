"""Selects the tensor for a format that holds only one."""

from explorer.core.errors import Refused
from explorer.core.messages import joined, tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.edits.casting import cast_weight
from explorer.formats.pickles.arrays import as_array
from explorer.output.stages.state import ExportState

_UNUSABLE_OPTIONS = ("strip_prefix", "drop", "keep", "rename", "layout", "like", "layer", "set")


def select_tensor(export: ExportState) -> ExportState:
    options = export.options
    if unusable := [Remedy(name) for name in _UNUSABLE_OPTIONS if getattr(options, name)]:
        raise Refused(
            tr(
                "{format} holds one tensor as the source has it, so it cannot take {options}. Name the "
                "tensor with {pick}, or export to .npz.",
                format=export.target.title,
                options=joined(tr(", "), unusable),
                pick=Remedy("pick"),
            )
        )
    tensor = _picked_tensor(export)
    cast = cast_weight(tensor, options.dtype, options.pick or tr("The tensor")) if options.dtype else None
    export = export.with_root(cast or tensor).with_default_omission(tr("not picked"))
    note = export.target.note_on(tensor)
    return export.with_notes(note) if note else export


def _picked_tensor(export: ExportState) -> Tensor:
    checkpoint, pick, title = export.checkpoint, export.options.pick, export.target.title
    if pick is None:
        if len(checkpoint.tensors) == 1:
            return checkpoint.tensors[0][1]
        raise Refused(
            tr(
                "{format} holds one tensor. Name it with {pick}, as in {example}",
                format=title,
                pick=Remedy("pick"),
                example=Remedy("pick", blank=next(iter(checkpoint), "PATH")),
            )
        )
    value = checkpoint[pick]
    tensor = value if isinstance(value, Tensor) else as_array(value)
    if tensor is None:
        raise Refused(tr("{path} is not a tensor, and {format} holds exactly one.", path=pick, format=title))
    return tensor
