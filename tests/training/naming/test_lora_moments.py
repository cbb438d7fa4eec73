"""Adapters of equal shapes, told apart by their moments."""

import random
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from tests.training.naming.folders import save_folder
from tests.training.runs import names_in

PREFIX = "base_model.model.model.layers"


def lora_run(roles, rank=8, steps=3, lr=1e-2, seed=0, spoil=None):
    """Its folder, and its names in order."""
    torch.manual_seed(seed)
    layers = [f"{PREFIX}.{at}.self_attn.{role}_proj" for at in range(2) for role in roles]
    weights = {}
    for layer in layers:
        weights[f"{layer}.lora_A.weight"] = (torch.randn(rank, 16) / 4).requires_grad_()
        weights[f"{layer}.lora_B.weight"] = torch.zeros(16, rank, requires_grad=True)
    base, parameters = torch.randn(len(layers), 16, 16) / 4, list(weights.values())
    optimizer = torch.optim.AdamW(parameters, lr)
    for _ in range(steps):
        hidden = inputs = torch.randn(8, 16)
        for frozen, a, b in zip(base, parameters[::2], parameters[1::2], strict=True):
            hidden = hidden + torch.tanh(hidden @ (frozen + b @ a).T)
        optimizer.zero_grad()
        (hidden - inputs.flip(1)).square().mean().backward()
        optimizer.step()
    for state in optimizer.state.values() if spoil is not None else ():
        state["exp_avg"].fill_(spoil)
    shapes = {key: weight.shape for key, weight in weights.items()}
    folder = save_folder(shapes, [[]], {}, weights="adapter_model.safetensors")
    save_file({key: weight.detach() for key, weight in weights.items()}, folder / "adapter_model.safetensors")
    torch.save(optimizer.state_dict(), folder / "optimizer.pt")
    return folder, list(weights)


@pytest.mark.parametrize("roles", ["qv", "vq", "ovkq"])
def test_the_moments_show_the_order(roles):
    folder, names = lora_run(roles)
    assert names_in(folder) == names


def test_the_moments_never_show_a_wrong_order():
    for seed in range(20):
        rng = random.Random(seed)
        roles = rng.sample("qkv", rng.randint(2, 3))
        how = rng.choice([1, 2, 4, 8]), rng.choice([1, 2, 8, 40]), rng.choice([1e-4, 1e-1]), seed
        folder, names = lora_run(roles, *how)
        assert all(ours in (None, true) for ours, true in zip(names_in(folder), names, strict=True)), seed


@pytest.mark.parametrize("value", [0.0, float("nan"), float("inf")])
def test_moments_that_show_nothing_leave_the_names_open(value):
    assert set(names_in(lora_run("qv", spoil=value)[0])) == {None}


@pytest.mark.parametrize(
    ("base", "roles"), [("meta-llama/Llama-2-7b-hf", "qv"), ("facebook/xglm-564M", "vq")]
)
def test_the_name_of_the_base_model_shows_the_order(base, roles):
    folder, names = lora_run(roles, spoil=0.0)
    Path(folder, "adapter_config.json").write_text(f'{{"base_model_name_or_path": "{base}"}}')
    assert names_in(folder) == names
