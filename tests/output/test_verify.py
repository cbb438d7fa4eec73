"""A report says what was checked and what a cast lost, and no more than that."""

import argparse
import json
from dataclasses import fields
from pathlib import Path

import pytest
import torch

import explorer
from explorer.output.options import ExportOptions
from explorer.output.recipes import read_recipe
from explorer.output.write import verify_loading


def test_the_framework_must_find_each_value_under_its_own_name(monkeypatch):
    def swapped(*arguments):
        status, output, errors = run(*arguments)
        answer = json.loads(output)
        (a, first), (b, second) = answer["hashes"][0]
        return status, json.dumps(answer | {"hashes": [[[a, second], [b, first]]]}), errors

    run = verify_loading._run
    monkeypatch.setattr(verify_loading, "_run", swapped)
    torch.save({"a": torch.ones(2), "b": torch.zeros(2)}, "in.pth")
    with pytest.raises(explorer.WriteFailed, match="loads other values for a, b"):
        explorer.export("in.pth", "out.npz", verify=True)


def test_verify_counts_what_it_did_not_compare():
    tied = torch.ones(2)
    saved = {"model": {"a": tied, "b": tied}, "steps": [torch.zeros(1)], "sparse": torch.eye(2).to_sparse()}
    torch.save(saved | {"args": argparse.Namespace(mean=torch.ones(3))}, "in.pth")
    _, compared, loaded = explorer.export("in.pth", "out.pth", verify=True).checks
    assert "not in a tensor were not compared" in compared
    assert "the same values in 4 of its 5 tensors" in loaded
    assert "1 tensor by value alone" in loaded


def test_verify_loads_float8_beside_an_object():
    torch.save({"w": torch.ones(2).to(torch.float8_e4m3fn), "args": argparse.Namespace()}, "in.pth")
    assert "same values in its 1 tensor" in explorer.export("in.pth", "out.pth", verify=True).checks[2]


@pytest.mark.parametrize(
    "tensor",
    [
        torch.tensor([[0.1, torch.nan], [-torch.inf, 1e-40]]),
        torch.tensor([0.1, 3e30]).bfloat16(),
        torch.tensor([0.1, 6e-8]).half(),
        torch.tensor([2**63 - 1, -3]),
        torch.tensor([True, False]),
        torch.tensor(0.1, dtype=torch.float64),
    ],
)
def test_verify_reads_a_csv_file_back(tensor):
    torch.save(tensor, "in.pth")
    assert "Compared every value" in explorer.export("in.pth", "out.csv", verify=True).checks[0]


@pytest.mark.parametrize("content", [b"1\n3\n", b"1\n", b"1\n2\n3\n", b"1\nx\n"])
def test_a_wrong_csv_file_never_takes_its_name(content, monkeypatch):
    monkeypatch.setattr("explorer.formats.numpy.csv.write_csv", lambda tensor, write: write(content))
    torch.save(torch.tensor([1, 2]), "in.pth")
    with pytest.raises(explorer.WriteFailed, match="failed its check"):
        explorer.export("in.pth", "out.csv", verify=True)


def test_files_that_were_not_read_back_are_named():
    torch.save({name: torch.ones(100) for name in "ab"}, "in.pth")
    checks = explorer.export("in.pth", "m.safetensors", max_shard_size=500).checks
    assert checks[-1] == "Written, but not read back: m.safetensors.index.json."


@pytest.mark.parametrize("out", ["out.pth", "out.safetensors"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_a_cast_names_and_counts_the_values_that_become_zero(out, dtype, ckpt):
    weight = torch.ones(300_000, dtype=dtype)
    weight[[0, 7, 200_000]], weight[1] = -1e-9, 0
    torch.save({"fc.weight": weight, "fc.bias": torch.zeros(2)}, "in.pth")
    printed = ckpt("export", "in.pth", "-o", out, "--dtype", "float16").out
    assert "Warning: Too small for float16, and now 0: 3 values, in fc.weight (3 of 300,000)." in printed


def test_a_dead_channel_does_not_stop_a_cast_but_is_named():
    torch.save({"bn.weight": torch.ones(3), "bn.running_var": torch.tensor([1e-9, 1, 2])}, "in.pth")
    warnings = explorer.export("in.pth", "out.pth", dtype="float16").plan.warnings
    assert warnings == ["Too small for float16, and now 0: 1 value, in bn.running_var (1 of 3)."]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("bn.running_var", [1e-9, 1e-9, 1]),
        ("bn._variance", [1e-9]),
        ("obs_rms.var", [1e-9, 1, 1]),
        ("fc.weight.exp_avg_sq", [1e-9, 1, 1]),
        ("fc.weight", [1e-9, 1e-9, 1e-7, 0, 0, 0]),
    ],
)
def test_a_cast_that_would_empty_a_tensor_or_a_second_moment_is_refused(name, values):
    torch.save({name: torch.tensor(values)}, "in.pth")
    with pytest.raises(explorer.Refused, match=f"{name} holds values that are too small .* Choose bfloat16"):
        explorer.export("in.pth", "out.safetensors", dtype="float16")
    assert not Path("out.safetensors").exists()


def test_a_cast_from_float64_to_float32_is_watched_too():
    torch.save({"fc.weight": torch.tensor([1e-60], dtype=torch.float64)}, "in.pth")
    with pytest.raises(explorer.Refused, match="too small for float32"):
        explorer.export("in.pth", "out.pth", dtype="float32")


def test_a_stored_recipe_opens_whole():
    recipe = Path(__file__).with_name("fixtures") / "recipe_version_1.json"
    stored = json.loads(recipe.read_text())
    del stored["version"]
    options = ExportOptions(**read_recipe(recipe))
    found = {one.name: getattr(options, one.name) for one in fields(options) if one.name in stored}
    assert json.loads(json.dumps(found)) == stored | {"like": str(recipe.parent / stored["like"])}
