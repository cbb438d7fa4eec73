"""An edit reaches the files of every rank, or is refused."""

import json
from pathlib import Path

import pytest
import torch

import explorer
from tests.formats.folders.deepspeed.saves import (
    inner_optimizer,
    model_file,
    optimizer_file,
    rank_optimizers,
    rewrite,
    save_zero,
    small_run,
)
from tests.formats.folders.deepspeed.test_reader import random_run, state_by_name, whole
from tests.servers.web import serving
from tests.support import assert_same

both_stages = pytest.mark.parametrize("stage", [2, 3])
WARMUP = {"type": "WarmupLR", "params": {"warmup_max_lr": 0.1, "warmup_min_lr": 0}}


def model_files(run):
    return [torch.load(path, map_location="cpu") for path in sorted(Path(run).glob("*/*model_states.pt"))]


def rates(run):
    return [[group["lr"] for group in one["param_groups"]] for one in rank_optimizers(run)]


def under_trainer(base_lrs=(0.1, 0.2)):
    folder = small_run(scheduler=None)
    state = {"base_lrs": list(base_lrs), "last_epoch": 2, "_last_lr": [0.8 * rate for rate in base_lrs]}
    torch.save(state | {"lr_lambdas": [None] * len(base_lrs)}, "run/scheduler.pt")
    Path("run/trainer_state.json").write_text(json.dumps({"global_step": 2, "log_history": []}))
    return folder


@both_stages
def test_a_rate_reaches_every_rank_and_every_scheduler(stage):
    small_run(stage=stage)
    explorer.edit("run", "out", peak_lr=0.05)
    assert rates("out") == [pytest.approx([0.04, 0.08])] * 3
    assert {tuple(one["lr_scheduler"]["base_lrs"]) for one in model_files("out")} == {(0.05, 0.1)}


@both_stages
def test_an_edit_of_settings_leaves_every_tensor_as_it_was(stage):
    small_run(stage=stage)
    explorer.edit("run", "out", set={"eps": 1e-6, "global_steps": 40})
    before, after = whole("run"), whole("out")
    assert_same(after["model"], before["model"])
    assert_same(after["optimizer"]["state"], before["optimizer"]["state"])


def test_a_counter_reaches_every_model_file():
    small_run(stage=3, epoch=1)
    explorer.edit("run", "out", set={"epoch": 5})
    assert [one["epoch"] for one in model_files("out")] == [5] * 3


def test_each_rank_keeps_the_state_that_is_its_own():
    rewrite(
        small_run(stage=3, data={"seed": 0, "pass": 1}) / model_file(1),
        lambda saved: saved["data"].update(seed=1),
    )
    explorer.edit("run", "out", set={"data/pass": 2})
    assert [one["data"] for one in model_files("out")] == [{"seed": seed, "pass": 2} for seed in (0, 1, 0)]


def test_an_edit_in_place_keeps_the_other_saves():
    small_run(steps=1)
    small_run()
    explorer.edit("run/latest", "run", peak_lr=0.05, force=True)
    assert [first for first, _ in rates("run")] == pytest.approx([0.09] * 3 + [0.04] * 3)


def test_saving_over_a_save_of_more_ranks_leaves_none_of_them():
    small_run()
    small_run("out", ranks=4)
    explorer.edit("run", "out", peak_lr=0.05, force=True)
    assert not Path("out/global_step2", optimizer_file(3)).exists()


def test_a_new_rate_ends_a_disagreement():
    rewrite(
        small_run() / optimizer_file(1),
        lambda saved: inner_optimizer(saved)["param_groups"][0].update(lr=9.0),
    )
    explorer.edit("run", "out", peak_lr=0.05)
    assert rates("out") == [pytest.approx([0.04, 0.08])] * 3


def test_the_trainers_scheduler_is_edited_with_the_ranks():
    under_trainer()
    explorer.edit("run", "out", peak_lr=0.05)
    assert torch.load("out/scheduler.pt")["base_lrs"] == [0.05, 0.1]


def test_a_scheduler_that_counts_a_removed_group_is_edited_too():
    under_trainer(base_lrs=(0.1, 0.2, 0.3))
    explorer.edit("run", "out", peak_lr=0.05)
    assert torch.load("out/scheduler.pt")["base_lrs"] == [0.05, 0.1, 0.3]


def test_a_tag_alone_takes_no_rate_that_the_scheduler_above_it_would_overrule():
    with pytest.raises(explorer.Refused, match=r"scheduler\.pt, outside this folder"):
        explorer.edit(under_trainer(), "out", lr_now=0.05)


@pytest.mark.parametrize(
    ("config", "edit", "change"),
    [
        ({"scheduler": WARMUP}, {"lr_now": 0.04}, '"warmup_max_lr": 0.05'),
        ({"scheduler": WARMUP}, {"base_lr": 0.16}, '"warmup_max_lr": 0.2'),
        ({"scheduler": WARMUP}, {"lr_mult": {1: 1}}, '"warmup_max_lr": [0.1, 0.05]'),
        (
            {"scheduler": {"type": "WarmupCosineLR"}, "optimizer": {"params": {"lr": 0.1}}},
            {"lr_now": 0.04},
            '"lr": 0.05',
        ),
        ({"scheduler": {"type": "OneCycle"}}, {"set": {"betas": (0.8, 0.9)}}, '"cycle_momentum": false'),
        ({}, {"lr_now": 0.04}, "0.5, 0.5"),
    ],
)
def test_what_deepspeeds_scheduler_overrules_is_refused_with_the_config_change(config, edit, change):
    small_run(ranks=1, config=config, lr_scheduler={"last_batch_iteration": 1})
    with pytest.raises(explorer.WouldNotHold) as caught:
        explorer.edit("run", "out", **edit)
    assert change in caught.value.code


