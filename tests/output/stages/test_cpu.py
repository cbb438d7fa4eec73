"""A checkpoint from a GPU trains on, on a CPU, after a plain export."""

import pytest
import torch
from torch import nn

import explorer
from tests.support import Small, save_run, tagged, train, two_groups


def gpu_run(name="AdamW", **settings):
    model = Small()
    optimizer = getattr(torch.optim, name)(two_groups(model))
    train(model, optimizer)
    for group in (*optimizer.param_groups, optimizer.defaults):
        group.update(settings)
    return model, optimizer


def resumed(model, optimizer):
    with tagged("cuda:0"):
        save_run("in.pth", model, optimizer)
    notes = explorer.export("in.pth", "out.pth").plan.notes
    optimizer.load_state_dict(torch.load("out.pth")["optimizer"])
    train(model, optimizer)
    return " ".join(notes)


@pytest.mark.parametrize("name", ["Adam", "AdamW", "NAdam", "RAdam", "Adamax", "RMSprop", "ASGD", "Adadelta"])
def test_a_capturable_optimizer_steps(name):
    said = resumed(*gpu_run(name, capturable=True))
    assert "capturable to False" in said
    assert "optimizer/param_groups/1" in said


def test_foreach_with_a_tensor_rate_steps():
    assert "foreach to False" in resumed(*gpu_run(capturable=True, foreach=True, lr=torch.tensor(0.1)))


def test_fused_stays_on_where_the_cpu_can_do_it():
    assert "fused" not in resumed(*gpu_run(capturable=True, fused=True))


def test_fused_channels_last_state_meets_the_right_elements():
    model = nn.Conv2d(3, 2, 2).to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    train(model, optimizer)
    saved = optimizer.state_dict()
    saved["param_groups"][0]["fused"] = True
    torch.save(saved, "in.pth")
    explorer.export("in.pth", "out.pth")
    (plain := nn.Conv2d(3, 2, 2)).load_state_dict(model.state_dict())
    (again := torch.optim.Adam(plain.parameters())).load_state_dict(torch.load("out.pth"))
    train(model, optimizer)
    train(plain, again)
    torch.testing.assert_close(plain.weight, model.weight)


def test_a_pickled_optimizers_defaults_and_devices_are_switched():
    torch.save(gpu_run(capturable=True, device="cuda:1", state_device=torch.device("cuda", 1))[1], "in.pth")
    explorer.export("in.pth", "out.pth")
    optimizer = torch.load("out.pth", weights_only=False)
    for group in (*optimizer.param_groups, optimizer.defaults):
        assert (group["capturable"], group["device"]) == (False, "cpu")
        assert group["state_device"] == torch.device("cpu")


def test_a_pickled_data_parallel_model_runs():
    model = nn.DataParallel(Small())
    model.device_ids, model.src_device_obj, model.module.device = [0, 1], torch.device("cuda:0"), "cuda"
    torch.save(model, "in.pth")
    explorer.export("in.pth", "out.pth")
    loaded = torch.load("out.pth", weights_only=False)
    assert loaded(torch.ones(2, 4, device=loaded.module.device)).shape == (2, 3)


@pytest.fixture
def plan_with_config():
    torch.save({"model": Small().state_dict(), "config": {"device": "cuda"}}, "in.pth")
    return explorer.export("in.pth", "out.pth").plan


def test_the_runs_own_record_of_its_device_is_kept(plan_with_config):
    assert torch.load("out.pth")["config"] == {"device": "cuda"}


def test_the_runs_own_record_of_its_device_is_named(plan_with_config):
    assert "--set config/device=cpu" in plan_with_config.notes[0]


def test_a_setting_that_the_user_gives_is_not_switched():
    explorer.export(save_run("in.pth", *gpu_run(capturable=True)), "out.pth", set={"capturable": True})
    assert torch.load("out.pth")["optimizer"]["param_groups"][0]["capturable"]
