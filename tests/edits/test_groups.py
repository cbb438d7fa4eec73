"""After regrouping, the generated code resumes with every buffer in its place."""

from pathlib import Path

import pytest
import torch
from torch import nn, optim

import explorer
from tests.support import Small, assert_same, save_run, train, two_groups


def resume_with(code, model, path):
    scope = {"model": model, "torch": torch}
    exec(code, scope)
    scope["optimizer"].load_state_dict(torch.load(path)["optimizer"])
    return scope["optimizer"]


BY_NAME = {"lr_mult": {"backbone.0": 0.1}, "decay_mult": {"*.bias": 0}}


# Each edit, and the sizes of the groups after it.
REGROUPINGS = [
    (BY_NAME, [2, 1, 1, 2, 1, 1]),
    ({"split": "*.1.*"}, [4, 2, 2]),
    ({"merge": "1,0"}, [8]),
    ({"drop_group": "backbone.2.*"}, [4, 2]),
    ({"one_group_each": True}, [1] * 8),
]


@pytest.mark.parametrize(("edit", "sizes"), REGROUPINGS)
def test_after_regrouping_the_generated_code_puts_every_buffer_on_its_own_parameter(edit, sizes, run):
    model, optimizer = run
    resumed = resume_with(explorer.edit("in.pth", "out.pth", **edit).plan.code, model, "out.pth")
    assert [len(group["params"]) for group in resumed.param_groups] == sizes
    assert len(resumed.state) == sum(sizes) == len(torch.load("out.pth")["optimizer"]["state"])
    for parameter, state in resumed.state.items():
        assert_same(state, optimizer.state[parameter])


@pytest.mark.parametrize(("edit", "sizes"), REGROUPINGS)
def test_after_regrouping_the_scheduler_has_a_rate_for_each_group(edit, sizes, run):
    explorer.edit("in.pth", "out.pth", **edit)
    assert len(torch.load("out.pth")["scheduler"]["base_lrs"]) == len(sizes)


def test_multipliers_by_name_reach_exactly_the_parameters_that_they_name(run):
    model, _ = run
    resumed = resume_with(explorer.edit("in.pth", "out.pth", **BY_NAME).plan.code, model, "out.pth")
    settings = {
        name: (group["lr"], group["weight_decay"])
        for group in resumed.param_groups
        for name in group["param_names"]
    }
    assert settings == {
        name: (0.01 if name.startswith("backbone.0") else 0.1, 0 if "bias" in name else 0.01)
        for name, _ in model.named_parameters()
    }


def test_groups_without_names_get_code_that_goes_by_position(run):
    model, optimizer = run
    torch.save({"optimizer": optimizer.state_dict()}, "alone.pth")
    scope = {"torch": torch, "optimizer": optim.AdamW(two_groups(model))}
    exec(explorer.edit("alone.pth", "out.pth", merge="1,0").plan.code, scope)
    scope["optimizer"].load_state_dict(torch.load("out.pth")["optimizer"])
    assert all(
        torch.equal(scope["optimizer"].state[p]["exp_avg"], optimizer.state[p]["exp_avg"])
        for p in model.parameters()
    )


def test_a_key_that_looks_like_code_stays_text_in_the_script():
    name = "a\"]]}]; import os; os.mkdir('ran') #\n"
    model = nn.ModuleDict({"b": nn.Linear(2, 3), name.replace(".", "_"): nn.Linear(3, 4)})
    optimizer = optim.SGD(model.parameters(), 0.1, 0.9)
    train(model, optimizer)
    code = explorer.edit(save_run("in.pth", model, optimizer), "out.pth", split="b.*").plan.code
    assert len(resume_with(code, model, "out.pth").param_groups) == 2
    assert not Path("ran").exists()


@pytest.mark.parametrize("kind", ["Adam", "Adagrad"])
def test_a_group_can_be_added_for_weights_that_were_frozen(kind):
    model = Small()
    optimizer = getattr(optim, kind)(model.head.parameters())
    train(model, optimizer)
    report = explorer.edit(
        save_run("in.pth", model, optimizer), "out.pth", add_group="backbone.*", lr_mult={1: 0.1}
    )
    resumed = resume_with(report.plan.code, model, "out.pth")
    train(model, resumed, 1)
    assert [resumed.state[p]["step"] for p in model.parameters()] == [1] * 6 + [3] * 2
    assert resumed.param_groups[1]["lr"] == pytest.approx(resumed.param_groups[0]["lr"] * 0.1)
