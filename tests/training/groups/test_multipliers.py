"""Which base the groups are multiples of, and that multipliers read back as they were set."""

import argparse

import pytest
import torch

import explorer
from tests.support import assert_same, save_run, tagged, three_group_run, train
from tests.training.runs import adamw_run, stepped
from tests.training.schedules import ALL, save_after, start, warm_up


def multipliers(path, key="lr_mult"):
    return [group[key] for group in explorer.info(path)["optimizers"][0]["groups"]]


@pytest.mark.parametrize(
    ("head", "beside"),
    [
        ({"lr_mult": 1.0}, {}),
        ({"lr_scale": 1.0}, {}),
        ({}, {"args": argparse.Namespace(lr=1.0, lr_backbone=0.1)}),
        ({}, {"hyper_parameters": {"learning_rate": 1.0}}),
        ({}, {"config": {"SOLVER": {"BASE_LR": 1.0}}}),
        ({}, {"state_dict": {}, "meta": {"config": "optimizer = dict(type='AdamW',\n    lr=1.0)"}}),
    ],
)
def test_the_base_is_the_one_that_the_file_stores(head, beside):
    assert multipliers(save_run("in.pth", *adamw_run(lr=1.0, **head), **beside)) == [0.1, 1]


def test_a_saved_config_that_fits_no_group_is_passed_over():
    assert multipliers(save_run("in.pth", *adamw_run(lr=1.0), args=argparse.Namespace(lr=0.3))) == [1, 10]


def test_a_noted_multiplier_that_the_script_has_since_overruled_is_passed_over():
    model, optimizer, _ = adamw_run()
    explorer.edit(save_run("in.pth", model, optimizer), "out.pth", lr_mult={0: 0.1})
    optimizer.load_state_dict(torch.load("out.pth")["optimizer"])
    optimizer.param_groups[1]["lr"] = 0.05
    assert multipliers(save_run("later.pth", model, optimizer)) == [1, 5]


def test_a_decay_multiplier_on_the_largest_group_reads_back():
    explorer.edit(save_run("in.pth", *adamw_run()), "out.pth", decay_mult={"backbone": 0.1})
    assert multipliers("out.pth", "decay_mult") == [0.1, 1]


@pytest.mark.parametrize("setting", ["lr_mult", "decay_mult"])
def test_all_but_one_group_can_be_set_to_zero_in_one_edit(setting):
    explorer.edit(save_run("in.pth", *adamw_run(stepped)), "out.pth", **{setting: {"*": 0, "head": 2}})
    assert multipliers("out.pth", setting) == [0, 2]


def test_a_split_that_makes_another_group_the_largest_keeps_the_multipliers():
    path = save_run("in.pth", *adamw_run(lr=1.0))
    explorer.edit(path, "out.pth", split=["backbone.0.*", "backbone.1.*", "backbone.2.bias"])
    assert multipliers("out.pth") == [1, 10, 1, 1, 1]


def test_one_rate_for_all_groups_is_the_new_base():
    explorer.edit(save_run("in.pth", *adamw_run(lr=1.0)), "out.pth", set={"lr": 0.02})
    assert multipliers("out.pth") == [1, 1]
    assert explorer.info("out.pth")["optimizers"][0]["base_lr"] == 0.02


@pytest.fixture(scope="module")
def three_groups(tmp_path_factory):
    model, optimizer = three_group_run()
    train(model, optimizer)
    path = tmp_path_factory.mktemp("three_groups") / "in.pth"
    with tagged("cuda:0"):
        save_run(path, model, optimizer, epoch=3)
    return path


def test_each_groups_multipliers_are_shown(three_groups, ckpt):
    (found,) = ckpt("info", three_groups, "--json").json["optimizers"]
    shown = [(len(group["params"]), group["lr_mult"], group["decay_mult"]) for group in found["groups"]]
    assert shown == [(88, 1, 1), (4, 1, 1), (1, 10, 1)]


def test_a_multiplier_changes_only_what_was_asked(three_groups, ckpt):
    changes = ckpt("edit", three_groups, "-o", "out.pth", "--lr-mult", "2=5", "--json").json["changes"]
    assert changes == [{"path": "optimizer/param_groups/2/lr", "old": 1.0, "new": 0.5}]
    expected = torch.load(three_groups, map_location="cpu")
    expected["optimizer"]["param_groups"][2]["lr"] = 0.5
    assert_same(torch.load("out.pth", map_location="cpu"), expected)


def test_an_edit_keeps_the_device_tags(three_groups):
    explorer.edit(three_groups, "out.pth", lr_mult={2: 5})
    assert {tensor["device"] for tensor in explorer.info("out.pth")["tensors"]} == {"cuda:0"}


def test_setting_a_multiplier_again_changes_nothing(three_groups, ckpt):
    explorer.edit(three_groups, "out.pth", lr_mult={2: 5})
    assert ckpt("edit", "out.pth", "-o", "again.pth", "--lr-mult", "2=5", "--json").json["changes"] == []


@pytest.mark.parametrize("name", [name for name in ALL if name not in ("SWA", "Plateau")])
@pytest.mark.parametrize("multipliers", [{0: 0.1}, {0: 0}, {1: 7}, {0: 0.5, 1: 0.5}, {0: 3, 1: 0.1}])
def test_multipliers_read_back_after_a_resume_and_setting_them_again_changes_nothing(name, multipliers):
    explorer.edit(save_after(5, ALL[name]), "out.pth", lr_mult=multipliers)
    model, optimizer, scheduler = start(ALL[name])
    saved = torch.load("out.pth")
    optimizer.load_state_dict(saved["optimizer"])
    scheduler.load_state_dict(saved["scheduler"])
    train(model, optimizer, 4, scheduler)
    for path in ("out.pth", save_run("later.pth", model, optimizer, scheduler)):
        groups = explorer.info(path)["optimizers"][0]["groups"]
        assert {number: groups[number]["lr_mult"] for number in multipliers} == pytest.approx(multipliers)
        assert explorer.edit(path, "again.pth", lr_mult=multipliers, dry_run=True).plan.edited.changes == []


@pytest.mark.parametrize("edit", ["--lr-mult 1=5", "--set 1:initial_lr=0.5"])
def test_at_lr_zero_a_multiplier_reads_back(edit, ckpt):
    ckpt("edit", save_after(0, warm_up), "-o", "out.pth", *edit.split())
    assert multipliers("out.pth")[1] == 5
