"""Whose layout a flat file has, where its format does not say."""

import numpy as np
import paddle
import pytest
import torch
from paddle import nn as pn
from safetensors.numpy import load_file, save_file
from torch import nn as tn

import explorer
from tests.convert.layer_cases import assert_same_outputs, load_strictly, models, without_biases


def arrays(model):
    return {key: value.numpy() for key, value in model.state_dict().items()}


@pytest.fixture(params=["between.safetensors", "between.npz"])
def flat(request):
    return request.param


@pytest.mark.parametrize("layout", [None, "paddle"])
def test_a_flat_output_keeps_its_layout_unless_another_is_asked_for(flat, layout):
    ours, _ = models("square Linear")
    torch.save(ours.state_dict(), "in.pth")
    explorer.export("in.pth", flat, layout=layout)
    weight = ours["x"].weight.detach()
    with explorer.open(flat) as between:
        assert np.array_equal(between["x.weight"].numpy(), weight.T if layout else weight)


@pytest.mark.parametrize("layout", [None, "paddle"])
def test_a_flat_output_remembers_its_layout(flat, layout):
    ours, theirs = models("square Linear")
    torch.save(ours.state_dict(), "in.pth")
    explorer.export("in.pth", flat, layout=layout)
    explorer.export(flat, "out.pdparams")
    load_strictly(theirs, "out.pdparams")
    assert_same_outputs("square Linear", ours, theirs)


def test_an_unmarked_layout_is_found_from_the_weights():
    ours, theirs = models("network")
    save_file(arrays(ours), "in.safetensors")
    explorer.export("in.safetensors", "out.pdparams")
    load_strictly(theirs, "out.pdparams")
    assert_same_outputs("network", ours, theirs)


def test_an_unmarked_layout_that_the_weights_do_not_show_is_asked_for():
    np.savez("square.npz", **{"x.weight": np.eye(3), "x.bias": np.ones(3)})
    with pytest.raises(explorer.ChoiceNeeded, match="--from-layout torch or --from-layout paddle"):
        explorer.export("square.npz", "square.pth")


@pytest.mark.parametrize("source", ["in.safetensors", "in.npz"])
def test_a_template_settles_the_layout_of_an_unmarked_source(source):
    theirs = without_biases(pn)
    save_file(arrays(theirs), "in.safetensors")
    np.savez("in.npz", **arrays(theirs))
    torch.save(without_biases(tn), "like.pth")
    explorer.export(source, "out.pth", like="like.pth")
    assert np.array_equal(torch.load("out.pth")["1.weight"], theirs[1].weight.T)


def test_a_template_shows_that_an_unmarked_source_has_its_layout():
    theirs = without_biases(pn)
    save_file(arrays(theirs), "in.safetensors")
    paddle.save(theirs.state_dict(), "like.pdparams")
    explorer.export("in.safetensors", "out.pdparams", like="like.pdparams")
    assert np.array_equal(paddle.load("out.pdparams")["1.weight"], theirs[1].weight)


@pytest.mark.parametrize("like", ["like.pdparams", "like.safetensors"])
def test_a_template_settles_the_layout_of_a_flat_output(like):
    torch.save(ours := without_biases(tn), "in.pth")
    paddle.save(without_biases(pn).state_dict(), "like.pdparams")
    save_file(arrays(without_biases(pn)), "like.safetensors")
    explorer.export("in.pth", "out.safetensors", like=like, weights_only=True)
    assert np.array_equal(load_file("out.safetensors")["1.weight"], ours[1].weight.detach().T)


@pytest.mark.parametrize("like", [None, "like.pth"])
def test_square_weights_of_unknown_layout_are_asked_about(like):
    save_file(arrays(pn.Linear(4, 4)), "in.safetensors")
    torch.save(tn.Linear(4, 4).state_dict(), "like.pth")
    with pytest.raises(explorer.ChoiceNeeded, match="--from-layout paddle"):
        explorer.export("in.safetensors", "out.pth", like=like)


def test_a_language_model_without_biases_shows_its_layout_by_its_head():
    layers = {"embed_tokens": pn.Embedding(9, 4)}
    layers |= {name: pn.Linear(4, size, bias_attr=False) for name, size in (("q_proj", 4), ("lm_head", 9))}
    save_file(arrays(pn.LayerDict(layers)), "in.safetensors")
    explorer.export("in.safetensors", "out.pth")
    assert np.array_equal(torch.load("out.pth")["q_proj.weight"], layers["q_proj"].weight.T)
