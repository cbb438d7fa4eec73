"""The kinds of layer, and how each differs between torch and Paddle."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from explorer.convert.weights.layers import Layer, last_part
from explorer.core.messages import tr


class LayerKind(NamedTuple):
    """What happens to a layer's leaves on the way from torch to Paddle. The way back undoes it."""

    title: str
    # Whether a layer with these weights could be of this kind.
    fits: Callable[[Layer], bool]
    rename: Mapping[str, str] = {}
    transpose: tuple[str, ...] = ()
    flatten: tuple[str, ...] = ()
    as_row: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    # Matches the classes of this kind in either framework, in lower case and without underscores.
    classes: str | None = None
    # What Paddle calls the class in its internal names.
    paddle_class: str | None = None
    # Other words that the user may type for this kind.
    synonyms: tuple[str, ...] = ()


MATRICES = ("weight", "weight_v", "weight_orig", "weight_mask")

# By the fixed word that users type, recipes hold and decisions name.
LAYER_KINDS = {
    "linear": LayerKind(
        "Linear",
        fits=lambda layer: layer.rank == 2,
        transpose=MATRICES,
        classes=r"(lazy|nondynamicallyquantizable)?linear",
        paddle_class="linear",
        synonyms=("transposed",),
    ),
    "linear-dim0": LayerKind(
        tr("Linear, weight-normed per input"),
        fits=lambda layer: layer.rank == 2 and layer.has("weight_g"),
        transpose=MATRICES,
        paddle_class="linear",
    ),
    "embedding": LayerKind(
        "Embedding",
        fits=lambda layer: layer.rank == 2,
        classes=r"embedding(bag)?",
        paddle_class="embedding",
    ),
    "batchnorm": LayerKind(
        "BatchNorm",
        fits=lambda layer: layer.has("running_mean") or layer.has("_mean"),
        rename={"running_mean": "_mean", "running_var": "_variance"},
        drop=("num_batches_tracked",),
        classes=r"(sync|frozen)?batchnorm(\dd)?",
        paddle_class="batch_norm{dimensions}d",
    ),
    "instancenorm": LayerKind(
        "InstanceNorm",
        fits=lambda layer: layer.rank == 1 or layer.has("scale") or layer.has("running_mean"),
        rename={"weight": "scale"},
        drop=("running_mean", "running_var", "num_batches_tracked"),
        classes=r"instancenorm\dd",
        paddle_class="instance_norm{dimensions}d",
    ),
    "layernorm": LayerKind(
        "LayerNorm",
        fits=lambda layer: layer.rank is not None and layer.bias_shape in (None, layer.shape),
        flatten=("weight", "bias"),
        classes=r"layernorm|rmsnorm",
        paddle_class="layer_norm",
    ),
    "prelu": LayerKind(
        "PReLU",
        fits=lambda layer: layer.has("_weight") or (layer.rank == 1 and not layer.bias_shape),
        rename={"weight": "_weight"},
        classes=r"prelu",
        paddle_class="p_re_lu",
    ),
    "bilinear": LayerKind(
        "Bilinear",
        fits=lambda layer: layer.rank == 3,
        as_row=("bias",),
        classes=r"bilinear",
        paddle_class="bilinear",
    ),
    # These two change the number of weights, so to_paddle and to_torch each have a function for them.
    "rnn": LayerKind("RNN", fits=lambda layer: layer.has("weight_ih_l0")),
    "attention": LayerKind(
        "MultiheadAttention",
        fits=lambda layer: not layer.tensors or layer.has("in_proj_weight") or layer.has("q_proj_weight"),
        paddle_class="linear",
        synonyms=("multiheadattention",),
    ),
    "as-is": LayerKind(
        tr("Leave as it is"),
        fits=lambda layer: True,
        classes=r"conv(transpose)?\dd(transpose)?|groupnorm",
        synonyms=("conv", "conv1d", "asis", "as_is"),
    ),
}
_CLASSES = [(kind.classes, word) for word, kind in LAYER_KINDS.items() if kind.classes]


def kind_of_class(class_name: str) -> str | None:
    """`class_name` is torch's, or the one in Paddle's internal names."""
    plain = last_part(class_name).removeprefix("Parametrized").lower().replace("_", "")
    return next((word for pattern, word in _CLASSES if re.fullmatch(pattern, plain)), None)


def kind_typed_as(typed: str) -> str | None:
    plain = typed.strip().lower()
    return next((word for word, kind in LAYER_KINDS.items() if plain in (word, *kind.synonyms)), None)
