"""Setting a hyperparameter or another plain value."""

import pytest
import torch
from torch import optim

import explorer
from tests.support import Small, assert_same, files_here, save_run, train
from tests.training.schedules import ALL, save_after


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--lr-mult 0=abc", "not a number"),
        ("--lr-mult 0=nan", "finite"),
        ("--lr-mult 0=-1", "negative"),
        ("--base-lr inf", "finite"),
        ("--lr-mult 7=1", "no group 7"),
        ("--lr-mult neck.*=1", "matches no group"),
        ("--lr-mult 3", "not of the form"),
        ("--set betas=0.9,1", "not including, 1"),
        ("--set betas=0.9", "takes 2 values"),
        ("--set 0:momentum=0.9", "no setting called momentum"),
        ("--set epoch=2.5", "whole number"),
        ("--set tag=b", "meta/tag"),
        ("--set model=1", "not a plain value"),
        ("--set T_max=0", "1 or more"),
        ("--drop-group 0-1", "at least one group"),
        ("--optimizer model --base-lr 1", "no optimizer at model"),
        ("", "No edit was given"),
    ],
)
def test_a_bad_edit_is_refused_and_writes_nothing(arguments, cause, run, ckpt):
    assert cause in ckpt("edit", "in.pth", "-o", "out.pth", *arguments.split(), status=2).err
    assert files_here() == ["in.pth"]


def test_values_keep_their_types(run, ckpt):
    sets = (
        "epoch=1e1",
        "meta/tag=007",
        "meta/ok=no",
        "head:betas=(0.8, 0.9)",
        "optimizer/param_groups/0/betas/1=0.5",
        "eps=1e-6",
    )
    ckpt("edit", "in.pth", "-o", "out.pth", *(word for one in sets for word in ("--set", one)))
    saved = torch.load("out.pth")
    assert_same([saved["epoch"], saved["meta"]], [10, {"tag": "007", "ok": False}])
    assert [(group["betas"], group["eps"]) for group in saved["optimizer"]["param_groups"]] == [
        ((0.9, 0.5), 1e-6),
        ((0.8, 0.9), 1e-6),
    ]


@pytest.mark.parametrize(
    ("kind", "setting"), [("Adam", {"amsgrad": True}), ("RMSprop", {"centered": True, "momentum": 0.9})]
)
def test_switching_a_setting_on_adds_the_buffer_that_it_needs(kind, setting):
    model = Small()
    optimizer = getattr(optim, kind)(model.parameters())
    train(model, optimizer)
    explorer.edit(save_run("in.pth", model, optimizer), "out.pth", set=setting)
    optimizer.load_state_dict(torch.load("out.pth")["optimizer"])
    train(model, optimizer)
    buffers = [value for value in optimizer.state[model.head.weight].values() if value.ndim]
    assert len({buffer.data_ptr() for buffer in buffers}) == 3
    assert model.head.weight.isfinite().all()


@pytest.mark.parametrize("setting", ["betas=0.5", "betas=", "optimizer/param_groups/0/betas/0=5"])
def test_betas_held_as_a_list_are_checked_like_any_others(ckpt, setting):
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    optimizer.param_groups[0]["betas"] = [0.9, 0.99]
    save_run("in.pth", model, optimizer)
    assert "betas" in ckpt("edit", "in.pth", "-o", "out.pth", "--set", setting, status=2).err


def test_cycled_momentum_is_not_saved_as_if_it_would_hold(ckpt):
    error = ckpt(
        "edit", save_after(5, ALL["OneCycle"]), "-o", "out.pth", "--set", "momentum=0.5", status=2
    ).err
    assert "cycle_momentum = False" in error
