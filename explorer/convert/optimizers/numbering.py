"""Paddle's internal parameter names, by which its optimizers find their state."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping

from explorer.convert.optimizers.order import paddle_could_mix_up
from explorer.convert.weights.internal_names import CONVERTED
from explorer.convert.weights.layers import RNN_CELL, RNN_FLAT, Module
from explorer.convert.weights.moves import Move
from explorer.core.tensor import Tensor

_CLASSES = {
    "linear": "linear",
    "linear-dim0": "linear",
    "attention": "linear",
    "embedding": "embedding",
    "layernorm": "layer_norm",
    "prelu": "p_re_lu",
    "bilinear": "bilinear",
}
_CELLS = {1: "simple_rnn_cell", 3: "gru_cell", 4: "lstm_cell"}
_SLOTS = {
    **dict.fromkeys(("weight", "scale", "_weight", "weight_orig", "weight_ih"), "w_0"),
    **dict.fromkeys(("_mean", "weight_v", "weight_hh"), "w_1"),
    **dict.fromkeys(("_variance", "weight_g"), "w_2"),
    **dict.fromkeys(("bias", "bias_ih"), "b_0"),
    "bias_hh": "b_1",
}


def internal_names(
    moves: list[Move], tensors: Mapping[str, Tensor], trained: Collection[str] | None, is_whole: bool
) -> dict[str, str]:
    """Names for a model whose own we do not know: each is right, or makes loading its state fail.

    `trained` holds the source keys that an optimizer has, where that is known. The model is not whole if
    weights were dropped, whose layers would take numbers too.
    """
    names = _fresh_names(moves, tensors, trained)
    if is_whole and not paddle_could_mix_up({name: tensors[key].shape for key, name in names.items()}):
        return names
    return {key: name + CONVERTED for key, name in names.items()}


def _fresh_names(
    moves: list[Move], tensors: Mapping[str, Tensor], trained: Collection[str] | None
) -> dict[str, str]:
    """As a script would number them that builds this model first, and its layers in this order."""
    made: Counter[str] = Counter()
    layers: dict[Hashable, str] = {}
    tied: dict[Hashable, str] = {}
    names, dimensions = {}, 0
    for move in moves:
        module, tensor = move.module, tensors[move.target]
        owner, _, leaf = move.target.rpartition(".")
        if match := RNN_FLAT.fullmatch(leaf):
            owner, leaf = f"{owner}/{match[2]}{match[3]}", match[1]
        if module.rank is not None and module.rank >= 2 and move.decision.kind != "layernorm":
            dimensions = module.rank - 2
        layer_class = _layer_class(module, move.decision.kind, dimensions) if leaf in _SLOTS else None
        if tensor.identity not in tied:
            if layer_class is None or (leaf == "weight_v" and "weight_g" not in module.tensors):
                is_parameter = tensor.dtype.trainable and (trained is None or move.sources[0] in trained)
                prefix = "create_parameter" if is_parameter else "generated_tensor"
                tied[tensor.identity] = f"{prefix}_{made[prefix]}" + ".w_0" * is_parameter
                made[prefix] += 1
            else:
                _number(layers, made, owner, layer_class)
                tied[tensor.identity] = f"{layers[owner]}.{_SLOTS[leaf]}"
        elif layer_class and not RNN_CELL.search(move.target):
            _number(layers, made, owner, layer_class)
        names[move.target] = tied[tensor.identity]
    return names


def _number(layers: dict[Hashable, str], made: Counter[str], owner: str, layer_class: str) -> None:
    if owner not in layers:
        layers[owner] = f"{layer_class}_{made[layer_class]}"
        made[layer_class] += 1


def _layer_class(module: Module, kind: str, dimensions: int) -> str | None:
    """`dimensions` is that of the convolution before this layer, or 0 after a matrix."""
    if kind in _CLASSES:
        return _CLASSES[kind]
    if kind in ("batchnorm", "instancenorm"):
        return f"{kind.removesuffix('norm')}_norm{max(dimensions, 1)}d"
    hidden = module.tensors.get("weight_hh_l0") or module.tensors.get("weight_hh")
    if hidden and len(hidden.shape) == 2 and hidden.shape[1]:
        return _CELLS.get(hidden.shape[0] // hidden.shape[1])
    if not module.shape:
        return None
    if module.rank == 1:
        return ("group_norm" if dimensions else "layer_norm") if module.bias_shape else None
    if module.rank == 2:
        return "linear" if module.bias_shape else "embedding"
    return f"conv{dimensions}d" + "_transpose" * (module.bias_shape not in (None, module.shape[:1]))
