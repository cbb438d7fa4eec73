"""Carries a file's text metadata into the output, or says that it has no place there."""

from dataclasses import replace

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.tree import is_within
from explorer.formats.metadata_keys import COPIED_MASTERS, INFERRED_STATE, ROUND_TRIP_KEY
from explorer.formats.registry import spec_of
from explorer.formats.safetensors.header import FORMAT_TAGS
from explorer.output.stages.state import ExportState
from explorer.training.weights.discovery import state_dicts

_FORMAT_KEY = "format"
# The user put none of these there, and will not miss them.
_OWN_KEYS = (_FORMAT_KEY, ROUND_TRIP_KEY, INFERRED_STATE, COPIED_MASTERS)


def carry_metadata(export: ExportState) -> ExportState:
    checkpoint, target = _holder(export), export.target
    if target.holds_metadata == "none":
        return _without_metadata(export, checkpoint)
    metadata = {}
    if target.holds_metadata == "any" or spec_of(checkpoint.format) is target:
        metadata.update(checkpoint.metadata)
    if export.layouts.output:
        metadata[_FORMAT_KEY] = FORMAT_TAGS[export.layouts.output]
    return export.with_file(replace(export.file, metadata=metadata))


def _holder(export: ExportState) -> Checkpoint:
    """Of a checkpoint in parts, the one that the output is taken from. It may hold a LoRA's scale."""
    checkpoint, options = export.checkpoint, export.options
    if not checkpoint.parts or not (options.weights_only or options.pick):
        return checkpoint
    paths = [options.pick.strip("/")] if options.pick else [model.path for model in state_dicts(checkpoint)]
    holders = [
        part for name, part in checkpoint.parts.items() if any(is_within(path, name) for path in paths)
    ]
    return holders[0] if len(holders) == 1 else checkpoint


def _without_metadata(export: ExportState, checkpoint: Checkpoint) -> ExportState:
    lost = [key for key in checkpoint.metadata if key not in _OWN_KEYS]
    if not lost:
        return export
    return export.with_warnings(
        tr(
            "Left out, as {format} has no place for it: the metadata {keys}.",
            format=export.target.title,
            keys=text.some(lost),
        )
    )
