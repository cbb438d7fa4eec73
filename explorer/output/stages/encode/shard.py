"""Splits a file of weights into shards and their index."""

from dataclasses import replace

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.formats.folders import splitting
from explorer.formats.json_files import JSON
from explorer.output.planning.output_file import OutputFile
from explorer.output.stages.state import ExportState


def shard(export: ExportState) -> ExportState:
    if export.options.max_shard_size is None:
        return export
    limit = splitting.parse_size(export.options.max_shard_size)
    # Each model of a pipeline has shards of its own.
    whole = export.files if export.is_whole_pipeline else (export.file,)
    files = tuple(one for file in whole for one in _sharded(file, limit))
    return replace(export, sharded_as=export.file.path, files=files + export.files[len(whole) :])


def _sharded(file: OutputFile, limit: int) -> list[OutputFile]:
    is_flat = isinstance(file.root, dict) and all(isinstance(value, Tensor) for value in file.root.values())
    if file.target.name_in_folder is None or not is_flat:
        raise Refused(
            tr(
                "Only bare weights in safetensors or PyTorch files can be sharded. Add {weights_only}.",
                weights_only=Remedy("weights_only", True),
            )
        )
    parts = splitting.split(file.root, limit)
    if len(parts) == 1:
        return [file]
    named = {splitting.shard_name(file.path, number, len(parts)): part for number, part in enumerate(parts)}
    files = [replace(file, path=file.path.with_name(name), root=part) for name, part in named.items()]
    index = OutputFile(splitting.index_path(file.path), JSON, splitting.index_of(named))
    return [*files, index]
