"""A cast says which values became 0, and is refused if too many did."""

from pathlib import Path

import pytest
import torch

import explorer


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
