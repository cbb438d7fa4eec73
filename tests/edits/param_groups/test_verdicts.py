"""A verdict of "yes" takes evidence."""

import argparse

import pytest
from torch.optim import lr_scheduler as schedule

from tests.support import save_run
from tests.training.runs import adamw_run, holds, stepped, verdicts

EDITS = [{"lr_now": 1e-4}, {"lr_mult": {1: 2}}, {"base_decay": 0.1}, {"set": {"betas": "0.8,0.9"}}]


@pytest.mark.parametrize("edit", EDITS)
def test_a_known_optimizer_with_a_known_scheduler_holds(edit):
    assert holds(save_run("in.pth", *adamw_run(stepped)), **edit) == ["yes"]


@pytest.mark.parametrize("edit", EDITS)
def test_with_no_scheduler_or_trainer_it_depends_on_the_loop(edit):
    (verdict,) = verdicts(save_run("in.pth", *adamw_run()), **edit)
    assert verdict.holds == "depends"
    assert "Look for group[" in verdict.reason


@pytest.mark.parametrize("edit", [*EDITS, {"reset_momentum": 1}, {"set": {"step_size": 1}}])
def test_an_unknown_optimizer_never_gets_a_yes(edit):
    model, optimizer, scheduler = adamw_run(stepped)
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

    (verdict,) = verdicts(save_run("in.pth", *adamw_run(Restarting)), lr_now=0.01)
    assert verdict.holds == "depends"
    assert "max_lr" in verdict.reason


@pytest.mark.parametrize("make", [stepped, lambda optimizer: schedule.LambdaLR(optimizer, lambda step: 1)])
def test_a_rate_that_the_scheduler_did_not_give_shows_a_loop_of_the_scripts_own(make):
    model, optimizer, scheduler = adamw_run(make)
    for group in optimizer.param_groups:
        group["lr"] = 0.0123
    assert holds(save_run("in.pth", model, optimizer, scheduler), lr_now=0.001) == ["depends"]


def test_a_value_of_the_scripts_own_depends_on_the_script():
    path = save_run("in.pth", *adamw_run(stepped), args=argparse.Namespace(patience=3))
    assert holds(path, set={"args/patience": 5}) == ["depends"]
