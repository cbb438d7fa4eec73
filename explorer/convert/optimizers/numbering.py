"""Makes up Paddle's internal parameter names, by which its optimizers find their state."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping

from explorer.convert.optimizers.order import paddle_could_mix_up
from explorer.convert.weights.internal_names import CONVERTED_SUFFIX, RNN_CELL_CLASSES
from explorer.convert.weights.kinds import LAYER_KINDS
from explorer.convert.weights.layers import RNN_CELL, RNN_FLAT, Layer
from explorer.convert.weights.mappings import WeightMapping
from explorer.core.tensor import Tensor

# The last part of the internal name, by leaf.
_ENDINGS = {
    **dict.fromkeys(("weight", "scale", "_weight", "weight_orig", "weight_ih"), "w_0"),
    **dict.fromkeys(("_mean", "weight_v", "weight_hh"), "w_1"),
    **dict.fromkeys(("_variance", "weight_g"), "w_2"),
    **dict.fromkeys(("bias", "bias_ih"), "b_0"),
    "bias_hh": "b_1",
}


def make_internal_names(
    mappings: list[WeightMapping],
    tensors: Mapping[str, Tensor],
    trained: Collection[str] | None,
    is_whole: bool,
) -> dict[str, str]:
    """Names for a model whose own we do not know: each is right, or makes loading its state fail.

    `trained` holds the source keys that an optimizer has, where that is known. The model is not whole if
    weights were dropped, whose layers would take numbers too.
    """
    numbering = _Numbering(trained)
    names = {mapping.target: numbering.name(mapping, tensors[mapping.target]) for mapping in mappings}
    if is_whole and not paddle_could_mix_up({name: tensors[key].shape for key, name in names.items()}):
        return names
    return {key: name + CONVERTED_SUFFIX for key, name in names.items()}


class _Numbering:
    """Numbers weights as a script would that builds this model first, and its layers in the order given."""

    def __init__(self, trained: Collection[str] | None) -> None:
        self._trained = trained
        self._counts: Counter[str] = Counter()
        self._layer_names: dict[str, str] = {}
        self._by_identity: dict[Hashable, str] = {}
        # Those of the last convolution, or 0 after a matrix. A norm's class is named for them.
        self._dimensions = 0

    def name(self, mapping: WeightMapping, tensor: Tensor) -> str:
        layer, kind = mapping.layer, mapping.decision.kind
        if layer.rank is not None and layer.rank >= 2 and kind != "layernorm":
            self._dimensions = layer.rank - 2
        owner, leaf = _owner_and_leaf(mapping.target)
        layer_class = _layer_class(layer, kind, self._dimensions) if leaf in _ENDINGS else None
        if tensor.identity in self._by_identity:
            # A layer takes a number even if its weight is then tied to another's. An RNN's cells have theirs.
            if layer_class and not RNN_CELL.search(mapping.target):
                self._layer_name(owner, layer_class)
            return self._by_identity[tensor.identity]
        if layer_class is None or (leaf == "weight_v" and not layer.has("weight_g")):
            name = self._bare_name(mapping, tensor)
        else:
            name = f"{self._layer_name(owner, layer_class)}.{_ENDINGS[leaf]}"
        self._by_identity[tensor.identity] = name
        return name

    def _next(self, prefix: str) -> str:
        name = f"{prefix}_{self._counts[prefix]}"
        self._counts[prefix] += 1
        return name

    def _layer_name(self, owner: str, layer_class: str) -> str:
        if owner not in self._layer_names:
            self._layer_names[owner] = self._next(layer_class)
        return self._layer_names[owner]

    def _bare_name(self, mapping: WeightMapping, tensor: Tensor) -> str:
        """For a parameter or a buffer that none of Paddle's layers made."""
        is_trained = self._trained is None or all(key in self._trained for key in mapping.sources)
        if tensor.dtype.trainable and is_trained:
            return f"{self._next('create_parameter')}.w_0"
        return self._next("generated_tensor")


def _owner_and_leaf(key: str) -> tuple[str, str]:
    """In Paddle, each level and direction of an RNN is a layer of its own."""
    owner, _, leaf = key.rpartition(".")
    if match := RNN_FLAT.fullmatch(leaf):
        return f"{owner}/{match['number']}{match['reverse']}", match["leaf"]
    return owner, leaf


def _layer_class(layer: Layer, kind: str, dimensions: int) -> str | None:
    if paddle_class := LAYER_KINDS[kind].paddle_class:
        return paddle_class.format(dimensions=max(dimensions, 1))
    hidden = layer.tensors.get("weight_hh_l0") or layer.tensors.get("weight_hh")
    if hidden and len(hidden.shape) == 2 and hidden.shape[1]:
        gates = hidden.shape[0] // hidden.shape[1]
        return RNN_CELL_CLASSES.get(gates)
    if not layer.shape:
        return None
    if layer.rank == 1:
        if not layer.bias_shape:
            return None
        return "group_norm" if dimensions else "layer_norm"
    if layer.rank == 2:
        return "linear" if layer.bias_shape else "embedding"
    if layer.bias_shape in (None, layer.shape[:1]):
        return f"conv{dimensions}d"
    return f"conv{dimensions}d_transpose"
