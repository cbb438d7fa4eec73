""" "Yes" takes evidence. What would overrule an edit is refused, with code that works."""

import argparse
from pathlib import Path

import paddle
import pytest
import torch
from paddle.optimizer import lr as paddle_lr
from torch.optim import lr_scheduler as schedule

import explorer
from tests.support import Small, save_run, train, two_groups


def run(scheduler=None, kind=torch.optim.AdamW, **head):
    model = Small()
    optimizer = kind(two_groups(model, **head), 0.1, weight_decay=0.01)
    made = scheduler(optimizer) if scheduler else None
    train(model, optimizer, 3, made)
    return model, optimizer, made


def verdicts(path, **edit):
    return explorer.edit(path, "out.pth", force=True, **edit).plan.edited.verdicts


def holds(path, **edit):
    return [verdict.holds for verdict in verdicts(path, **edit)]


def stepped(optimizer):
    return schedule.StepLR(optimizer, 2)


EDITS = [{"lr_now": 1e-4}, {"lr_mult": {1: 2}}, {"base_decay": 0.1}, {"set": {"betas": "0.8,0.9"}}]


@pytest.mark.parametrize("edit", EDITS)
def test_a_known_optimizer_with_a_known_scheduler_holds(edit):
    assert holds(save_run("in.pth", *run(stepped)), **edit) == ["yes"]


@pytest.mark.parametrize("edit", EDITS)
def test_with_no_scheduler_or_trainer_it_depends_on_the_loop(edit):
    (verdict,) = verdicts(save_run("in.pth", *run()), **edit)
    assert verdict.holds == "depends"
    assert "Look for group[" in verdict.reason


@pytest.mark.parametrize("edit", [*EDITS, {"reset_momentum": 1}, {"set": {"step_size": 1}}])
def test_an_unknown_optimizer_never_gets_a_yes(edit):
    model, optimizer, scheduler = run(stepped)
    for state in optimizer.state.values():
        state["slow_copy"] = state["exp_avg"].clone()
    assert holds(save_run("in.pth", model, optimizer, scheduler), **edit) == ["depends"]


def test_a_scheduler_that_only_borrows_torchs_keys_is_not_taken_for_torchs():
    class Restarting(schedule.LRScheduler):
        gamma, max_lr = None, None

        def __init__(self, optimizer):
            self.gamma, self.max_lr = 1.0, 0.1
            super().__init__(optimizer)

        def get_lr(self):
            return [self.max_lr for _ in self.base_lrs]

    (verdict,) = verdicts(save_run("in.pth", *run(Restarting)), lr_now=0.01)
    assert verdict.holds == "depends"
    assert "max_lr" in verdict.reason


@pytest.mark.parametrize("make", [stepped, lambda optimizer: schedule.LambdaLR(optimizer, lambda step: 1)])
def test_a_rate_that_the_scheduler_did_not_give_shows_a_loop_of_the_scripts_own(make):
    model, optimizer, scheduler = run(make)
    for group in optimizer.param_groups:
        group["lr"] = 0.0123
    assert holds(save_run("in.pth", model, optimizer, scheduler), lr_now=0.001) == ["depends"]


def test_a_value_of_the_scripts_own_depends_on_the_script():
    path = save_run("in.pth", *run(stepped), args=argparse.Namespace(patience=3))
    assert holds(path, set={"args/patience": 5}) == ["depends"]


def test_the_code_offered_for_a_nanogpt_loop_gives_the_multiplier():
    model, optimizer, _ = run()
    with pytest.raises(explorer.WouldNotHold, match="nanoGPT") as refusal:
        verdicts(save_run("in.pt", model, optimizer, model_args={}, iter_num=3), lr_mult={0: 0.5})
    exec(refusal.value.code, {"optimizer": optimizer})
    assert [group["lr"] for group in optimizer.param_groups] == [0.05, 0.1]


