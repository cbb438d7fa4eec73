"""Of two models with the same layers, which one the optimizer trains."""

import pytest
import torch

import explorer
from tests.support import Small, train


def twins(trained, other, optimizer="optimizer"):
    """The untrained twin comes first in the file."""
    model = Small()
    adam = torch.optim.Adam(model.parameters())
    train(model, adam)
    torch.save(
        {other: Small().state_dict(), trained: model.state_dict(), optimizer: adam.state_dict()}, "in.pth"
    )
    return model


def states_left(*globs):
    explorer.export("in.pth", "out.pth", drop=globs, force=True)
    return len(torch.load("out.pth")["optimizer"]["state"])


@pytest.mark.parametrize(("trained", "other"), [("student", "teacher"), ("model", "ema"), ("b", "a")])
def test_dropping_the_other_twin_keeps_the_state(trained, other):
    twins(trained, other)
    assert states_left(f"{other}/*") == 8


def test_dropping_a_layer_of_the_trained_twin_clears_its_state():
    twins("student", "teacher")
    assert states_left("student/head.*") == 6


def test_dropping_a_layer_of_the_untrained_twin_keeps_the_state():
    twins("student", "teacher")
    assert states_left("teacher/head.*") == 8


def test_where_either_twin_may_be_the_trained_one_a_layer_cannot_go_from_just_one():
    twins("b", "a")
    with pytest.raises(explorer.Refused, match="trains a or b"):
        states_left("a/head.*")


def test_a_layer_that_goes_from_both_twins_loses_its_state():
    twins("b", "a")
    assert states_left("head.*") == 6


@pytest.mark.parametrize(
    "names",
    [("student", "teacher"), ("q_net", "q_net_target"), ("critic_2", "critic_1", "critic_2_optimizer")],
)
def test_weight_norms_are_those_of_the_trained_twin(names):
    model = twins(*names)
    layer = explorer.info("in.pth", layers=True)["optimizers"][0]["layers"][0]
    assert layer["weight_norm"] == pytest.approx(model.backbone[0].weight.norm().item())


def test_no_weight_norm_is_given_where_either_twin_may_be_the_trained_one():
    twins("b", "a")
    layer = explorer.info("in.pth", layers=True)["optimizers"][0]["layers"][0]
    assert layer["weight_norm"] is None
    assert layer["momentum_norm"] > 0
