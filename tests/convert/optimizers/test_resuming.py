"""Three steps in one framework, a conversion, and three more in both."""

import paddle
import pytest
import torch
from paddle import nn as pn

import explorer
from tests.convert.runs import (
    OPTIMIZERS,
    WITH_PADDLE_TWIN,
    assert_agree,
    built_by,
    models,
    save_paddle_run,
    step,
    torch_optimizer,
)
from tests.support import save_run


def resume_in_paddle(theirs, **choices):
    return built_by(explorer.export("in.pth", "out.pdparams", **choices).plan.code, theirs)


@pytest.mark.parametrize("case", OPTIMIZERS)
def test_torch_training_goes_on_in_paddle(case):
    *_, tolerance = OPTIMIZERS[case]
    ours, theirs = models()
    optimizer = torch_optimizer(case, ours)
    step(range(3), ours, optimizer)
    save_run("in.pth", ours, optimizer)
    step(range(3, 6), ours, optimizer, theirs, resume_in_paddle(theirs))
    assert_agree(ours, theirs, tolerance)


@pytest.mark.parametrize("case", WITH_PADDLE_TWIN)
def test_paddle_training_goes_on_in_torch(case):
    _, _, name, arguments, tolerance = OPTIMIZERS[case]
    ours, theirs = models()
    arguments = {"learning_rate": 0.01, **arguments}
    paddle_optimizer = getattr(paddle.optimizer, name)(parameters=theirs.parameters(), **arguments)
    step(range(3), ours, None, theirs, paddle_optimizer)
    save_paddle_run("in", theirs, paddle_optimizer)
    given = {key: value for key, value in arguments.items() if key != "amsgrad"} | {"kind": name}
    optimizer = built_by(explorer.export("in.pdparams", "out.pth", set=given).plan.code, ours)
    saved = torch.load("out.pth")
    assert list(saved) == ["model", "optimizer"]
    ours.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    step(range(3, 6), ours, optimizer, theirs, paddle_optimizer)
    assert_agree(ours, theirs, tolerance)


@pytest.mark.parametrize("name", ["Adam", "AdamW", "NAdam", "RAdam", "Adamax", "RMSprop"])
def test_groups_a_template_and_parameters_without_state_carry_over(name):
    pn.Linear(1, 1)  # shifts Paddle's numbering
    ours, theirs = models()
    paddle.save(theirs.state_dict(), "like.pdparams")
    rest = [pair for pair in ours.named_parameters() if not pair[0].startswith("fc")]
    groups = [
        {"params": rest},
        {"params": ours["fc"].named_parameters("fc"), "lr": 0.05, "weight_decay": 0.0},
    ]
    optimizer = getattr(torch.optim, name)(groups, lr=0.01, weight_decay=0.1)
    step(range(3), ours, optimizer)
    del optimizer.state[ours["conv"].weight]
    save_run("in.pth", ours, optimizer)
    step(range(3, 9), ours, optimizer, theirs, resume_in_paddle(theirs, like="like.pdparams"))
    assert_agree(ours, theirs, 1e-5)
