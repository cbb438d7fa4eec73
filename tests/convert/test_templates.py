"""What --like settles and refuses, and the evidence that names and layouts give without it."""

import pickle
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
from paddle import nn as pn
from safetensors.numpy import load_file, save_file
from torch import nn as tn

import explorer
from tests.convert.test_weights import gpt2
from tests.support import Small, files_here

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def fresh_paddle_script():
    with paddle.utils.unique_name.guard():
        yield


def arrays(model):
    return {key: value.numpy() for key, value in model.state_dict().items()}


def without_biases(nn, sizes=((4, 6), (6, 6))):
    return nn.Sequential(
        *(nn.Linear(*size, **{"bias" if nn is tn else "bias_attr": False}) for size in sizes)
    )


@pytest.mark.parametrize("options", [[], ["--dry-run"], ["--weights-only"]])
def test_a_template_that_does_not_fit_is_refused_with_all_that_stands_in_the_way(ckpt, options):
    torch.save(tn.Sequential(tn.Linear(4, 3), tn.Linear(3, 2, False), tn.Linear(2, 7)).state_dict(), "in.pth")
    paddle.save(pn.Sequential(pn.Linear(4, 5), pn.Linear(3, 2)).state_dict(), "like.pdparams")
    said = ckpt("export", "in.pth", "-o", "out.pdparams", "--like", "like.pdparams", *options, status=2).err
    assert "Missing (1): 1.bias" in said
    assert "Unexpected (2): 2.weight, 2.bias" in said
    assert "0.weight is [4, 3], not [4, 5]" in said
    assert files_here() == ["in.pth", "like.pdparams"]


def test_a_dtype_that_paddle_rejects_is_asked_about():
    torch.save(tn.Linear(2, 3).half().state_dict(), "in.pth")
    paddle.save((theirs := pn.Linear(2, 3)).state_dict(), "like.pdparams")
    with pytest.raises(explorer.ChoiceNeeded, match="--dtype float32"):
        explorer.export("in.pth", "out.pdparams", like="like.pdparams")
    explorer.export("in.pth", "out.pdparams", like="like.pdparams", dtype="float32")
    assert theirs.set_state_dict(paddle.load("out.pdparams")) == ([], [])


def test_what_torch_loads_strictly_is_accepted():
    model = Small()
    torch.save(model.state_dict(), "like.pth")
    halves = {key: value.half() for key, value in model.state_dict().items() if "tracked" not in key}
    torch.save(halves, "in.pth")
    explorer.export("in.pth", "out.pth", like="like.pth")
    model.load_state_dict(torch.load("out.pth"), strict=True)


def test_wrappers_that_the_template_lacks_are_stripped_or_refused():
    torch.save({"model": tn.DataParallel(Small()).state_dict()}, "in.pth")
    torch.save(Small().state_dict(), "like.pth")
    with pytest.raises(explorer.Refused, match="does not fit"):
        explorer.export("in.pth", "out.pth", like="like.pth", keep_prefix=True)
    explorer.export("in.pth", "out.pth", like="like.pth")
    Small().load_state_dict(torch.load("out.pth")["model"], strict=True)


def test_tensors_named_by_their_paths_do_not_fit():
    torch.save({"model": Small().state_dict()}, "in.pth")
    with pytest.raises(explorer.Refused, match="--weights-only"):
        explorer.export("in.pth", "out.safetensors", like="in.pth")


def test_a_template_of_the_sources_framework_is_refused_for_a_conversion():
    torch.save(without_biases(tn).state_dict(), "in.pth")
    with pytest.raises(explorer.Refused, match="laid out for torch, but the output is for paddle"):
        explorer.export("in.pth", "out.pdparams", like="in.pth")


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


class Served(pn.Layer):
    def __init__(self):
        super().__init__()
        self.table, self.square, self.norm = pn.Embedding(6, 6), pn.Linear(6, 6), pn.BatchNorm1D(6)

    def forward(self, tokens):
        return self.norm(self.square(self.table(tokens)))


@pytest.fixture
def served():
    model = Served()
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
    assert explorer.diff("out.pth", "net/model.pdiparams").same
    assert explorer.diff("net/model.pdiparams", "out.pth").same


@pytest.mark.parametrize("rename", [{"linear_0.": "fc."}, {"linear_0.w_0": "fc.weight"}])
def test_inference_weights_are_renamed_as_they_are_listed(served, rename):
    explorer.export("net/model.pdiparams", "out.pth", rename=rename)
    assert np.array_equal(torch.load("out.pth")["fc.weight"], served.square.weight.T)


@pytest.mark.parametrize("has_program", [True, False])
def test_inference_weights_take_their_names_from_a_paddle_template(served, has_program):
    if not has_program:
        Path("net/model.json").unlink()
    explorer.export("net/model.pdiparams", "out.pdparams", like="like.pdparams")
    assert Served().set_state_dict(paddle.load("out.pdparams")) == ([], [])
    explorer.export("net/model.pdiparams", "out.pth", like="like.pdparams")
    ours = tn.ModuleDict({"table": tn.Embedding(6, 6), "square": tn.Linear(6, 6), "norm": tn.BatchNorm1d(6)})
    ours.load_state_dict(torch.load("out.pth"), strict=True)
    assert np.array_equal(ours["square"].weight.detach(), served.square.weight.T)


def test_inference_weights_are_refused_by_a_template_that_numbers_otherwise(served):
    paddle.save(Served().state_dict(), "later.pdparams")
    with pytest.raises(explorer.Refused, match="does not fit"):
        explorer.export("net/model.pdiparams", "out.pth", like="later.pdparams")


def test_numbered_inference_matrices_are_asked_about(served):
    Path("net/model.json").unlink()
    with pytest.raises(explorer.Refused, match="2 layers cannot be converted"):
        explorer.export("net/model.pdiparams", "out.pth")


def test_a_static_graphs_matrices_are_converted_or_asked_about():
    square = np.arange(4, dtype="f4").reshape(2, 2)
    Path("in.pdparams").write_bytes(pickle.dumps({"linear_0.w_0": square, "mine": square}))
    with pytest.raises(explorer.Refused, match="mine=linear"):
        explorer.export("in.pdparams", "out.pth")
    explorer.export("in.pdparams", "out.pth", layer={"mine": "embedding"})
    assert np.array_equal(torch.load("out.pth")["linear_0.weight"], square.T)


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
