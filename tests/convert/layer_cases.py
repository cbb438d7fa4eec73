"""Each kind of layer, built in both real frameworks."""

import re
import warnings
from collections import OrderedDict

import numpy as np
import paddle
import torch
from paddle import nn as pn
from torch import nn as tn

from tests.support import lenet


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
    """Builders of a layer with the same arguments in both. ConvTranspose2d is Paddle's Conv2DTranspose."""
    paddle_name = re.sub(r"(Transpose)?(\d)d", r"\2D\1", name)
    return (
        lambda: getattr(tn, name)(*arguments, **options),
        lambda: getattr(pn, paddle_name)(*arguments, **options),
    )


def recurrent(name, both_ways):
    return (
        lambda: getattr(tn, name)(3, 4, 2, batch_first=True, bidirectional=both_ways),
        lambda: getattr(pn, name.replace("RNN", "SimpleRNN"))(
            3, 4, 2, "bidirect" if both_ways else "forward"
        ),
    )


def older_weight_norm(layer):
    """torch has deprecated this spelling, which many checkpoints have."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return tn.utils.weight_norm(layer)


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
        lambda: older_weight_norm(tn.Conv2d(4, 4, 3)),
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
    """A torch model and a Paddle one that each hold the case's layer, with different random weights."""
    name, make_torch, make_paddle, _ = CASES[case]
    rng = np.random.default_rng(0)

    def drawn(key, shape):
        values = rng.uniform(0.5, 1, shape) if "var" in key else rng.normal(0, 0.3, shape)
        return values.astype("float32")

    with paddle.utils.unique_name.guard():
        ours, theirs = tn.ModuleDict({name: make_torch()}).eval(), pn.LayerDict({name: make_paddle()})
    theirs.eval()
    for key, value in ours.state_dict().items():
        if "num_batches" not in key:
            value.copy_(torch.tensor(drawn(key, value.shape)))
    for key, value in theirs.state_dict().items():
        value.set_value(drawn(key, value.shape))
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


def without_biases(nn, sizes=((4, 6), (6, 6))):
    no_bias = {"bias": False} if nn is tn else {"bias_attr": False}
    return nn.Sequential(*(nn.Linear(*size, **no_bias) for size in sizes))


def load_strictly(layer, path):
    loaded = paddle.load(path)
    assert {key: (v.shape, v.dtype) for key, v in loaded.items()} == {
        key: (v.shape, v.dtype) for key, v in layer.state_dict().items()
    }
    assert layer.set_state_dict(loaded) == ([], [])
