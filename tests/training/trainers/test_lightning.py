"""Lightning's checkpoints, as its real Trainer saves them."""

import pytest

import explorer
from tests.support import save_run
from tests.training.runs import adamw_run, changed, parts, saved, stepped, verdicts


def lightning(*runs, schedulers):
    progress = {
        "epoch_progress": {"total": {"ready": 2, "completed": 1}, "current": {"ready": 2, "completed": 1}}
    }
    return saved(
        {
            "epoch": 1,
            "pytorch-lightning_version": "2.6",
            "state_dict": runs[0][0],
            "loops": {"fit_loop": progress},
            "optimizer_states": [run[1] for run in runs],
            "lr_schedulers": [runs[number][2] for number in schedulers],
        }
    )


def test_one_of_several_optimizers_must_be_chosen(ckpt):
    source = lightning(parts(0.1), parts(0.2), schedulers=[1])
    error = ckpt("edit", source, "-o", "out", "--base-lr", "1", status=2).err
    assert "--optimizer optimizer_states/1" in error


def test_a_lightning_scheduler_follows_the_optimizer_whose_rates_it_has():
    source = lightning(parts(0.1), parts(0.2), schedulers=[1])
    assert changed(source, optimizer="optimizer_states/1", lr_now=0.2)["lr_schedulers/0/base_lrs/0"] == 0.4


def test_a_lightning_scheduler_does_not_follow_another_optimizer():
    source = lightning(parts(0.1), parts(0.2), schedulers=[1])
    paths = changed(source, optimizer="optimizer_states/0", lr_now=1)
    assert not any("lr_schedulers" in path for path in paths)


def test_a_lightning_scheduler_that_fits_two_optimizers_is_asked_about():
    source = lightning(parts(), parts(), schedulers=[1])
    with pytest.raises(explorer.ChoiceNeeded, match="--scheduler lr_schedulers/0 or --scheduler none"):
        changed(source, optimizer="optimizer_states/1", base_lr=1)


def test_a_chosen_lightning_scheduler_follows_the_edit():
    source = lightning(parts(), parts(), schedulers=[1])
    paths = changed(source, optimizer="optimizer_states/1", scheduler="lr_schedulers/0", lr_now=1)
    assert "lr_schedulers/0/base_lrs/0" in paths


def test_lightning_epoch_reaches_the_loop_that_restores_it():
    assert (
        changed(lightning(parts(), schedulers=[0]), set={"epoch": 5})[
            "loops/fit_loop/epoch_progress/current/completed"
        ]
        == 5
    )


def test_lightnings_weight_averaging_may_overrule_the_rate():
    beside = {"pytorch-lightning_version": "2.6", "callbacks": {"StochasticWeightAveraging": {}}}
    (verdict,) = verdicts(save_run("in.ckpt", *adamw_run(stepped), **beside), lr_mult={1: 2})
    assert verdict.holds == "depends"
    assert "swa_lrs" in verdict.reason
