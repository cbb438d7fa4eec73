"""A diff across the frameworks pairs optimizer state as a conversion would."""

import paddle
import pytest
import torch

import explorer
from tests.convert.runs import OPTIMIZERS, WITH_PADDLE_TWIN, models, save_paddle_run, step, torch_optimizer
from tests.support import save_run


@pytest.mark.parametrize("case", OPTIMIZERS)
def test_a_training_checkpoint_compares_as_the_same_as_its_conversion(case):
    ours, _ = models()
    optimizer = torch_optimizer(case, ours)
    step(range(3), ours, optimizer)
    explorer.export(save_run("in.pth", ours, optimizer, epoch=3), "out.pdparams")
    for sides in (("in.pth", "out.pdparams"), ("out.pdparams", "in.pth")):
        found = explorer.diff(*sides)
        assert found.same, found.summary
        assert any(entry["role"] == "optimizer" for entry in found.tensors) == bool(optimizer.state)


@pytest.fixture(params=WITH_PADDLE_TWIN)
def trained_in_both(request):
    """A torch model and its optimizer. Paddle has taken the same steps, and saved them as b.pdparams."""
    _, _, paddle_name, paddle_arguments, _ = OPTIMIZERS[request.param]
    ours, theirs = models()
    torch.save(ours.state_dict(), "start.pth")
    explorer.export("start.pth", "start.pdparams")
    theirs.set_state_dict(paddle.load("start.pdparams"))
    optimizer = torch_optimizer(request.param, ours)
    paddle_optimizer = getattr(paddle.optimizer, paddle_name)(
        parameters=theirs.parameters(), **{"learning_rate": 0.01, **paddle_arguments}
    )
    step(range(3), ours, optimizer, theirs, paddle_optimizer)
    save_paddle_run("b", theirs, paddle_optimizer)
    return ours, optimizer


def test_state_that_each_framework_trained_and_saved_compares_as_the_same(trained_in_both):
    found = explorer.diff(save_run("a.pth", *trained_in_both), "b.pdparams", atol=1e-6, rtol=1e-4)
    assert found.same, found.summary


def test_a_changed_buffer_is_found_at_its_parameter(trained_in_both):
    ours, optimizer = trained_in_both
    buffers = {key: value for key, value in optimizer.state[ours["fc"].weight].items() if value.ndim}
    for value in buffers.values():
        value[2, 1] += 1
    found = explorer.diff("b.pdparams", save_run("a.pth", ours, optimizer), atol=1e-6, rtol=1e-4)
    changed = [(entry["b"], entry["share_changed"]) for entry in found.tensors if entry["status"] != "same"]
    assert sorted(changed) == [(f"optimizer/state/8/{key}", 1 / 12) for key in sorted(buffers)]


@pytest.mark.parametrize(
    ("name", "arguments", "says"),
    [
        ("Adam", {"amsgrad": True}, "10 optimizer tensors removed"),
        ("SGD", {"momentum": 0.9}, "SGD in A, but Adam"),
    ],
)
def test_state_that_the_paddle_side_lacks_is_not_passed_over(name, arguments, says, ckpt):
    ours, _ = models()
    optimizer = torch.optim.Adam(ours.parameters())
    step(range(1), ours, optimizer)
    explorer.export(save_run("a.pth", ours, optimizer), "b.pdparams")
    optimizer = getattr(torch.optim, name)(ours.parameters(), lr=0.0, **arguments)
    step(range(1), ours, optimizer)
    assert says in ckpt("diff", save_run("a.pth", ours, optimizer), "b.pdparams", status=1).out
