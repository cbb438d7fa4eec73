"""Weights that go by Paddle's internal names, as those of an inference model or a static graph do."""

import pickle
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
from paddle import nn as pn
from torch import nn as tn

import explorer


class Served(pn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.square, self.norm = pn.Embedding(6, 6), pn.Linear(6, 6), pn.BatchNorm1D(6)

    def forward(self, tokens):
        return self.norm(self.square(self.table(tokens)))


@pytest.fixture
def served():
    model = Served()
    model.eval()
    paddle.jit.save(model, "net/model", input_spec=[paddle.static.InputSpec([None], "int64")])
    with paddle.utils.unique_name.guard():
        paddle.save(Served().state_dict(), "like.pdparams")
    return model


def test_inference_weights_are_converted_by_the_class_in_their_names(served):
    explorer.export("net/model.pdiparams", "out.pth")
    loaded = torch.load("out.pth")
    assert np.array_equal(loaded["linear_0.weight"], served.square.weight.T)
    assert np.array_equal(loaded["embedding_0.weight"], served.table.weight)
    assert np.array_equal(loaded["batch_norm1d_0.running_var"], served.norm._variance)


def test_inference_weights_compare_as_the_same_as_their_conversion(served):
    explorer.export("net/model.pdiparams", "out.pth")
    assert explorer.diff("out.pth", "net/model.pdiparams").same
    assert explorer.diff("net/model.pdiparams", "out.pth").same


@pytest.mark.parametrize("rename", [{"linear_0.": "fc."}, {"linear_0.w_0": "fc.weight"}])
def test_inference_weights_are_renamed_as_they_are_listed(served, rename):
    explorer.export("net/model.pdiparams", "out.pth", rename=rename)
    assert np.array_equal(torch.load("out.pth")["fc.weight"], served.square.weight.T)


@pytest.fixture(params=["with its program", "without its program"])
def served_either_way(request, served):
    if request.param == "without its program":
        Path("net/model.json").unlink()
    return served


def test_inference_weights_take_their_paddle_names_from_a_template(served_either_way):
    explorer.export("net/model.pdiparams", "out.pdparams", like="like.pdparams")
    assert Served().set_state_dict(paddle.load("out.pdparams")) == ([], [])


def test_inference_weights_take_their_torch_names_from_a_paddle_template(served_either_way):
    explorer.export("net/model.pdiparams", "out.pth", like="like.pdparams")
    ours = tn.ModuleDict({"table": tn.Embedding(6, 6), "square": tn.Linear(6, 6), "norm": tn.BatchNorm1d(6)})
    ours.load_state_dict(torch.load("out.pth"), strict=True)
    assert np.array_equal(ours["square"].weight.detach(), served_either_way.square.weight.T)


def test_inference_weights_are_refused_by_a_template_that_numbers_otherwise(served):
    paddle.save(Served().state_dict(), "later.pdparams")
    with pytest.raises(explorer.Refused, match="does not fit"):
        explorer.export("net/model.pdiparams", "out.pth", like="later.pdparams")


def test_numbered_inference_matrices_are_asked_about(served):
    Path("net/model.json").unlink()
    with pytest.raises(explorer.Refused, match="2 layers cannot be converted"):
        explorer.export("net/model.pdiparams", "out.pth")


@pytest.fixture
def static_graph():
    """One square matrix, saved under a Linear's internal name and under a name of the author's."""
    square = np.arange(4, dtype="f4").reshape(2, 2)
    Path("in.pdparams").write_bytes(pickle.dumps({"linear_0.w_0": square, "mine": square}))
    return square


def test_a_static_graphs_matrix_of_unknown_class_is_asked_about(static_graph):
    with pytest.raises(explorer.Refused, match="mine=linear"):
        explorer.export("in.pdparams", "out.pth")


def test_a_static_graphs_linear_is_converted(static_graph):
    explorer.export("in.pdparams", "out.pth", layer={"mine": "embedding"})
    assert np.array_equal(torch.load("out.pth")["linear_0.weight"], static_graph.T)
