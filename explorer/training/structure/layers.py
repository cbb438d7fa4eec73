"""Gathers a model's tensors into layers, in the model's order."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from explorer.core import progress
from explorer.training.naming.modules import ROOT, role_of
from explorer.training.structure.order import in_usual_order

# Not translated: the names that a layer gives its own tensors, also when it is adapted or quantized.
_OWN_TENSOR = re.compile(
    r"[./](?:(?:lora_\w+|lora|base_layer|original_module|modules_to_save|parametrizations|weight|bias)\..*"
    r"|(?:weight|bias|running_|kernel|scale|dora_|lora_magnitude)\w*|q(?:weight|zeros)|g_idx|[wb]_\d+|[wb]"
    r"|alpha|beta|gamma|embedding|_mean|_variance|_weight|num_batches_tracked)$"
    r"|(?<=proj)_(?:weight|bias)$"
)
# A segment keeps its separator. kohya's adapters join theirs with underscores: blocks_0_attn.
_SEGMENT = re.compile(r".*?(?:[./]|\d_(?=[A-Za-z])|$)", re.DOTALL)
_BLOCK = re.compile(r"(?:.*?\.)??\d+\.")
_MAX_DEPTH = 30


class Layer(NamedTuple):
    segments: tuple[str, ...]
    keys: list[str]
    # Its largest tensor, which stands for it.
    main: str
    # A norm, a bias or the like, whose figures are not those of a matrix.
    minor: bool


def name_of(segments: Sequence[str]) -> str:
    return "".join(segments).rstrip("./").removesuffix("_")


def layer_name(key: str) -> str:
    own = _OWN_TENSOR.search(key)
    return key[: own.start()] if own and own.start() else key


def block_of(key: str) -> str:
    """The outermost numbered module around a weight, or "" if there is none."""
    block = _BLOCK.match(key)
    return block[0][:-1] if block else ""


def layers_of(shapes: Mapping[str, Sequence[int]]) -> list[Layer]:
    keys_by_name = defaultdict(list)
    for key in progress.checking(sorted(shapes) if _are_shuffled(shapes) else shapes):
        keys_by_name[layer_name(key)].append(key)
    layers = []
    for name, keys in progress.checking(keys_by_name.items()):
        main = max(keys, key=lambda key: (math.prod(shapes[key]), key.endswith(("weight", "w_0"))))
        is_vector = math.prod(shapes[main]) == max(shapes[main], default=1)
        layers.append(Layer(_segments(name), keys, main, is_vector or main.endswith("bias")))
    order = cache(in_usual_order)
    return list(_ordered(layers, 0, ROOT, order))


def _are_shuffled(keys: Iterable[str]) -> bool:
    """Early safetensors files list their keys in any order. In the model's, each block's lie together."""
    blocks = [block for block, _ in groupby(filter(None, map(block_of, progress.checking(keys))))]
    return len(blocks) != len(set(blocks))


def _segments(name: str) -> tuple[str, ...]:
    segments = _SEGMENT.findall(f"{name}.")[:-1]
    if len(segments) > _MAX_DEPTH:
        segments[_MAX_DEPTH:] = ["".join(segments[_MAX_DEPTH:])]
    return tuple(segments)


def children_of(layers: list[Layer], depth: int) -> dict[str, list[Layer]]:
    """By their segment at this depth. A layer that ends above it is under ""."""
    children = defaultdict(list)
    for layer in layers:
        children[layer.segments[depth][:-1] if depth < len(layer.segments) else ""].append(layer)
    return children


def _ordered(
    layers: list[Layer], depth: int, role: str, order: Callable[[tuple[str, ...], str], list[str]]
) -> Iterator[Layer]:
    if len(layers) == 1:
        yield layers[0]
        return
    progress.check()
    children = children_of(layers, depth)
    yield from children.pop("", ())
    for name in order(tuple(children), role):
        yield from _ordered(children[name], depth + 1, role_of(name, role), order)
