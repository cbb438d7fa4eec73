"""Values that are finite, but that a run cannot go on from."""

from pathlib import Path

import paddle
import pytest
import torch
from torch import nn

import explorer
from tests.support import Small, save_run


def errors(path):
    return [finding["path"] for finding in explorer.check(path).findings if finding["level"] == "error"]


def adam_with_gradients(size):
    model = nn.Embedding(6, 4)
    optimizer = torch.optim.Adam(model.parameters())
    (model(torch.tensor([1, 2])).sum() * size).backward()
    optimizer.step()
    return model, optimizer, optimizer.state[model.weight]


@pytest.mark.parametrize("back", [torch.float16, torch.float32])
def test_a_second_moment_that_was_rounded_to_zero_is_an_error(back):
    model, optimizer, state = adam_with_gradients(1e-4)
    state["exp_avg_sq"] = state["exp_avg_sq"].half().to(back)
    assert errors(save_run("in.pth", model, optimizer)) == ["optimizer/state/0/exp_avg_sq"]


@pytest.mark.parametrize("size", [1, 1e-4, 1e-25])
def test_rows_with_no_gradient_or_next_to_none_are_sound(size):
    assert errors(save_run("in.pth", *adam_with_gradients(size)[:2])) == []


def test_a_flushed_second_moment_is_found_in_paddle_too():
    moments = {"moment1": paddle.full([3], 1e-5), "moment2": paddle.zeros([3])}
    paddle.save({f"linear_0.b_0_{name}_0": value for name, value in moments.items()}, "x.pdopt")
    assert errors("x.pdopt") == ["linear_0.b_0_moment2_0"]


def test_an_exploded_weight_is_an_error_and_a_mask_is_not():
    weights = {"fc.weight": torch.randn(4, 4) * 1e9, "attn.bias": torch.full([1, 1, 4, 4], -1e9)}
    torch.save(weights | {"bn.running_var": torch.full([4], 1e9)}, "in.pth")
    assert errors("in.pth") == ["fc.weight"]


def sound_epoch(growths, key="backbone.2.weight", start=None):
    Path("run").mkdir()
    torch.manual_seed(0)
    model = Small()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    weight = model.get_parameter(key).data
    if start is not None:
        weight.fill_(start)
    for epoch, growth in enumerate(growths, 1):
        weight *= growth
        save_run(f"run/epoch_{epoch}.pth", model, optimizer)
    return explorer.history("run").latest_sound


@pytest.mark.parametrize(
    ("growths", "epoch"),
    [
        ((1, 1.01, 1.01, 1e11, float("nan")), 3),
        ((1, 1.01, 1e3), 2),
        ((1, 8, 8, 8, 8), 3),
        ((1, 2, 2, 2), 4),
    ],
)
def test_the_checkpoint_to_resume_is_from_before_the_weights_blew_up(growths, epoch):
    assert sound_epoch(growths) == f"epoch_{epoch}.pth"


@pytest.mark.parametrize(("key", "growth"), [("head.weight", 1e5), ("head.bias", 1e8)])
def test_what_started_near_zero_may_grow(key, growth):
    assert sound_epoch((1, growth), key, start=1e-6) == "epoch_2.pth"
