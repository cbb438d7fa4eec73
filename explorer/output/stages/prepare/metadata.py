"""Carries a file's text metadata into the output, or says that it has no place there."""

from dataclasses import replace

from explorer.core import text
from explorer.core.messages import tr
from explorer.formats.metadata_keys import COPIED_MASTERS, INFERRED_STATE, ROUND_TRIP_KEY
from explorer.formats.registry import spec_of
from explorer.formats.safetensors.header import FORMAT_TAGS
from explorer.output.stages.state import ExportState

_FORMAT_KEY = "format"
# The user put none of these there, and will not miss them.
_OWN_KEYS = (_FORMAT_KEY, ROUND_TRIP_KEY, INFERRED_STATE, COPIED_MASTERS)


def carry_metadata(export: ExportState) -> ExportState:
    checkpoint, target = export.checkpoint, export.target
    if target.holds_metadata == "none":
        return _without_metadata(export)
    metadata = {}
    if target.holds_metadata == "any" or spec_of(checkpoint.format) is target:
        metadata.update(checkpoint.metadata)
    if export.layouts.output:
        metadata[_FORMAT_KEY] = FORMAT_TAGS[export.layouts.output]
    return export.with_file(replace(export.file, metadata=metadata))


def _without_metadata(export: ExportState) -> ExportState:
    lost = [key for key in export.checkpoint.metadata if key not in _OWN_KEYS]
    if not lost:
        return export
    return export.with_warnings(
        tr(
            "Left out, as {format} has no place for it: the metadata {keys}.",
            format=export.target.title,
            keys=text.some(lost),
        )
    )
