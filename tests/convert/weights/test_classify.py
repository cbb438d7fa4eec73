"""What shows a layer's kind, and what is asked where nothing does."""

import numpy as np
import paddle
import pytest
import torch
from paddle import nn as pn
from torch import nn as tn

import explorer
from tests.convert.layer_cases import gpt2
from tests.support import files_here


def save_look_alikes():
    model = tn.ModuleDict({"a": tn.Embedding(4, 4), "b": tn.Linear(4, 4, bias=False)})
    torch.save(model.state_dict(), "in.pth")
    return model


def assert_only_b_is_transposed(model):
    loaded = paddle.load("out.pdparams")
    assert np.array_equal(loaded["a.weight"], model["a"].weight.detach())
    assert np.array_equal(loaded["b.weight"], model["b"].weight.detach().T)


def test_square_look_alikes_are_asked_about_and_nothing_is_written(ckpt):
    save_look_alikes()
    question = ckpt("export", "in.pth", "-o", "out.pdparams", status=2).err
    assert all(word in question for word in ("a.weight", "b.weight", "--layer a=embedding", "--like"))
    assert files_here() == ["in.pth"]


def test_the_plan_lists_what_each_look_alike_could_be(ckpt):
    save_look_alikes()
    rows = ckpt("export", "in.pth", "-o", "out.pdparams", "--dry-run", "--json", status=2).json["plan"]
    assert [row["choices"] for row in rows] == [["linear", "embedding"]] * 2


def test_look_alikes_are_settled_by_a_template(ckpt):
    model = save_look_alikes()
    theirs = pn.LayerDict({"a": pn.Embedding(4, 4), "b": pn.Linear(4, 4, bias_attr=False)})
    paddle.save(theirs.state_dict(), "like.pdparams")
    ckpt("export", "in.pth", "-o", "out.pdparams", "--like", "like.pdparams")
    assert_only_b_is_transposed(model)


@pytest.mark.parametrize(
    "layer", [{"a": "embedding", "b.weight": "Linear"}, {"a": "embedding", "*": "linear"}]
)
def test_look_alikes_are_settled_by_the_user(layer):
    model = save_look_alikes()
    explorer.export("in.pth", "out.pdparams", layer=layer)
    assert_only_b_is_transposed(model)


@pytest.mark.parametrize(
    ("layer", "refusal"),
    [
        ({"a": "dense"}, '"dense" is not a kind of layer. The kinds are: linear, linear-dim0, embedding'),
        ({"c": "linear"}, '"c" matches no layer'),
        ({"a": "bilinear"}, '"a" matches only a, which cannot be bilinear'),
    ],
)
def test_a_choice_that_cannot_apply_is_refused(layer, refusal):
    save_look_alikes()
    with pytest.raises(explorer.Refused, match=refusal):
        explorer.export("in.pth", "out.pdparams", layer=layer)


def test_a_pickled_model_settles_its_own_layers():
    model = save_look_alikes()
    torch.save(tn.DataParallel(model), "whole.pth")
    explorer.export("whole.pth", "out.pdparams")
    assert_only_b_is_transposed(model)


def test_gpt2s_names_in_paddle_are_asked_about():
    paddle.save(gpt2(pn, pn.Linear).state_dict(), "in.pdparams")
    with pytest.raises(explorer.Refused, match="3 layers cannot be converted"):
        explorer.export("in.pdparams", "out.pth")


def test_a_lone_vector_is_asked_about():
    torch.save(tn.Sequential(tn.RMSNorm(4)).state_dict(), "in.pth")
    with pytest.raises(explorer.Refused, match="0=prelu"):
        explorer.export("in.pth", "out.pdparams")


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("embed", lambda: torch.nn.Linear(4, 4, bias=False)),
        ("head", lambda: torch.nn.Embedding(4, 4)),
        ("fc", lambda: torch.nn.Embedding(10, 1)),
        ("score", lambda: torch.nn.Bilinear(16, 16, 3)),
        ("score", lambda: torch.nn.Bilinear(16, 24, 3)),
        ("shared", lambda: torch.nn.Linear(4, 4, bias=False)),
    ],
)
def test_a_vague_name_does_not_settle_a_shape_that_fits_two_layers(ckpt, name, layer):
    torch.save(torch.nn.ModuleDict({name: layer()}).state_dict(), "in.pth")
    assert "--layer" in ckpt("export", "in.pth", "-o", "out.pdparams", status=2).err


@pytest.mark.parametrize("rename", [{"wte.": "a.", "q_proj.": "b."}, {"wte.": "q_proj.", "q_proj.": "wte."}])
def test_a_renamed_layer_is_known_by_its_old_name(rename):
    saved = {"wte.weight": torch.randn(4, 4), "q_proj.weight": torch.randn(4, 4)}
    torch.save(saved, "in.pth")
    explorer.export("in.pth", "out.pdparams", rename=rename)
    loaded = paddle.load("out.pdparams")
    assert np.array_equal(loaded[rename["wte."] + "weight"], saved["wte.weight"])
    assert np.array_equal(loaded[rename["q_proj."] + "weight"], saved["q_proj.weight"].T)


def test_a_dropped_bias_still_shows_that_its_layer_is_a_linear():
    torch.save((model := tn.ModuleDict({"wte": tn.Linear(4, 4)})).state_dict(), "in.pth")
    explorer.export("in.pth", "out.pdparams", drop="*.bias")
    assert np.array_equal(paddle.load("out.pdparams")["wte.weight"], model["wte"].weight.detach().T)


def test_layers_that_swap_names_keep_their_classes():
    torch.save(model := tn.ModuleDict({"a": tn.Embedding(4, 4), "b": tn.Linear(4, 4, bias=False)}), "in.pth")
    explorer.export("in.pth", "out.pdparams", rename={"a.": "b.", "b.": "a."})
    assert np.array_equal(paddle.load("out.pdparams")["a.weight"], model["b"].weight.detach().T)


@pytest.mark.parametrize("renamed_in", ["conversion", "paddle"])
def test_what_was_noted_for_the_way_back_follows_a_rename(renamed_in):
    torch.save((ours := gpt2(tn, tn.Linear)).state_dict(), "in.pth")
    explorer.export("in.pth", "between.pdparams")
    rename = {"c_": "block.c_"}
    if renamed_in == "paddle":
        explorer.export("between.pdparams", "between.pdparams", rename=rename, force=True)
    explorer.export("between.pdparams", "out.pth", rename=rename if renamed_in == "conversion" else None)
    assert torch.equal(torch.load("out.pth")["block.c_proj.weight"], ours.c_proj.weight)
