"""Turns a plan for one file of weights into a plan for shards and their index."""

from dataclasses import replace

from explorer.core.errors import NeedsBareWeights
from explorer.core.tensor import Tensor
from explorer.formats import shards
from explorer.output.plan import OutputFile, Plan
from explorer.output.targets import JSON, SAFETENSORS, TORCH

FOLDER_NAMES = {"safetensors": "model.safetensors", "torch": "pytorch_model.bin"}


def shard(plan: Plan, limit: int) -> None:
    file = plan.files[0]
    flat = isinstance(file.root, dict) and all(isinstance(value, Tensor) for value in file.root.values())
    if file.target not in (TORCH, SAFETENSORS) or not flat:
        raise NeedsBareWeights(
            "Only bare weights in safetensors or PyTorch files can be sharded. Add --weights-only."
        )
    index = file.path.with_name(file.path.name + shards.INDEX_SUFFIX)
    parts = shards.split(file.root, limit)
    if len(parts) == 1:
        plan.superseded = [index]
        return
    named = {shards.shard_name(file.path, number, len(parts)): part for number, part in enumerate(parts)}
    plan.files = [replace(file, path=file.path.with_name(name), root=part) for name, part in named.items()]
    plan.files.append(OutputFile(index, JSON, shards.index_of(named)))
    plan.superseded = [file.path]
