"""Turns a plan for one file of weights into a plan for shards and their index."""

from dataclasses import replace
from pathlib import Path

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.formats.folders import shards
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import OutputFile, Plan
from explorer.output.targets import JSON, SAFETENSORS, TORCH, target_named_by

FOLDER_NAMES = {"safetensors": "model.safetensors", "torch": "pytorch_model.bin"}


def writes_folder(out: Path, options: ExportOptions) -> bool:
    return options.max_shard_size is not None and target_named_by(out) is None


def shard(plan: Plan, limit: int) -> None:
    file = plan.files[0]
    flat = isinstance(file.root, dict) and all(isinstance(value, Tensor) for value in file.root.values())
    if file.target not in (TORCH, SAFETENSORS) or not flat:
        raise Refused(
            tr(
                "Only bare weights in safetensors or PyTorch files can be sharded. Add {weights_only}.",
                weights_only=Remedy("weights_only", True),
            )
        )
    plan.sharded_as = file.path
    parts = shards.split(file.root, limit)
    if len(parts) == 1:
        return
    named = {shards.shard_name(file.path, number, len(parts)): part for number, part in enumerate(parts)}
    plan.files = [replace(file, path=file.path.with_name(name), root=part) for name, part in named.items()]
    plan.files.append(OutputFile(shards.index_path(file.path), JSON, shards.index_of(named)))
