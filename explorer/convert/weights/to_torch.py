"""Maps each weight of a Paddle model to torch's name and shape for it."""

from collections.abc import Callable, Iterator, Mapping
from math import prod

from explorer.convert.weights.decision import Decision
from explorer.convert.weights.inputs import ConversionInputs
from explorer.convert.weights.kinds import LAYER_KINDS
from explorer.convert.weights.layers import PARAMETRIZED, PROJECTIONS, RNN_CELL, Layer
from explorer.convert.weights.mappings import MappedModel, WeightMapping, cell_leaves, reshaping_to, unchanged
from explorer.core.derived import Joined, Transposed
from explorer.core.dtypes import DTYPES
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.shapes import Shape
from explorer.core.tensor import StoredTensor, Tensor

_NEWER_SPELLING = {leaf: newer for newer, leaf in PARAMETRIZED.items()}
_COUNT_STARTS_AT_0 = tr("torch counts batches and Paddle does not, so it starts at 0")


def map_to_torch(inputs: ConversionInputs, decisions: Mapping[str, Decision]) -> MappedModel:
    mapped = MappedModel()
    fused: set[str] = set()
    for layer in inputs.source.layers.values():
        parent = decisions.get(layer.parent)
        if layer.own_name in PROJECTIONS and parent and parent.kind == "attention":
            if layer.parent not in fused:
                fused.add(layer.parent)
                mapped.mappings += _fuse_attention(inputs, inputs.layers[layer.parent], parent)
            continue
        decision = decisions[layer.name]
        _map_leaves(mapped, inputs, layer, decision)
        if decision.kind == "batchnorm":
            mapped.mappings.append(batch_counter(layer, decision))
    return mapped


def _map_leaves(mapped: MappedModel, inputs: ConversionInputs, layer: Layer, decision: Decision) -> None:
    torch_leaves = {paddle: torch for torch, paddle in LAYER_KINDS[decision.kind].rename.items()}
    cells = _saved_cells(layer) if decision.kind == "rnn" else {}
    # torch's weight_norm declares weight_v last.
    for leaf in sorted(layer.tensors, key=lambda leaf: leaf == "weight_v" and layer.has("weight_g")):
        if cells and RNN_CELL.fullmatch(leaf):
            continue
        source = layer.keys[leaf]
        if leaf in cells:
            # Paddle lets the cell's copy win when it loads, so that is the one taken.
            source = layer.keys[cells[leaf]]
            mapped.dropped[layer.keys[leaf]] = tr("the same weight as {key}", key=source)
        target = _torch_key(inputs, layer, torch_leaves.get(leaf, leaf))
        make = _maker(inputs, layer, decision, leaf, target)
        mapped.mappings.append(WeightMapping(target, (source,), make, layer, decision))


def _saved_cells(rnn: Layer) -> dict[str, str]:
    return {leaf: cell_leaf for leaf, cell_leaf in cell_leaves(rnn).items() if rnn.has(cell_leaf)}


def _torch_key(inputs: ConversionInputs, layer: Layer, leaf: str) -> str:
    """weight_norm has two spellings in torch. The older is written, unless the target model has the newer."""
    if leaf not in _NEWER_SPELLING:
        return layer.key(leaf)
    if counterpart := inputs.counterpart(layer):
        is_newer = "parametrizations" in counterpart.keys.get(leaf, "")
    else:
        is_newer = layer.key(_NEWER_SPELLING["weight_g"]) in inputs.round_trip.shapes
    return layer.key(_NEWER_SPELLING[leaf] if is_newer else leaf)


def _maker(
    inputs: ConversionInputs, layer: Layer, decision: Decision, leaf: str, target: str
) -> Callable[[Tensor], Tensor]:
    kind, tensor = LAYER_KINDS[decision.kind], layer.tensors[leaf]
    if leaf in kind.transpose and len(tensor.shape) == 2:
        return Transposed
    if leaf == "weight_g" and layer.shape and tensor.shape:
        return reshaping_to(_known_shape(inputs, layer, leaf, target) or _magnitude_shape(layer, decision))
    if leaf in kind.flatten:
        return reshaping_to(_known_shape(inputs, layer, leaf, target) or tensor.shape)
    if leaf in kind.as_row:
        return reshaping_to((tensor.numel,))
    return unchanged


def _known_shape(inputs: ConversionInputs, layer: Layer, leaf: str, target: str) -> Shape | None:
    """torch's shape for a leaf that Paddle keeps flat, if the template or the round trip gives it."""
    shape = inputs.round_trip.shapes.get(target)
    counterpart = inputs.counterpart(layer)
    if counterpart and counterpart.has(leaf):
        shape = counterpart.tensors[leaf].shape
    if shape and min(shape) >= 0 and prod(shape) == layer.tensors[leaf].numel:
        return shape
    return None


def _magnitude_shape(layer: Layer, decision: Decision) -> Shape:
    """torch keeps weight_norm's magnitudes with the rank of the weight."""
    assert layer.shape is not None
    weight_shape = layer.shape[::-1] if LAYER_KINDS[decision.kind].transpose else layer.shape
    magnitudes = layer.tensors["weight_g"]
    if magnitudes.numel not in weight_shape:
        return magnitudes.shape
    shape = [1] * len(weight_shape)
    axis = 1 if decision.kind == "linear-dim0" else weight_shape.index(magnitudes.numel)
    shape[axis] = magnitudes.numel
    return tuple(shape)


def batch_counter(layer: Layer, decision: Decision) -> WeightMapping:
    return WeightMapping(
        layer.key("num_batches_tracked"),
        (),
        lambda: StoredTensor.holding(0, DTYPES["int64"], ()),
        layer,
        decision._replace(reason=_COUNT_STARTS_AT_0),
    )


def _fuse_attention(inputs: ConversionInputs, layer: Layer, decision: Decision) -> Iterator[WeightMapping]:
    parts = [inputs.layers[layer.key(name)] for name in PROJECTIONS]
    weights = tuple(part.keys["weight"] for part in parts)
    if len({part.shape for part in parts}) == 1:
        yield WeightMapping(layer.key("in_proj_weight"), weights, _joined_weights, layer, decision)
    else:
        for name, key in zip(PROJECTIONS, weights, strict=True):
            yield WeightMapping(layer.key(f"{name}_weight"), (key,), Transposed, layer, decision)
    biases = tuple(part.keys["bias"] for part in parts if part.has("bias"))
    if len(biases) == len(parts):
        yield WeightMapping(layer.key("in_proj_bias"), biases, _joined_biases, layer, decision)
    elif biases:
        raise Refused(
            tr("torch joins the three biases of {layer}. Keep all of them, or none.", layer=layer.name)
        )


def _joined_weights(*weights: Tensor) -> Tensor:
    return Joined([Transposed(weight) for weight in weights])


def _joined_biases(*biases: Tensor) -> Tensor:
    return Joined(biases)
