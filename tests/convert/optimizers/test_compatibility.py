"""Torch optimizers that Paddle cannot go on from, or not without an answer."""

import paddle
import pytest
import torch

import explorer
from tests.support import Small, files_here, save_run, train


@pytest.fixture(
    params=[("ASGD", {}), ("Adafactor", {}), ("Adagrad", {"lr_decay": 0.1}), ("Adam", {"maximize": True})],
    ids=str,
)
def without_equivalent(request):
    name, arguments = request.param
    model = Small()
    optimizer = getattr(torch.optim, name)(model.parameters(), **arguments)
    train(model, optimizer)
    return save_run("in.pth", model, optimizer)


def test_an_optimizer_without_equivalent_is_refused_offering_weights_only(without_equivalent):
    with pytest.raises(explorer.Refused, match="--weights-only"):
        explorer.export(without_equivalent, "out.pdparams")
    assert files_here() == ["in.pth"]


def test_the_weights_beside_an_optimizer_without_equivalent_convert_alone(without_equivalent):
    explorer.export(without_equivalent, "out.pdparams", weights_only=True)
    assert files_here() == ["in.pth", "out.pdparams"]


@pytest.fixture
def old_adam():
    model = Small()
    optimizer = torch.optim.AdamW(model.parameters())
    train(model, optimizer)
    del optimizer.param_groups[0]["decoupled_weight_decay"]
    return save_run("in.pth", model, optimizer)


def test_an_old_adam_file_with_decay_is_asked_about(old_adam):
    with pytest.raises(explorer.ChoiceNeeded, match="kind=AdamW"):
        explorer.export(old_adam, "out.pdparams")
    assert files_here() == ["in.pth"]


def test_a_paddle_pair_is_never_half_replaced(old_adam):
    paddle.save({"earlier": 1}, "out.pdopt")
    with pytest.raises(explorer.Refused, match=r"out\.pdopt exists"):
        explorer.export(old_adam, "out.pdparams", set={"kind": "AdamW"})
    assert files_here() == ["in.pth", "out.pdopt"]