def test_an_export_is_free_of_deepspeeds_scheduler():
    small_run(config={"scheduler": WARMUP}, lr_scheduler={"last_batch_iteration": 1})
    explorer.export("run", "whole.pt")
    assert explorer.edit("whole.pt", "out.pt", lr_now=0.04).written


@pytest.mark.parametrize(
    "edit",
    [{"lr_mult": {"head.bias": 0.1}}, {"merge": "0,1"}, {"drop_group": 1}, {"one_group_each": True}],
    ids=str,
)
def test_regrouping_is_refused(edit):
    small_run(ranks=1)
    with pytest.raises(explorer.WouldNotHold, match="only with the groups that it saved"):
        explorer.edit("run", "out", **edit)


@both_stages
def test_a_whole_group_starts_afresh_on_every_rank(stage):
    small_run(stage=stage)
    explorer.edit("run", "out", reset_momentum="head")
    assert [list(one["state"]) for one in rank_optimizers("out")] == [[0]] * 3


def test_a_part_of_a_group_that_shares_its_step_cannot_start_afresh():
    small_run(ranks=1)
    with pytest.raises(explorer.Refused, match="--reset-momentum 1"):
        explorer.edit("run", "out", reset_momentum="head.bias")


@both_stages
def test_sgd_forgets_the_momentum_of_one_parameter_across_ranks(stage):
    small_run(stage=stage, ranks=5, kind=torch.optim.SGD, settings={"momentum": 0.9})
    explorer.edit("run", "out", reset_momentum="backbone.2.weight")
    expected = state_by_name(whole("run")["optimizer"])
    expected["backbone.2.weight"]["momentum_buffer"].zero_()
    assert_same(state_by_name(whole("out")["optimizer"]), expected)


@pytest.mark.parametrize("seed", [1, 7, 9, 11])
def test_a_new_buffer_is_cut_as_deepspeed_cuts_it(seed):
    model, optimizer, layout = random_run(seed)
    save_zero("run", model, optimizer, **layout)
    explorer.edit("run", "out", set={"amsgrad": True})
    states = [state for one in rank_optimizers("out") for state in one["state"].values()]
    assert_same([state["max_exp_avg_sq"] for state in states], [state["exp_avg_sq"] for state in states])


def test_one_parameter_cannot_have_a_step_of_its_own():
    small_run(ranks=1)
    with pytest.raises(explorer.Refused, match="for all of them or for none"):
        explorer.edit("run", "out", set={"optimizer/state/0/step": 7})


@pytest.mark.parametrize("dropped", ["model/head.bias", "optimizer", "global_steps"])
def test_what_a_resume_needs_cannot_be_dropped(dropped):
    small_run(ranks=1)
    with explorer.open("run") as checkpoint:
        holder, _, key = dropped.rpartition("/")
        root = {name: dict(one) if name == "model" else one for name, one in checkpoint.root.items()}
        del (root[holder] if holder else root)[key]
        with pytest.raises(explorer.Refused, match="whole checkpoint"):
            checkpoint.scatter(root)


def test_a_new_peak_is_the_peak_in_the_config_change():
    scheduler = {"type": "WarmupDecayLR", "params": {"warmup_max_lr": [0.1, 0.2]}}
    small_run(ranks=1, config={"scheduler": scheduler}, lr_scheduler={"last_batch_iteration": 1})
    for path in Path("run").glob("*/*optim_states.pt"):
        rewrite(path, lambda saved: [one.pop("initial_lr") for one in inner_optimizer(saved)["param_groups"]])
    with pytest.raises(explorer.WouldNotHold) as caught:
        explorer.edit("run", "out", peak_lr=0.05)
    assert '"warmup_max_lr": [0.05, 0.1]' in caught.value.code


def test_the_present_rate_does_not_pass_for_a_peak_that_only_the_config_had():
    small_run(ranks=1, config={"scheduler": WARMUP}, lr_scheduler={"last_batch_iteration": 1})
    explorer.export("run", "whole.pt")
    with pytest.raises(explorer.Refused, match="--lr-now"):
        explorer.edit("whole.pt", "out.pt", peak_lr=0.05)


def test_a_save_on_a_web_server_is_copied_with_what_a_resume_reads():
    under_trainer()
    torch.save({}, "run/rng_state_0.pth")
    torch.save({}, "run/rng_state_1.pth")
    with serving() as server:
        assert explorer.check(f"{server.url}/run/").healthy
        report = explorer.edit(f"{server.url}/run/", "out", peak_lr=0.05)
    assert {path.name for path in Path("out").iterdir()} == {path.name for path in Path("run").iterdir()}
    assert "cannot be listed" in report.plan.warnings[0]


def test_a_trainers_emptied_tag_does_not_resume():
    for path in under_trainer().iterdir():
        path.unlink()
    torch.save({"weight": torch.ones(2)}, "run/pytorch_model.bin")
    assert "global_step*" in [one["path"] for one in explorer.check("run").findings]
