"""Paddle's optimizers, whose weights are in another file."""

from pathlib import Path

import paddle

import explorer
from explorer.training.optimizers.discovery import optimizers
from tests.training.runs import paddle_run


def test_a_paddle_optimizer_is_recognised_and_named_from_its_other_half():
    model, _ = paddle_run(0.1)
    (found,) = explorer.info("x.pdopt")["optimizers"]
    assert found["kind"] == "Momentum"
    assert found["groups"][0]["params"] == list(model.state_dict())


def test_a_paddle_optimizer_without_its_weights_has_no_names():
    paddle_run(0.1)
    Path("x.pdparams").unlink()
    assert explorer.info("x.pdopt")["optimizers"][0]["groups"][0]["params"] == [None] * 4


def test_paddle_weights_are_listed_without_their_other_half():
    paddle_run(0.1)
    assert explorer.info("x.pdparams")["optimizers"] == []


def test_a_paddle_optimizer_has_no_settings_in_the_tree():
    paddle_run(0.1)
    with explorer.open("x.pdopt") as checkpoint:
        (optimizer,) = optimizers(checkpoint)
        assert not optimizer.saves_groups
        assert optimizer.settings_by_path() == {}


def test_a_paddle_optimizer_gives_its_schedulers_position():
    paddle_run(paddle.optimizer.lr.StepDecay(0.1, 5))
    with explorer.open("x.pdopt") as checkpoint:
        (optimizer,) = optimizers(checkpoint)
        assert optimizer.schedule is checkpoint[optimizer.schedule_path]
        assert optimizer.schedule["last_lr"] == 0.1