@pytest.mark.parametrize(
    ("beside", "advice"),
    [
        ({"optimizer_history": [{}]}, "--lr multiplied by 0.1"),
        ({"ds_version": "0.20", "ds_config": {"scheduler": {"type": "WarmupLR"}}}, "warmup_max_lr"),
        (
            {"state_dict": {}, "meta": {"config": "lr_config = dict(\n    policy='OneCycle', max_lr=0.1)\n"}},
            "max_lr",
        ),
    ],
)
def test_a_trainer_that_takes_its_rates_from_its_config_is_refused(beside, advice):
    with pytest.raises(explorer.WouldNotHold, match=advice):
        verdicts(save_run("in.pth", *run(), **beside), lr_now=0.01)
    assert not Path("out.pth").exists()


@pytest.mark.parametrize(
    ("meta", "expected"),
    [
        ({"epoch": 1}, "depends"),
        ({"mmcv_version": "1.5"}, "depends"),
        ({"mmcv_version": "1.5", "config": "lr_config = dict(policy='step', step=[3])"}, "yes"),
        ({"mmcv_version": "1.5", "config": "lr_config = dict(policy='poly', min_lr=0.0)"}, "yes"),
        (
            {"mmcv_version": "1.5", "config": "lr_config = dict(policy='poly', min_lr=0.0001)"},
            "approximately",
        ),
    ],
)
def test_mmcv_holds_as_far_as_its_saved_config_shows(meta, expected):
    model, optimizer, _ = run(stepped)
    torch.save(
        {"meta": meta, "state_dict": model.state_dict(), "optimizer": optimizer.state_dict()}, "in.pth"
    )
    assert holds("in.pth", lr_mult={1: 2}) == [expected]


def test_lightnings_weight_averaging_may_overrule_the_rate():
    beside = {"pytorch-lightning_version": "2.6", "callbacks": {"StochasticWeightAveraging": {}}}
    (verdict,) = verdicts(save_run("in.ckpt", *run(stepped), **beside), lr_mult={1: 2})
    assert verdict.holds == "depends"
    assert "swa_lrs" in verdict.reason


def test_a_script_with_lr_scale_is_not_taken_for_timm():
    assert holds(save_run("in.pth", *run(lr_scale=1.0)), lr_mult={1: 2}) == ["depends"]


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
    assert multipliers(save_run("in.pth", *run(lr=1.0, **head), **beside)) == [0.1, 1]


def test_a_saved_config_that_fits_no_group_is_passed_over():
    assert multipliers(save_run("in.pth", *run(lr=1.0), args=argparse.Namespace(lr=0.3))) == [1, 10]


def test_a_noted_multiplier_that_the_script_has_since_overruled_is_passed_over():
    model, optimizer, _ = run()
    explorer.edit(save_run("in.pth", model, optimizer), "out.pth", lr_mult={0: 0.1})
    optimizer.load_state_dict(torch.load("out.pth")["optimizer"])
    optimizer.param_groups[1]["lr"] = 0.05
    assert multipliers(save_run("later.pth", model, optimizer)) == [1, 5]


def test_a_decay_multiplier_on_the_largest_group_reads_back():
    explorer.edit(save_run("in.pth", *run()), "out.pth", decay_mult={"backbone": 0.1})
    assert multipliers("out.pth", "decay_mult") == [0.1, 1]


@pytest.mark.parametrize("setting", ["lr_mult", "decay_mult"])
def test_all_but_one_group_can_be_set_to_zero_in_one_edit(setting):
    explorer.edit(save_run("in.pth", *run(stepped)), "out.pth", **{setting: {"*": 0, "head": 2}})
    assert multipliers("out.pth", setting) == [0, 2]


def test_a_split_that_makes_another_group_the_largest_keeps_the_multipliers():
    path = save_run("in.pth", *run(lr=1.0))
    explorer.edit(path, "out.pth", split=["backbone.0.*", "backbone.1.*", "backbone.2.bias"])
    assert multipliers("out.pth") == [1, 10, 1, 1, 1]


