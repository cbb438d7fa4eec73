"""A folder whose every file shows which save it is from."""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file


def save_shards(folder, value, count=4, shards=2):
    Path(folder).mkdir(parents=True)
    names = {f"w{at}": f"model-{at + 1:05}-of-{shards:05}.safetensors" for at in range(shards)}
    for key, name in names.items():
        save_file({key: torch.full((count,), float(value))}, Path(folder, name))
    Path(folder, "model.safetensors.index.json").write_text(json.dumps({"weight_map": names}))
    Path(folder, "config.json").write_text(json.dumps({"save": value}))


def values_of(checkpoint):
    return {float(value) for _, tensor in checkpoint.tensors for value in set(tensor.numpy())}
