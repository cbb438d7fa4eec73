"""Other libraries' optimizers, which borrow torch's keys for rules of their own."""

import copy

import pytest
import torch

import explorer
from tests.support import Small, save_run, train, two_groups

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]


def last_move(model, optimizer, seed=9):
    before = model.head.weight.detach().clone()
    train(model, optimizer, 1, seed=seed)
    return (model.head.weight.detach() - before).norm().item()


def prodigy(**settings):
    from prodigyopt import Prodigy

    model = Small()
    optimizer = Prodigy(two_groups(model), d0=1e-3, growth_rate=1.0, **settings)
    train(model, optimizer, 4)
    return model, optimizer


@pytest.mark.parametrize("corrected", [False, True])
def test_prodigys_update_size_is_that_of_its_last_real_step(corrected):
    model, optimizer = prodigy(use_bias_correction=corrected)
    moved = last_move(model, optimizer)
    layer = explorer.info(save_run("in.pth", model, optimizer), layers=True)["optimizers"][0]["layers"][-2]
    assert layer["update_norm"] == pytest.approx(moved, rel=1e-2)


def test_prodigy_refuses_unequal_rates():
    with pytest.raises(explorer.Refused, match="different rates"):
        explorer.edit(save_run("in.pth", *prodigy()), "out.pth", lr_mult={1: 0.5})


def test_prodigy_steps_on_with_a_frozen_group():
    model, optimizer = prodigy()
    save_run("in.pth", model, optimizer)
    explorer.edit("in.pth", "out.pth", lr_mult={0: 0})
    optimizer.load_state_dict(torch.load("out.pth")["optimizer"])
    assert last_move(model, optimizer) > 0


def schedule_free(model):
    from schedulefree import AdamWScheduleFree

    optimizer = AdamWScheduleFree(two_groups(model), 0.01)
    optimizer.train()
    return optimizer


def test_a_reset_schedule_free_group_steps_like_a_new_one():
    optimizer = schedule_free(model := Small())
    train(model, optimizer, 20)
    explorer.edit(save_run("in.pth", model, optimizer), "out.pth", reset_momentum="head")
    twin = copy.deepcopy(model)
    optimizer.load_state_dict(torch.load("out.pth")["optimizer"])
    assert last_move(model, optimizer) == pytest.approx(last_move(twin, schedule_free(twin)))


def test_schedule_free_weights_in_train_mode_are_said_not_to_be_the_ones_to_evaluate():
    optimizer = schedule_free(model := Small())
    train(model, optimizer)
    report = explorer.export(save_run("in.pth", model, optimizer), "out.pth", weights_only=True)
    assert "not the weights to evaluate" in " ".join(report.plan.warnings)


def test_schedule_free_weights_in_eval_mode_need_no_note():
    optimizer = schedule_free(model := Small())
    train(model, optimizer)
    optimizer.eval()
    assert explorer.info(save_run("in.pth", model, optimizer))["notes"] == []


def test_the_code_offered_for_adafactors_relative_step_scales_the_step():
    from transformers.optimization import Adafactor

    optimizer = Adafactor(two_groups(model := Small()))
    train(model, optimizer)
    with pytest.raises(explorer.WouldNotHold, match="relative_step") as refusal:
        explorer.edit(save_run("in.pth", model, optimizer), "out.pth", lr_now=1e-3)
    exec(refusal.value.code, {"optimizer": optimizer})
    size = model.head.weight.detach().square().mean().sqrt().item()
    assert last_move(model, optimizer) == pytest.approx(1e-3 * size * 15**0.5, rel=0.2)
