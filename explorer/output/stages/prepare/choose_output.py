"""Settles the output's name and format."""

from dataclasses import replace
from pathlib import Path

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.formats.paddle.specs import PADDLE
from explorer.formats.pytorch.specs import TORCH
from explorer.formats.safetensors.specs import SAFETENSORS
from explorer.formats.spec import Target
from explorer.output.options import ExportOptions
from explorer.output.planning.output_file import OutputFile
from explorer.output.stages.state import ExportState, Route
from explorer.output.targets import target_for, target_named_by
from explorer.storage.locations import is_folder


def writes_folder(out: Path, options: ExportOptions) -> bool:
    return options.model_folder or (options.max_shard_size is not None and target_named_by(out) is None)


def choose_output(export: ExportState) -> ExportState:
    """Adds the first file, which holds nothing yet."""
    path, options = export.request.out, export.options
    if writes_folder(path, options):
        export = replace(export, folder=path)
        target = target_for(path, options.to or SAFETENSORS.name)
        if options.model_folder:
            _require_model_folder(path, target)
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


def _require_model_folder(folder: Path, target: Target) -> None:
    if target_named_by(folder) and not is_folder(folder):
        raise Refused(
            tr(
                "{path} names a folder here, but ends as a file's name does. Leave out the extension, or "
                "export to a file.",
                path=folder,
            )
        )
    if target not in (SAFETENSORS, TORCH, PADDLE):
        raise Refused(
            tr("from_pretrained does not load {format}. Export it to a file instead.", format=target.title)
        )
