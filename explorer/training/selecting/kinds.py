"""Which weights are norms, biases and embeddings, whatever they are called."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from explorer.core.shapes import Shape
from explorer.training.weights import known_names
from explorer.training.weights.state_dict import BUFFER_NAMES, StateDict

NORM, BIAS, EMBEDDING = KINDS = ("norm", "bias", "embedding")

# What peft puts between a layer and its weights.
_PEFT = re.compile(r"\.(base_layer|original_module|modules_to_save(\.\w+(?=\.))?)(?=\.)")
_BIAS = re.compile(r"(?i)(^|_)bias(es)?(_|\d*$)|^(b|beta|offset|shift)(_?\d+)?$")
_LAYER_SCALE = re.compile(r"(?i)(^|\.)(ls|gamma|\w*scale\w*)_?\d*$")
_NUMBERED = re.compile(r"\.\d+(?=\.)")
_IN_A_BLOCK = re.compile(r"\.\d+\.\D")


class Kinds(NamedTuple):
    """A norm's bias is of two kinds."""

    sure: frozenset[str] = frozenset()
    # Those that the file neither shows nor rules out.
    open: frozenset[str] = frozenset()


_OTHER, _NORM, _EMBEDDING = Kinds(), Kinds(frozenset({NORM})), Kinds(frozenset({EMBEDDING}))
_MAYBE_NORM, _MAYBE_EMBEDDING = Kinds(open=frozenset({NORM})), Kinds(open=frozenset({EMBEDDING}))


def kinds_in(model: StateDict) -> dict[str, Kinds]:
    """By key. A norm's running statistics count with it."""
    # A pickled module has its layers' classes, and Paddle's internal names start with them.
    classes = {name: module.class_name.rpartition(".")[2] for name, module in model.modules.items()}
    for key, internal in model.paddle_names.items():
        if key.endswith("weight"):
            classes[key.rpartition(".")[0]] = internal.partition(".")[0]
    return kinds_by_name({key: tensor.shape for key, tensor in model.tensors.items()}, classes)


def kinds_by_name(shapes: Mapping[str, Shape | None], classes: Mapping[str, str] = {}) -> dict[str, Kinds]:
    """A shape is None where it is not known. `classes` goes by the layers' names."""
    layers: dict[str, dict[str, Shape | None]] = defaultdict(dict)
    for key, shape in shapes.items():
        layer, _, leaf = key.rpartition(".")
        layers[layer][leaf] = shape
    parents = {layer.rpartition(".")[0] for layer in layers} | {""}
    found = {}
    for layer, leaves in layers.items():
        name = _PEFT.sub("", f"{layer}.")[:-1]
        of_layer = _by_class(classes.get(layer, "")) or _of_layer(name, leaves, layer in parents)
        for leaf in leaves:
            found[f"{layer}.{leaf}" if layer else leaf] = _of_weight(of_layer, leaf, leaves)
    return found


def _is_vector(shape: Shape | None) -> bool:
    """Also one that is shaped for broadcasting, such as 1×C×1×1."""
    return shape is None or sum(length != 1 for length in shape) <= 1


@lru_cache(maxsize=1024)
def _by_class(class_name: str) -> Kinds | None:
    plain = class_name.lower().replace("_", "").rstrip("0123456789")
    if re.search(r"(batch|layer|group|instance|rms)norm(\dd)?$", plain):
        return _NORM
    if plain in ("embedding", "embeddingbag"):
        return _EMBEDDING
    return _OTHER if plain in ("linear", "prelu") else None


def _of_layer(name: str, leaves: dict[str, Shape | None], has_children: bool) -> Kinds:
    if not BUFFER_NAMES.isdisjoint(leaves):
        return _NORM
    shapes = list(leaves.values())
    if has_children and "weight" not in leaves:
        return _OTHER
    if len(leaves) == 2 and shapes[0] and shapes[0] == shapes[1] and any(map(_BIAS.search, leaves)):
        # A scale and a shift for each element.
        is_scaled = not all(map(_BIAS.search, leaves))
        return _NORM if is_scaled and (len(shapes[0]) == 1 or "weight" in leaves) else _OTHER
    norms = (known_names.NORM, known_names.BATCH_NORM)
    if all(map(_is_vector, shapes)) and any(_is_named(name, pattern) for pattern in norms):
        return _NORM
    if len(leaves) > 1:
        return _OTHER
    ((leaf, shape),) = leaves.items()
    if shape is not None and len(shape) == 1:
        return _of_lone_vector(name, leaf, shape)
    return _of_lone_matrix(name, shape) if leaf == "weight" and (shape is None or len(shape) == 2) else _OTHER


def _of_lone_vector(name: str, leaf: str, shape: Shape) -> Kinds:
    """An RMSNorm and a PReLU each hold just that."""
    is_other = shape == (1,) or _is_named(name, known_names.PRELU) or _LAYER_SCALE.search(name)
    return _MAYBE_NORM if leaf in ("weight", "scale", "g") and not is_other else _OTHER


def _of_lone_matrix(name: str, shape: Shape | None) -> Kinds:
    """An Embedding and a Linear without a bias each hold just that."""
    if _is_named(name, known_names.EMBEDDING):
        return _EMBEDDING
    if _is_named(name, known_names.LINEAR):
        return _OTHER
    if re.search(r"(?i)emb[^.]*(\.\d+)?$", name):
        return _EMBEDDING
    if shape is None:
        return Kinds(open=frozenset({NORM, EMBEDDING}))
    # Blocks work on vectors. Ids are looked up before the first of them.
    return _OTHER if _IN_A_BLOCK.search(name) else _MAYBE_EMBEDDING


def _is_named(name: str, pattern: str) -> bool:
    # All blocks and experts then share an answer.
    return _matches(_NUMBERED.sub(".0", name), pattern)


@lru_cache(maxsize=4096)
def _matches(name: str, pattern: str) -> bool:
    return re.search(pattern, name) is not None


def _of_weight(of_layer: Kinds, leaf: str, leaves: dict[str, Shape | None]) -> Kinds:
    if leaf == "weight":
        return of_layer
    shape = leaves[leaf]
    # GPT-2 calls its attention mask a bias.
    if _BIAS.search(leaf) and (_is_vector(shape) or of_layer is _NORM):
        is_named_so = "bias" in leaf.lower()
        return Kinds(of_layer.sure | {BIAS}) if is_named_so or len(leaves) > 1 else of_layer
    if of_layer is _OTHER and _is_vector(shape) and "norm" in leaf.lower():
        return _NORM
    # Such as a ViT's pos_embed, which has no layer of its own.
    return _EMBEDDING if of_layer is _OTHER and "emb" in leaf.lower() else of_layer
