"""Selects a checkpoint's whole tree, or the part of it that the options leave."""

from dataclasses import replace

from explorer.core import tree
from explorer.core.compare import Change
from explorer.core.messages import tr
from explorer.core.tensor import Tensor
from explorer.formats.pickles.arrays import arrays_to_keep
from explorer.output.stages.select import edits
from explorer.output.stages.select.set_values import require_written
from explorer.output.stages.state import ExportState


def select_tree(export: ExportState) -> ExportState:
    selected, notes = edits.edited_tree(export.checkpoint, export.options)
    if export.changes:
        _require_changes_written(export)
    if export.options.pick is not None:
        export = export.with_default_omission(tr("not picked, or dropped"))
    return replace(export, checkpoint=selected).with_root(selected.root).with_notes(*notes)


def _require_changes_written(export: ExportState) -> None:
    dropped = edits.dropped_paths(export.checkpoint, export.options)
    pick = (export.options.pick or "").strip("/")
    picked = [tree.join(part, pick).rstrip("/") for part in ("", *export.checkpoint.parts)]

    def is_written(change: Change) -> bool:
        if dropped.covers(change.path) or not any(tree.is_within(change.path, path) for path in picked):
            return False
        return export.target.holds == "tree" or isinstance(change.new, Tensor)

    require_written(export.changes, is_written)


def keep_arrays(export: ExportState) -> ExportState:
    """A pickle lists its NumPy arrays as tensors, but its script may expect arrays from torch.load."""
    source = export.source
    if export.target.framework != "torch" or not any(tensor.traits.origin for _, tensor in source.tensors):
        return export
    arrays = arrays_to_keep(export.file.root, beside_torch_tensors=source.format.framework == "torch")
    if not arrays:
        return export

    def as_it_was(value: object) -> object:
        return value.traits.origin if isinstance(value, Tensor) and value in arrays else None

    export = export.with_omissions(dict.fromkeys(arrays, tr("written as the NumPy array that it was")))
    return export.with_root(tree.clone(export.file.root, as_it_was))