def test_one_rate_for_all_groups_is_the_new_base():
    explorer.edit(save_run("in.pth", *run(lr=1.0)), "out.pth", set={"lr": 0.02})
    assert multipliers("out.pth") == [1, 1]
    assert explorer.info("out.pth")["optimizers"][0]["base_lr"] == 0.02


PADDLE_SCHEDULERS = {
    "warm-up": lambda: paddle_lr.LinearWarmup(paddle_lr.CosineAnnealingDecay(0.1, 20, 0.01), 5, 0.001, 0.1),
    "piecewise": lambda: paddle_lr.PiecewiseDecay([4, 8], [0.1, 0.05, 0.01]),
    "one cycle": lambda: paddle_lr.OneCycleLR(0.1, 30),
    "linear": lambda: paddle_lr.LinearLR(0.1, 9),
    "constant": lambda: 0.1,
}


def paddle_steps(optimizer, weight, count, scheduler=None):
    """How far each step moves a weight whose gradient is 1."""
    moves = []
    for _ in range(count):
        before = weight.numpy().ravel()[0]
        weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        moves.append(float(before - weight.numpy().ravel()[0]))
        if isinstance(scheduler, paddle_lr.LRScheduler):
            scheduler.step()
    return moves


@pytest.mark.parametrize("name", PADDLE_SCHEDULERS)
def test_the_code_offered_for_a_paddle_rate_scales_every_later_step(name):
    runs = []
    for _ in range(2):
        scheduler, weight = PADDLE_SCHEDULERS[name](), paddle.nn.Linear(1, 1).bias
        optimizer = paddle.optimizer.Momentum(scheduler, 0.0, parameters=[weight])
        paddle_steps(optimizer, weight, 3, scheduler)
        runs.append((optimizer, weight, 9, scheduler))
    paddle.save(optimizer.state_dict(), "x.pdopt")
    with pytest.raises(explorer.WouldNotHold) as refusal:
        explorer.edit("x.pdopt", "y.pdopt", lr_now=optimizer.get_lr() / 4)
    exec(refusal.value.code, {"optimizer": optimizer, "scheduler": scheduler})
    assert paddle_steps(*runs[1]) == pytest.approx([move / 4 for move in paddle_steps(*runs[0])], rel=1e-3)


@pytest.mark.parametrize(
    "kind", ["Momentum", "Adam", "AdamW", "Adamax", "Adagrad", "Adadelta", "RMSProp", "NAdam"]
)
def test_reset_paddle_parameters_step_like_new_ones(kind):
    def build():
        with paddle.utils.unique_name.guard():
            model = paddle.nn.Linear(1, 1)
            model.bias.set_value(paddle.zeros([1]))
            settings = {"beta2": 0.98} if "Adam" in kind else {}
            optimizer = getattr(paddle.optimizer, kind)(0.1, parameters=[model.bias], **settings)
            return optimizer, model.bias, paddle_steps(optimizer, model.bias, 4)

    optimizer, weight, fresh = build()
    paddle.save(optimizer.state_dict(), "x.pdopt")
    explorer.edit("x.pdopt", "y.pdopt", reset_momentum="*")
    optimizer.set_state_dict(paddle.load("y.pdopt"))
    weight.set_value(paddle.zeros([1]))
    assert paddle_steps(optimizer, weight, 4) == pytest.approx(fresh, rel=1e-5)


def test_an_optimizer_that_counts_steps_in_its_groups_is_reset_by_whole_groups():
    model, optimizer, _ = run(step=3)
    path = save_run("in.pth", model, optimizer)
    with pytest.raises(explorer.Refused, match="counts steps for all of group 1"):
        explorer.edit(path, "out.pth", reset_momentum="head.bias")
    explorer.edit(path, "out.pth", reset_momentum="head")
    assert torch.load("out.pth")["optimizer"]["param_groups"][1]["step"] == 0
