"""Paddle's float32 master weights are what a conversion writes, by every route."""

import paddle
import pytest
import torch
from safetensors.torch import load_file

import explorer
from tests.paddle_runs import masters_of, trained


@pytest.fixture
def master():
    model, optimizer = trained(dtype="bfloat16")
    paddle.save(model.state_dict(), "x.pdparams")
    paddle.save(optimizer.state_dict(), "x.pdopt")
    return torch.tensor(masters_of(model, optimizer)["fc2.weight"].T)


def converted(**options):
    explorer.export("x.pdparams", "out.pth", **options)
    saved = torch.load("out.pth")
    return saved.get("model", saved)["fc2.weight"]


@pytest.mark.parametrize("options", [{}, {"weights_only": True}, {"drop": "x.pdopt/LR_Scheduler"}])
def test_the_masters_are_written(master, options):
    assert torch.equal(converted(**options), master)


def test_the_masters_go_into_a_flat_format(master):
    explorer.export("x.pdparams", "out.safetensors", layout="torch")
    assert torch.equal(load_file("out.safetensors")["fc2.weight"], master)


@pytest.mark.parametrize("weights_only", [False, True])
def test_a_cast_starts_from_the_masters(master, weights_only):
    assert torch.equal(converted(dtype="float16", weights_only=weights_only), master.half())


def test_dropping_the_masters_gives_the_saved_weights(master):
    assert converted(drop="master_weights").dtype == torch.bfloat16


def test_weights_that_were_changed_since_are_exported_as_they_are(master):
    weights = paddle.load("x.pdparams")
    weights["fc2.weight"].set_value(paddle.ones([6, 6], "bfloat16"))
    paddle.save(weights, "x.pdparams")
    assert converted(weights_only=True).eq(1).all()


def test_plain_sgd_has_masters_and_nothing_else(master):
    paddle.save({"master_weights": paddle.load("x.pdopt")["master_weights"]}, "x.pdopt")
    assert torch.equal(converted(set={"lr": 0.1}), master)


def test_an_optimizer_alone_says_that_its_masters_are_left_out(master, ckpt):
    paddle.save(paddle.load("x.pdopt"), "alone.pdopt")
    outcome = ckpt("export", "alone.pdopt", "-o", "out.pth", "--like", "x.pdparams")
    assert "Left out: the master weights" in outcome.out + outcome.err
