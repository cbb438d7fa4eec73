"""Each layer gives the same outputs in both real frameworks, whichever way it was converted."""

from collections import OrderedDict

import numpy as np
import paddle
import pytest
import torch
from paddle import nn as pn
from safetensors.torch import save_file
from torch import nn as tn

import explorer
from explorer.convert.weights.internal_names import CONVERTED_SUFFIX
from tests.support import assert_same, files_here, lenet, raw_bytes

pytestmark = pytest.mark.filterwarnings("ignore")


class Conv1D(tn.Module):
    """As in Hugging Face's GPT-2."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight, self.bias = (
            tn.Parameter(torch.empty(inputs, outputs)),
            tn.Parameter(torch.empty(outputs)),
        )

    def forward(self, x):
        return x @ self.weight + self.bias


def gpt2(nn, layer):
    sizes = {"c_attn": (4, 12), "c_fc": (12, 4), "c_proj": (4, 4)}
    layers = [(name, layer(*size)) for name, size in sizes.items()]
    return tn.Sequential(OrderedDict(layers)) if nn is tn else pn.Sequential(*layers)


def same(name, *arguments, **options):
    paddle_name = name.replace("Transpose", "").replace("1d", "1D").replace("2d", "2D").replace(
        "3d", "3D"
    ) + "Transpose" * ("Transpose" in name)
    return lambda: getattr(tn, name)(*arguments, **options), lambda: getattr(pn, paddle_name)(
        *arguments, **options
    )


def recurrent(name, both_ways):
    return (
        lambda: getattr(tn, name)(3, 4, 2, batch_first=True, bidirectional=both_ways),
        lambda: getattr(pn, name.replace("RNN", "SimpleRNN"))(
            3, 4, 2, "bidirect" if both_ways else "forward"
        ),
    )


SEQUENCE, IMAGE = (2, 5, 4), (2, 4, 5, 5)
weight_norm = tn.utils.parametrizations.weight_norm
# The layer's name in the model, both builders, and its inputs' shapes.
CASES = {
    "network": ("net", lambda: lenet(tn), lambda: lenet(pn), [(2, 3, 32, 32)]),
    "Linear": ("x", *same("Linear", 4, 3), [SEQUENCE]),
    "square Linear": ("x", *same("Linear", 4, 4), [SEQUENCE]),
    "Linear without bias": (
        "q_proj",
        lambda: tn.Linear(4, 4, False),
        lambda: pn.Linear(4, 4, bias_attr=False),
        [SEQUENCE],
    ),
    "Embedding": ("word_embeddings", *same("Embedding", 4, 4), ["ids"]),
    "Conv1d": ("x", *same("Conv1d", 5, 3, 2), [SEQUENCE]),
    "grouped Conv2d": ("x", *same("Conv2d", 4, 6, 3, groups=2), [IMAGE]),
    "Conv3d": ("x", *same("Conv3d", 2, 3, 2), [(1, *IMAGE)]),
    "ConvTranspose1d": ("x", *same("ConvTranspose1d", 5, 3, 2), [SEQUENCE]),
    "ConvTranspose2d": ("x", *same("ConvTranspose2d", 4, 3, 2), [IMAGE]),
    "ConvTranspose3d": ("x", *same("ConvTranspose3d", 2, 3, 2), [(1, *IMAGE)]),
    "GroupNorm": ("x", *same("GroupNorm", 2, 4), [IMAGE]),
    "BatchNorm": ("x", *same("BatchNorm2d", 4), [IMAGE]),
    "InstanceNorm": ("x", lambda: tn.InstanceNorm2d(4, affine=True), lambda: pn.InstanceNorm2D(4), [IMAGE]),
    "LayerNorm": ("x", *same("LayerNorm", 4), [SEQUENCE]),
    "LayerNorm over two axes": ("x", *same("LayerNorm", [5, 4]), [SEQUENCE]),
    "PReLU": ("x", *same("PReLU"), [IMAGE]),
    "PReLU per channel": ("act", *same("PReLU", 4), [IMAGE]),
    "Bilinear": ("bilinear", *same("Bilinear", 4, 3, 2), [(2, 4), (2, 3)]),
    "RNN": ("x", *recurrent("RNN", False), [(2, 5, 3)]),
    "LSTM": ("x", *recurrent("LSTM", True), [(2, 5, 3)]),
    "GRU": ("x", *recurrent("GRU", False), [(2, 5, 3)]),
    "LSTMCell": ("x", *same("LSTMCell", 3, 4), [(2, 3)]),
    "GRUCell": ("x", *same("GRUCell", 3, 4), [(2, 3)]),
    "attention": (
        "x",
        lambda: tn.MultiheadAttention(4, 2, batch_first=True),
        lambda: pn.MultiHeadAttention(4, 2),
        [SEQUENCE] * 3,
    ),
    "attention with kdim": (
        "x",
        lambda: tn.MultiheadAttention(4, 2, kdim=3, vdim=6, batch_first=True),
        lambda: pn.MultiHeadAttention(4, 2, kdim=3, vdim=6),
        [SEQUENCE, (2, 5, 3), (2, 5, 6)],
    ),
    "encoder layer": (
        "x",
        lambda: tn.TransformerEncoderLayer(4, 2, 8, batch_first=True),
        lambda: pn.TransformerEncoderLayer(4, 2, 8),
        [SEQUENCE],
    ),
    "decoder layer": (
        "x",
        lambda: tn.TransformerDecoderLayer(4, 2, 4, batch_first=True),
        lambda: pn.TransformerDecoderLayer(4, 2, 4),
        [SEQUENCE] * 2,
    ),
    "weight_norm Conv": (
        "x",
        lambda: tn.utils.weight_norm(tn.Conv2d(4, 4, 3)),
        lambda: pn.utils.weight_norm(pn.Conv2D(4, 4, 3)),
        [IMAGE],
    ),
    "weight_norm Linear": (
        "x",
        lambda: weight_norm(tn.Linear(4, 3)),
        lambda: pn.utils.weight_norm(pn.Linear(4, 3), dim=1),
        [SEQUENCE],
    ),
    "GPT-2": ("x", lambda: gpt2(tn, Conv1D), lambda: gpt2(pn, pn.Linear), [SEQUENCE]),
    "nanoGPT": ("x", lambda: gpt2(tn, tn.Linear), lambda: gpt2(pn, pn.Linear), [SEQUENCE]),
}
# A file that Paddle itself saved does not show these.
NEED_A_TEMPLATE = ("LayerNorm over two axes", "GPT-2", "nanoGPT")


def models(case):
    name, make_torch, make_paddle, _ = CASES[case]
    rng = np.random.default_rng(0)
    with paddle.utils.unique_name.guard():
        ours, theirs = tn.ModuleDict({name: make_torch()}).eval(), pn.LayerDict({name: make_paddle()})
    theirs.eval()
    for state in (ours.state_dict(), theirs.state_dict()):
        for key, value in state.items():
            if "num_batches" not in key:
                drawn = (
                    rng.uniform(0.5, 1, value.shape) if "var" in key else rng.normal(0, 0.3, value.shape)
                ).astype("float32")
                value.copy_(torch.tensor(drawn)) if isinstance(value, torch.Tensor) else value.set_value(
                    drawn
                )
    return ours, theirs


def assert_same_outputs(case, ours, theirs):
    name, _, _, shapes = CASES[case]
    rng = np.random.default_rng(1)
    inputs = [
        np.array([[0, 3, 1]]) if shape == "ids" else rng.normal(size=shape).astype("float32")
        for shape in shapes
    ]
    outputs = ours[name](*map(torch.tensor, inputs)), theirs[name](*map(paddle.to_tensor, inputs))
    first = [output[0] if isinstance(output, tuple) else output for output in outputs]
    np.testing.assert_allclose(first[0].detach().numpy(), first[1].numpy(), atol=2e-5)


def load_strictly(layer, path):
    loaded = paddle.load(path)
    assert {key: (v.shape, v.dtype) for key, v in loaded.items()} == {
        key: (v.shape, v.dtype) for key, v in layer.state_dict().items()
    }
    assert layer.set_state_dict(loaded) == ([], [])


@pytest.mark.parametrize("with_template", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_torch_to_paddle_and_back_bit_for_bit(case, with_template):
    ours, theirs = models(case)
    torch.save(ours.state_dict(), "in.pth")
    paddle.save(theirs.state_dict(), "like.pdparams")
    assert (
        explorer.export(
            "in.pth", "out.pdparams", like="like.pdparams" if with_template else None
        ).plan.warnings
        == []
    )
    load_strictly(theirs, "out.pdparams")
    assert_same_outputs(case, ours, theirs)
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


def save_look_alikes():
    model = tn.ModuleDict({"a": tn.Embedding(4, 4), "b": tn.Linear(4, 4, bias=False)})
    torch.save(model.state_dict(), "in.pth")
    return model


def assert_only_b_is_transposed(model):
    loaded = paddle.load("out.pdparams")
    assert np.array_equal(loaded["a.weight"], model["a"].weight.detach())
    assert np.array_equal(loaded["b.weight"], model["b"].weight.detach().T)


def test_square_look_alikes_are_asked_about_and_settled_by_a_template(ckpt):
    model = save_look_alikes()
    question = ckpt("export", "in.pth", "-o", "out.pdparams", status=2).err
    assert all(word in question for word in ("a.weight", "b.weight", "--layer a=embedding", "--like"))
    assert files_here() == ["in.pth"]
    rows = ckpt("export", "in.pth", "-o", "out.pdparams", "--dry-run", "--json", status=2).json["plan"]
    assert [row["choices"] for row in rows] == [["linear", "embedding"]] * 2
    paddle.save(
        pn.LayerDict({"a": pn.Embedding(4, 4), "b": pn.Linear(4, 4, bias_attr=False)}).state_dict(),
        "like.pdparams",
    )
    ckpt("export", "in.pth", "-o", "out.pdparams", "--like", "like.pdparams")
    assert_only_b_is_transposed(model)


@pytest.mark.parametrize(
    "layer", [{"a": "embedding", "b.weight": "Linear"}, {"a": "embedding", "*": "linear"}]
)
def test_look_alikes_are_settled_by_the_user(layer):
    model = save_look_alikes()
    explorer.export("in.pth", "out.pdparams", layer=layer)
    assert_only_b_is_transposed(model)


def test_a_pickled_model_settles_its_own_layers():
    model = save_look_alikes()
    torch.save(tn.DataParallel(model), "whole.pth")
    explorer.export("whole.pth", "out.pdparams")
    assert_only_b_is_transposed(model)


def test_paddles_gpt2_names_and_a_lone_vector_are_asked_about():
    paddle.save(gpt2(pn, pn.Linear).state_dict(), "in.pdparams")
    with pytest.raises(explorer.Refused, match="3 layers cannot be converted"):
        explorer.export("in.pdparams", "out.pth")
    torch.save(tn.Sequential(tn.RMSNorm(4)).state_dict(), "in.pth")
    with pytest.raises(explorer.Refused, match="0=prelu"):
        explorer.export("in.pth", "out.pdparams")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_and_ties_survive_the_round_trip(dtype):
    model = tn.ModuleDict(
        {"wte": tn.Embedding(9, 4), "shared": tn.Embedding(9, 4), "lm_head": tn.Linear(4, 9, False)}
    ).to(dtype)
    model["lm_head"].weight = model["shared"].weight = model["wte"].weight
    torch.save(model.state_dict(), "in.pth")
    explorer.export("in.pth", "out.pdparams")
    head = paddle.load("out.pdparams")["lm_head.weight"]
    assert str(head.dtype).split(".")[1] == str(dtype).split(".")[1]
    assert head.numpy().tobytes() == raw_bytes(model["wte"].weight.T)
    explorer.export("out.pdparams", "back.pth")
    back = torch.load("back.pth")
    assert_same(back, OrderedDict(model.state_dict()))
    assert back["wte.weight"].data_ptr() == back["shared.weight"].data_ptr()


@pytest.mark.parametrize("name", ["between.safetensors", "between.npz"])
def test_flat_formats_keep_or_change_the_layout_and_remember_it(name):
    ours, theirs = models("square Linear")
    torch.save(ours.state_dict(), "in.pth")
    for layout in (None, "paddle"):
        explorer.export("in.pth", name, layout=layout, force=True)
        with explorer.open(name) as between:
            assert np.array_equal(
                between["x.weight"].numpy(),
                ours["x"].weight.detach().T if layout else ours["x"].weight.detach(),
            )
        explorer.export(name, "out.pdparams", force=True)
        load_strictly(theirs, "out.pdparams")
        assert_same_outputs("square Linear", ours, theirs)


def test_an_unmarked_layout_is_found_from_evidence_or_asked_for():
    ours, theirs = models("network")
    save_file(ours.state_dict(), "in.safetensors")
    explorer.export("in.safetensors", "out.pdparams")
    load_strictly(theirs, "out.pdparams")
    assert_same_outputs("network", ours, theirs)
    np.savez("square.npz", **{"x.weight": np.eye(3), "x.bias": np.ones(3)})
    with pytest.raises(explorer.ChoiceNeeded, match="--from-layout torch or --from-layout paddle"):
        explorer.export("square.npz", "square.pth")


@pytest.mark.parametrize("dtype", [torch.uint16, torch.float8_e4m3fn])
def test_a_dtype_that_paddle_would_misread_is_refused(dtype):
    torch.save({"table": torch.zeros(3, dtype=dtype)}, "in.pth")
    with pytest.raises(explorer.Refused, match="Paddle cannot hold table"):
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


def test_projections_of_several_dtypes_are_fused_without_loss():
    saved = pn.LayerDict({"attn": pn.MultiHeadAttention(4, 2)}).state_dict()
    saved["attn.q_proj.weight"] = saved["attn.q_proj.weight"].astype("float16")
    paddle.save(saved, "in.pdparams")
    explorer.export("in.pdparams", "out.pth")
    expected = np.concatenate([saved[f"attn.{name}_proj.weight"].numpy().T for name in "qkv"])
    assert np.array_equal(torch.load("out.pth")["attn.in_proj_weight"].numpy(), expected)
    assert explorer.diff("out.pth", "in.pdparams").same
