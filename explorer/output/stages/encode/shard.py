"""Splits one file of weights into shards and their index."""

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
    file, limit = export.file, splitting.parse_size(export.options.max_shard_size)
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
        return replace(export, sharded_as=file.path)
    named = {splitting.shard_name(file.path, number, len(parts)): part for number, part in enumerate(parts)}
    files = [replace(file, path=file.path.with_name(name), root=part) for name, part in named.items()]
    index = OutputFile(splitting.index_path(file.path), JSON, splitting.index_of(named))
    return replace(export, sharded_as=file.path, files=(*files, index))
