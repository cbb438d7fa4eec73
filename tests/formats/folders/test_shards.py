"""Hugging Face shards and their index."""

import json
from pathlib import Path

import pytest
import torch

import explorer


def shards():
    torch.save({"层.权重": torch.ones(9), "b": torch.zeros(9)}, "in.pt")
    explorer.export("in.pt", "模型.bin", max_shard_size=40)
    return Path("模型.bin.index.json"), json.loads(Path("模型.bin.index.json").read_text())


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_and_a_recipe_read_alike_however_they_were_saved(encoding):
    index, content = shards()
    recipe = {"version": 1, "rename": {"层": "layer"}}
    for path, saved in ((index, content), (Path("recipe.json"), recipe)):
        path.write_text("\n" + json.dumps(saved, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    explorer.export(index, "out.pt", recipe="recipe.json")
    assert list(torch.load("out.pt")) == ["layer.权重", "b"]


@pytest.mark.parametrize(
    ("shard", "cause"),
    [
        *((name, "outside its own folder") for name in ("../in.pt", "/in.pt", "..\\in.pt", "C:in.pt", "")),
        ("other.bin", "folder lacks: other.bin"),
        ("模型-00001-of-00002.bin", "different saves"),
    ],
)
def test_an_index_names_the_shard_that_is_wrong(shard, cause):
    index, content = shards()
    index.write_text(json.dumps({"weight_map": content["weight_map"] | {"b": shard}}))
    with pytest.raises(explorer.Unreadable, match=cause):
        explorer.open(index)
