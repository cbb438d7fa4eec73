"""Values that are finite, but that a run cannot go on from."""

import paddle
import pytest
import torch
from torch import nn

import explorer
from tests.support import save_run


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
