"""Tensors take the dtypes, names and files that the format needs."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import explorer
from tests.output.runs import Tied
from tests.support import Small, assert_same, save_run


@pytest.fixture
def tied_run():
    model = Tied()
    return save_run("in.pth", model, torch.optim.SGD(model.parameters(), 0.1), epoch=3)


@pytest.mark.parametrize("lost", ["optimizer, epoch", "_metadata", "model/head.weight = model/embed.weight"])
def test_what_safetensors_cannot_hold_is_listed_before_writing(lost, tied_run, ckpt):
    printed = ckpt("export", tied_run, "-o", "out.SafeTensors").out
    assert lost in printed[: printed.index("Wrote")]


def test_clean_weights_in_safetensors_load_strictly(tied_run, ckpt):
    ckpt("export", tied_run, "-o", "clean.safetensors", "--weights-only")
    Tied().load_state_dict(load_file("clean.safetensors"), strict=True)


@pytest.mark.parametrize("value", [torch.ones(2, dtype=torch.complex128), torch.eye(2).to_sparse()])
def test_a_tensor_that_safetensors_cannot_hold_is_refused(value, ckpt):
    torch.save({"w": torch.ones(2), "odd": value}, "odd.pth")
    assert "cannot hold" in ckpt("export", "odd.pth", "-o", "odd.safetensors", status=2).err


@pytest.mark.parametrize("target", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("source", ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn"])
def test_casts_round_as_torch_does(source, target):
    generator = torch.Generator().manual_seed(0)
    values = torch.randn(50_000, generator=generator, dtype=torch.float64) * 10.0 ** torch.randint(
        -45, 2, (50_000,), generator=generator
    )
    ties = torch.tensor([1 + 2**-8 + 2**-30, 1 + 2**-11 + 2**-30, 1 + 2**-8, -0.0], dtype=torch.float64)
    weight = torch.cat([values, ties, torch.tensor([torch.inf][: source != "float8_e4m3fn"])]).to(
        getattr(torch, source)
    )
    torch.save({"weight": weight}, "in.pth")
    explorer.export("in.pth", "out.pth", dtype=target)
    assert_same(torch.load("out.pth")["weight"], weight.to(getattr(torch, target)))


@pytest.mark.parametrize("target", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("source", ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn"])
class TestACastOfARun:
    @pytest.fixture
    def before_and_after(self, source, target):
        weight = torch.randn(5).to(getattr(torch, source))
        state = {
            "state": {0: {"step": torch.tensor(70_001.0), "exp_avg_sq": torch.full((2,), 1e-20)}},
            "param_groups": [{"params": [0]}],
        }
        model = {"a.weight": weight, "b.weight": weight[:], "count": torch.tensor(70_001)}
        torch.save({"model": model, "optimizer": state}, "in.pth")
        explorer.export("in.pth", "out.pth", dtype=target)
        return torch.load("in.pth"), torch.load("out.pth")

    def test_tied_weights_are_cast_as_one(self, before_and_after, target):
        before, after = (run["model"] for run in before_and_after)
        assert_same(after["a.weight"], before["a.weight"].to(getattr(torch, target)))
        assert after["a.weight"].data_ptr() == after["b.weight"].data_ptr()

    def test_integers_and_optimizer_state_are_left_alone(self, before_and_after):
        before, after = before_and_after
        assert_same(after["model"]["count"], before["model"]["count"])
        assert_same(after["optimizer"], before["optimizer"])


def test_every_float16_tie_rounds_as_in_torch():
    halves = torch.arange(0x7C00, dtype=torch.int16).view(torch.float16).float()
    ties = (halves[:-1] + halves[1:]) / 2
    weight = torch.stack([ties, -ties, ties.nextafter(halves[:-1]), ties.nextafter(halves[1:])]).t()
    torch.save({"weight": weight}, "in.pth")
    explorer.export("in.pth", "out.pth", dtype="float16")
    assert torch.equal(torch.load("out.pth")["weight"].view(torch.int16), weight.half().view(torch.int16))


@pytest.mark.parametrize(
    ("name", "load"), [("model.safetensors", load_file), ("pytorch_model.bin", torch.load)]
)
class TestShards:
    @pytest.fixture(autouse=True)
    def weights(self, in_scratch_folder, name, load):
        weights = Small().state_dict()
        torch.save(weights, "in.pth")
        Path("hub").mkdir()
        explorer.export("in.pth", Path("hub", name), max_shard_size="0.2kB")
        return dict(weights)

    @pytest.fixture
    def index(self, weights, name):
        return json.loads(Path("hub", name + ".index.json").read_text())

    def test_the_index_has_their_total_size(self, weights, index):
        assert index["metadata"]["total_size"] == sum(value.nbytes for value in weights.values())

    def test_they_follow_their_index(self, weights, index, load):
        assert len(set(index["weight_map"].values())) == 3
        assert_same({key: load(Path("hub", file))[key] for key, file in index["weight_map"].items()}, weights)

    def test_they_open_as_one(self, weights):
        explorer.export("hub", "whole.pth")
        assert_same(torch.load("whole.pth"), weights)

    def test_one_that_is_missing_is_named(self, index):
        missing = index["weight_map"]["head.bias"]
        Path("hub", missing).unlink()
        with pytest.raises(explorer.Unreadable, match=missing):
            explorer.open("hub")
