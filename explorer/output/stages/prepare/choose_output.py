"""Settles the output's name and format."""

from dataclasses import replace
from pathlib import Path

from explorer.formats.safetensors.specs import SAFETENSORS
from explorer.output.options import ExportOptions
from explorer.output.planning.output_file import OutputFile
from explorer.output.stages.state import ExportState, Route
from explorer.output.targets import target_for, target_named_by


def writes_folder(out: Path, options: ExportOptions) -> bool:
    return options.max_shard_size is not None and target_named_by(out) is None


def choose_output(export: ExportState) -> ExportState:
    """Adds the first file, which holds nothing yet."""
    path, options = export.request.out, export.options
    if writes_folder(path, options):
        export = replace(export, folder=path)
        target = target_for(path, options.to or SAFETENSORS.name)
        # A format that has no such name is refused when it comes to sharding.
        path = path / (target.name_in_folder or "model")
    else:
        target = target_for(path, options.to)
    if target.holds == "tensor":
        route = Route.TENSOR
    elif options.weights_only:
        route = Route.WEIGHTS
    else:
        route = Route.TREE
    return replace(export, files=(OutputFile(path, target, None),), route=route)
