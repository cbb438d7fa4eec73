"""Each layer gives the same outputs in both real frameworks, whichever way it was converted."""

from collections import OrderedDict

import numpy as np
import paddle
import pytest
import torch
from paddle import nn as pn
from torch import nn as tn

import explorer
from explorer.convert.weights.internal_names import CONVERTED_SUFFIX
from tests.convert.layer_cases import CASES, NEED_A_TEMPLATE, assert_same_outputs, load_strictly, models
from tests.support import assert_same, raw_bytes


@pytest.fixture(params=[None, "like.pdparams"], ids=["alone", "with a template"])
def converted_to_paddle(request, case):
    """Both models, and the plan by which the torch one became out.pdparams."""
    ours, theirs = models(case)
    torch.save(ours.state_dict(), "in.pth")
    paddle.save(theirs.state_dict(), "like.pdparams")
    return ours, theirs, explorer.export("in.pth", "out.pdparams", like=request.param).plan


@pytest.mark.parametrize("case", CASES)
def test_torch_to_paddle(case, converted_to_paddle):
    ours, theirs, plan = converted_to_paddle
    assert list(plan.warnings) == []
    load_strictly(theirs, "out.pdparams")
    assert_same_outputs(case, ours, theirs)


@pytest.mark.parametrize("case", CASES)
def test_the_way_back_to_torch_is_bit_for_bit(case, converted_to_paddle):
    ours, _, _ = converted_to_paddle
    explorer.export("out.pdparams", "back.pth")
    assert_same(torch.load("back.pth"), OrderedDict(ours.state_dict()))


@pytest.mark.parametrize("with_template", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_paddle_to_torch(case, with_template):
    ours, theirs = models(case)
    torch.save(ours.state_dict(), "like.pth")
    paddle.save(theirs.state_dict(), "in.pdparams")
    explorer.export(
        "in.pdparams", "out.pth", like="like.pth" if with_template or case in NEED_A_TEMPLATE else None
    )
    ours.load_state_dict(torch.load("out.pth"), strict=True)
    assert_same_outputs(case, ours, theirs)


@pytest.mark.parametrize(
    "case", [case for case in CASES if case not in ("GroupNorm", "BatchNorm", "InstanceNorm")]
)
def test_internal_names_are_those_of_a_fresh_paddle_script(case):
    ours, theirs = models(case)
    torch.save(ours.state_dict(), "in.pth")
    explorer.export("in.pth", "out.pdparams")
    names = {
        key: value.name.removesuffix(CONVERTED_SUFFIX) for key, value in paddle.load("out.pdparams").items()
    }
    assert names == {key: value.name for key, value in theirs.state_dict().items()}


@pytest.fixture(params=[torch.bfloat16, torch.float16], ids=str)
def tied_halves(request):
    """A half-precision model with one weight under three names, converted to out.pdparams."""
    model = tn.ModuleDict(
        {"wte": tn.Embedding(9, 4), "shared": tn.Embedding(9, 4), "lm_head": tn.Linear(4, 9, False)}
    ).to(request.param)
    model["lm_head"].weight = model["shared"].weight = model["wte"].weight
    torch.save(model.state_dict(), "in.pth")
    explorer.export("in.pth", "out.pdparams")
    return model


def test_half_precision_reaches_paddle_bit_for_bit(tied_halves):
    weight, head = tied_halves["wte"].weight, paddle.load("out.pdparams")["lm_head.weight"]
    assert str(head.dtype).split(".")[1] == str(weight.dtype).split(".")[1]
    assert head.numpy().tobytes() == raw_bytes(weight.T)


def test_half_precision_and_ties_survive_the_round_trip(tied_halves):
    explorer.export("out.pdparams", "back.pth")
    back = torch.load("back.pth")
    assert_same(back, OrderedDict(tied_halves.state_dict()))
    assert back["wte.weight"].data_ptr() == back["shared.weight"].data_ptr()


@pytest.mark.parametrize("dtype", [torch.uint16, torch.float8_e4m3fn])
def test_a_dtype_that_paddle_would_misread_is_refused(dtype):
    torch.save({"table": torch.zeros(3, dtype=dtype)}, "in.pth")
    with pytest.raises(explorer.Refused, match="Paddle cannot hold table"):
        explorer.export("in.pth", "out.pdparams")


def test_projections_of_several_dtypes_are_fused_without_loss():
    saved = pn.LayerDict({"attn": pn.MultiHeadAttention(4, 2)}).state_dict()
    saved["attn.q_proj.weight"] = saved["attn.q_proj.weight"].astype("float16")
    paddle.save(saved, "in.pdparams")
    explorer.export("in.pdparams", "out.pth")
    expected = np.concatenate([saved[f"attn.{name}_proj.weight"].numpy().T for name in "qkv"])
    assert np.array_equal(torch.load("out.pth")["attn.in_proj_weight"].numpy(), expected)
    assert explorer.diff("out.pth", "in.pdparams").same


@pytest.mark.parametrize("shape", [(4, 4), ()])
def test_a_fused_weight_that_has_no_three_equal_parts_is_refused(shape):
    torch.save({"a.in_proj_weight": torch.ones(shape)}, "in.pth")
    with pytest.raises(explorer.Refused, match=r"--layer a\.in_proj_weight=as-is"):
        explorer.export("in.pth", "out.pdparams")


def test_a_fused_weight_that_cannot_be_split_can_be_left_as_it_is():
    torch.save({"a.in_proj_weight": torch.ones(4, 4)}, "in.pth")
    explorer.export("in.pth", "out.pdparams", layer={"a.in_proj_weight": "as-is"})
    assert paddle.load("out.pdparams")["a.in_proj_weight"].shape == [4, 4]


def test_one_of_an_attentions_separate_projections_can_be_dropped():
    torch.save(tn.ModuleDict({"a": tn.MultiheadAttention(4, 2, kdim=3, bias=False)}).state_dict(), "in.pth")
    explorer.export("in.pth", "out.pdparams", drop="a.k_proj_weight")
    assert list(paddle.load("out.pdparams")) == ["a.q_proj.weight", "a.v_proj.weight", "a.out_proj.weight"]
