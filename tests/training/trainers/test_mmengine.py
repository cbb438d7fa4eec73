"""mmengine's checkpoints, as its real Runner saves them."""

import pytest
import torch

import explorer
from tests.support import Small, train
from tests.training.runs import parts, saved


@pytest.fixture
def mmengine_edited():
    """The saved rate scheduler, and the checkpoint after a new base rate and a split."""
    model, optimizer, _ = parts()
    optimizer["base_param_settings"] = {"params": torch.zeros(1), "lr": 0.05, "initial_lr": 0.1}
    rate = {
        "param_name": "lr",
        "last_step": 1,
        "base_values": [0.1] * 3,
        "_last_value": [0.05] * 3,
        "eta_min": 0.01,
    }
    momentum = {"param_name": "momentum", "last_step": 1, "base_values": [0.9] * 3, "_last_value": [0.9] * 3}
    root = {
        "meta": {},
        "state_dict": model,
        "message_hub": {},
        "optimizer": optimizer,
        "param_schedulers": [rate, momentum],
    }
    explorer.edit(saved(root), "out", lr_now=0.1, split="head.bias")
    return rate, torch.load("out")


def test_a_new_rate_reaches_mmengines_rate_scheduler(mmengine_edited):
    rate, out = mmengine_edited
    moved = {"base_values": [0.2] * 4, "_last_value": [0.1] * 4, "eta_min": 0.02}
    assert out["param_schedulers"][0] == rate | moved


def test_a_new_rate_reaches_mmengines_extra_last_group(mmengine_edited):
    assert mmengine_edited[1]["optimizer"]["base_param_settings"]["initial_lr"] == 0.2


def save_mmengine_ema():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    raw = {"steps": torch.tensor(2), **{f"module.{key}": value for key, value in model.state_dict().items()}}
    held = {"state_dict": Small().state_dict(), "optimizer": optimizer.state_dict(), "ema_state_dict": raw}
    torch.save({"meta": {}, "message_hub": {}, **held}, "in.pth")
    return model


def test_mmengines_ema_state_dict_is_said_to_be_the_raw_weights():
    save_mmengine_ema()
    assert "the raw ones in ema_state_dict" in explorer.info("in.pth")["notes"][0]


def test_mmengines_momentum_scheduler_follows_a_split_but_no_new_rate(mmengine_edited):
    assert mmengine_edited[1]["param_schedulers"][1]["base_values"] == [0.9] * 4


def test_weight_norms_are_those_of_mmengines_raw_weights():
    model = save_mmengine_ema()
    layer = explorer.info("in.pth", layers=True)["optimizers"][0]["layers"][0]
    assert layer["weight_norm"] == pytest.approx(model.backbone[0].weight.norm().item())
