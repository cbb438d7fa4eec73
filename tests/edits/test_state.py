"""A parameter whose state was reset steps as a new one does."""

import copy

import pytest
import torch
from torch import optim

import explorer
from tests.support import Small, save_run, train
from tests.training.runs import adamw_run


@pytest.mark.parametrize("kind", ["Adam", "Adagrad"])
def test_reset_parameters_step_like_new_ones(kind):
    model = Small()
    optimizer = getattr(optim, kind)(model.parameters())
    train(model, optimizer)
    explorer.edit(save_run("in.pth", model, optimizer), "out.pth", reset_momentum="head.*")
    twin = copy.deepcopy(model)
    optimizer.load_state_dict(torch.load("out.pth")["optimizer"])
    train(model, optimizer, 1)
    train(twin, getattr(optim, kind)(twin.parameters()), 1)
    assert torch.equal(model.head.weight, twin.head.weight)
    assert not torch.equal(model.backbone[0].weight, twin.backbone[0].weight)


def test_a_part_of_a_group_that_counts_its_own_steps_cannot_be_reset():
    with pytest.raises(explorer.Refused, match="counts steps for all of group 1"):
        explorer.edit(save_run("in.pth", *adamw_run(step=3)), "out.pth", reset_momentum="head.bias")


def test_a_group_that_counts_its_own_steps_is_reset_with_its_count():
    explorer.edit(save_run("in.pth", *adamw_run(step=3)), "out.pth", reset_momentum="head")
    assert torch.load("out.pth")["optimizer"]["param_groups"][1]["step"] == 0
