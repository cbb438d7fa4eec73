"""Maps each weight of a torch model to Paddle's name and shape for it."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

from explorer.convert.weights.decision import Decision
from explorer.convert.weights.inputs import ConversionInputs
from explorer.convert.weights.kinds import LAYER_KINDS
from explorer.convert.weights.layers import PROJECTIONS, Layer, key_in
from explorer.convert.weights.mappings import MappedModel, WeightMapping, cell_leaves, reshaping_to, unchanged
from explorer.core.derived import Transposed
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.regrouped import Picked, Run
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor


def map_to_paddle(inputs: ConversionInputs, decisions: Mapping[str, Decision]) -> MappedModel:
    mapped = MappedModel()
    for layer in inputs.source.layers.values():
        decision = decisions[layer.name]
        if _kind_would_be_lost(layer, decision):
            mapped.round_trip.kinds[layer.name] = decision.kind
        # In Paddle, projections that torch keeps apart look like ones that it fuses.
        if layer.own_name == "q_proj" and inputs.source_has(key_in(layer.parent, "out_proj")):
            mapped.round_trip.kinds[layer.parent] = "as-is"
        if decision.kind == "attention":
            mapped.mappings += _split_attention(layer, decision)
        else:
            _map_leaves(mapped, layer, decision)
        if decision.kind == "rnn":
            mapped.mappings += _cell_copies(layer, decision)
    return mapped


def _kind_would_be_lost(layer: Layer, decision: Decision) -> bool:
    """Whether the Paddle file alone would leave the kind open, or would suggest another."""
    if decision.kind == "layernorm" and layer.rank != 1:
        return True
    return layer.rank == 2 and (
        decision.kind == "as-is"
        or decision.certainty == "chosen"
        or layer.has_conv1d_name
        or layer.has("weight_g")
        or layer.former_name is not None
    )


def _map_leaves(mapped: MappedModel, layer: Layer, decision: Decision) -> None:
    kind = LAYER_KINDS[decision.kind]
    # Paddle's weight_norm declares weight_g last.
    for leaf in sorted(layer.tensors, key=lambda leaf: leaf == "weight_g"):
        tensor, key = layer.tensors[leaf], layer.keys[leaf]
        if leaf in kind.drop:
            mapped.dropped[key] = _not_kept_by(kind.title)
            continue
        make: Callable[[Tensor], Tensor] = unchanged
        if leaf in kind.transpose and len(tensor.shape) == 2:
            make = Transposed
        elif leaf in kind.flatten or (leaf == "weight_g" and tensor.shape):
            make = reshaping_to((tensor.numel,))
            if len(tensor.shape) > 1:
                mapped.round_trip.shapes[key] = tensor.shape
        elif leaf in kind.as_row:
            make = reshaping_to((1, tensor.numel))
        target = layer.key(kind.rename.get(leaf, leaf))
        mapped.mappings.append(WeightMapping(target, (key,), make, layer, decision))


@cache
def _not_kept_by(layer_class: str) -> str:
    return tr("Paddle's {layer_class} does not keep it", layer_class=layer_class)


def _cell_copies(layer: Layer, decision: Decision) -> Iterator[WeightMapping]:
    for leaf, cell_leaf in cell_leaves(layer).items():
        yield WeightMapping(layer.key(cell_leaf), (layer.keys[leaf],), unchanged, layer, decision)


def _split_attention(layer: Layer, decision: Decision) -> Iterator[WeightMapping]:
    def mapping(target_leaf: str, source_leaf: str, make: Callable[[Tensor], Tensor]) -> WeightMapping:
        return WeightMapping(layer.key(target_leaf), (layer.keys[source_leaf],), make, layer, decision)

    for leaf in ("in_proj_weight", "in_proj_bias"):
        if layer.has(leaf):
            _require_thirds(layer.keys[leaf], layer.tensors[leaf])
    for part, name in enumerate(PROJECTIONS):
        if layer.has("in_proj_weight"):
            yield mapping(f"{name}.weight", "in_proj_weight", _third(part, then=Transposed))
        elif layer.has(f"{name}_weight"):
            yield mapping(f"{name}.weight", f"{name}_weight", Transposed)
        if layer.has("in_proj_bias"):
            yield mapping(f"{name}.bias", "in_proj_bias", _third(part, then=unchanged))
    for leaf, key in layer.keys.items():
        if not leaf.startswith("in_proj_") and not leaf.endswith("_proj_weight"):
            yield WeightMapping(key, (key,), unchanged, layer, decision)


def _require_thirds(key: str, fused: Tensor) -> None:
    if not fused.shape or fused.shape[0] % len(PROJECTIONS):
        raise Refused(
            tr(
                "{key} cannot be split into equal parts for q, k and v: its shape is {shape}. Leave it as it "
                "is with {layer}.",
                key=key,
                shape=list(fused.shape),
                layer=Remedy("layer", {key: "as-is"}),
            )
        )


def _third(part: int, then: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    def make(fused: Tensor) -> Tensor:
        rows = fused.shape[0] // len(PROJECTIONS)
        return then(Picked(fused, 0, [Run(part * rows, (part + 1) * rows)], "split", f"{part + 1}/3"))

    return make
