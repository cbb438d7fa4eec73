"""What a template accepts and refuses."""

import paddle
import pytest
import torch
from paddle import nn as pn
from safetensors.torch import load_file
from torch import nn as tn

import explorer
from tests.convert.layer_cases import without_biases
from tests.support import Small, files_here


@pytest.mark.parametrize("options", [[], ["--dry-run"], ["--weights-only"]])
def test_a_template_that_does_not_fit_is_refused_with_all_that_stands_in_the_way(ckpt, options):
    torch.save(tn.Sequential(tn.Linear(4, 3), tn.Linear(3, 2, False), tn.Linear(2, 7)).state_dict(), "in.pth")
    paddle.save(pn.Sequential(pn.Linear(4, 5), pn.Linear(3, 2)).state_dict(), "like.pdparams")
    said = ckpt("export", "in.pth", "-o", "out.pdparams", "--like", "like.pdparams", *options, status=2).err
    assert "Missing (1): 1.bias" in said
    assert "Unexpected (2): 2.weight, 2.bias" in said
    assert "0.weight is [4, 3], not [4, 5]" in said
    assert files_here() == ["in.pth", "like.pdparams"]


@pytest.fixture
def float32_template():
    torch.save(tn.Linear(2, 3).half().state_dict(), "in.pth")
    theirs = pn.Linear(2, 3)
    paddle.save(theirs.state_dict(), "like.pdparams")
    return theirs


def test_a_dtype_that_paddle_rejects_is_asked_about(float32_template):
    with pytest.raises(explorer.ChoiceNeeded, match="--dtype float32"):
        explorer.export("in.pth", "out.pdparams", like="like.pdparams")


def test_a_cast_to_the_templates_dtype_loads(float32_template):
    explorer.export("in.pth", "out.pdparams", like="like.pdparams", dtype="float32")
    assert float32_template.set_state_dict(paddle.load("out.pdparams")) == ([], [])


def test_what_torch_loads_strictly_is_accepted():
    model = Small()
    torch.save(model.state_dict(), "like.pth")
    halves = {key: value.half() for key, value in model.state_dict().items() if "tracked" not in key}
    torch.save(halves, "in.pth")
    explorer.export("in.pth", "out.pth", like="like.pth")
    model.load_state_dict(torch.load("out.pth"), strict=True)


@pytest.fixture
def wrapped_source():
    torch.save({"model": tn.DataParallel(Small()).state_dict()}, "in.pth")
    torch.save(Small().state_dict(), "like.pth")


def test_wrappers_that_the_template_lacks_are_stripped(wrapped_source):
    explorer.export("in.pth", "out.pth", like="like.pth")
    Small().load_state_dict(torch.load("out.pth")["model"], strict=True)


def test_keeping_wrappers_gives_those_of_the_template():
    model = tn.Sequential(tn.Linear(3, 4))
    wrapped = tn.DataParallel(tn.Sequential(tn.Linear(3, 4)))
    torch.save(model.state_dict(), "bare.pth")
    torch.save(wrapped.state_dict(), "wrapped.pth")
    explorer.export("bare.pth", "kept.pth", like="wrapped.pth", weights_only=True, keep_prefix=True)
    wrapped.load_state_dict(torch.load("kept.pth"))
    assert torch.equal(wrapped.module[0].weight, model[0].weight)


def test_keeping_wrappers_that_the_template_lacks_is_refused(wrapped_source):
    with pytest.raises(explorer.Refused, match="does not fit"):
        explorer.export("in.pth", "out.pth", like="like.pth", keep_prefix=True)


def test_a_flat_output_gets_the_models_own_names_and_not_their_paths():
    torch.save({"model": Small().state_dict(), "epoch": 3}, "in.pth")
    explorer.export("in.pth", "out.safetensors", like="in.pth")
    Small().load_state_dict(load_file("out.safetensors"), strict=True)


def test_a_template_of_the_sources_framework_is_refused_for_a_conversion():
    torch.save(without_biases(tn).state_dict(), "in.pth")
    with pytest.raises(explorer.Refused, match="laid out for torch, but the output is for paddle"):
        explorer.export("in.pth", "out.pdparams", like="in.pth")
