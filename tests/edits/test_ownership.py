"""Whose weights, state and settings an edit touches, and how sure we are of that."""

import pytest
import torch
from torch import nn

import explorer
from tests.support import Small, save_run, train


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
    assert states_left("teacher/head.*") == 8
    assert states_left("student/head.*") == 6


def test_where_either_twin_may_be_the_trained_one_a_layer_must_go_from_both():
    twins("b", "a")
    with pytest.raises(explorer.Refused, match="trains a or b"):
        states_left("a/head.*")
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


def test_mmengines_ema_state_dict_is_known_to_be_the_raw_weights():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    raw = {"steps": torch.tensor(2), **{f"module.{key}": value for key, value in model.state_dict().items()}}
    saved = {"state_dict": Small().state_dict(), "optimizer": optimizer.state_dict(), "ema_state_dict": raw}
    torch.save({"meta": {}, "message_hub": {}, **saved}, "in.pth")
    found = explorer.info("in.pth", layers=True)
    assert "the raw ones in ema_state_dict" in found["notes"][0]
    assert found["optimizers"][0]["layers"][0]["weight_norm"] == pytest.approx(
        model.backbone[0].weight.norm().item()
    )


@pytest.mark.parametrize(
    ("glob", "left"),
    [
        ("*head*", {"model/body.weight", "args/n_head", "head_size", "scores/head"}),
        ("head*", {"model/body.weight", "args/n_head", "head_size", "scores/head"}),
        ("args/*head*", {"model/body.weight", "model/head.weight", "head_size", "scores/head"}),
        ("*_size", {"model/body.weight", "model/head.weight", "args/n_head", "scores/head"}),
    ],
)
def test_a_glob_that_fits_weights_spares_settings(glob, left):
    weights = {"body.weight": torch.ones(2), "head.weight": torch.ones(2)}
    saved = {"model": weights, "args": {"n_head": 4}, "head_size": 8, "scores": {"head": torch.tensor(0.5)}}
    torch.save(saved, "in.pth")
    explorer.export("in.pth", "out.pth", drop=glob)
    out = torch.load("out.pth")
    nested = {f"{key}/{name}" for key, value in out.items() if isinstance(value, dict) for name in value}
    assert nested | out.keys() & {"head_size"} == left


def test_a_glob_that_fits_only_a_nested_setting_drops_nothing():
    torch.save({"model": {"body.weight": torch.ones(2)}, "args": {"n_head": 4}}, "in.pth")
    with pytest.raises(explorer.Refused, match="matches no weight"):
        explorer.export("in.pth", "out.pth", drop="*head*")


def test_a_table_of_integers_is_not_a_model():
    torch.save(([torch.ones(5, 3)], {"x": torch.tensor([0, 2, 5]), "y": torch.tensor([0, 1, 2])}), "data.pt")
    with pytest.raises(explorer.Refused, match="holds no model weights"):
        explorer.export("data.pt", "out.pth", weights_only=True)


def towers(named):
    model = nn.ModuleDict({"image": nn.Linear(4, 4), "text": nn.Linear(4, 4)})
    optimizer = torch.optim.SGD(model.named_parameters() if named else model.parameters(), 0.1, 0.9)
    train(model, optimizer)
    return save_run("in.pth", model, optimizer)


@pytest.mark.parametrize(("named", "certainty"), [(False, "inferred"), (True, "exact")])
def test_saving_makes_a_name_no_surer(named, certainty):
    explorer.edit(towers(named), "split.pth", lr_mult={"image": 0.1})
    explorer.edit("split.pth", "merged.pth", merge="0,1")
    for path in ("split.pth", "merged.pth"):
        groups = explorer.info(path)["optimizers"][0]["groups"]
        assert {one for group in groups for one in group["certainty"]} == {certainty}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    "words",
    ["edit --lr-mult image=2", "edit --reset-momentum image", "edit --one-group-each", "export --drop text"],
)
def test_an_output_that_rests_on_inferred_names_says_so(words, named, ckpt):
    command, *options = words.split()
    assert ("inferred" in ckpt(command, towers(named), "-o", "out.pth", *options).out) != named


def test_an_edit_by_number_rests_on_no_name(ckpt):
    assert "inferred" not in ckpt("edit", towers(False), "-o", "out.pth", "--lr-mult", "0=2").out
