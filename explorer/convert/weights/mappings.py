"""Which source weights become which target weight, and how. Both directions share what is here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from explorer.convert.weights.decision import Decision
from explorer.convert.weights.inputs import ConversionInputs
from explorer.convert.weights.layers import RNN_FLAT, Layer, key_in
from explorer.convert.weights.round_trip import RoundTripInfo
from explorer.core.derived import Reshaped
from explorer.core.shapes import Shape
from explorer.core.tensor import Tensor


class WeightMapping(NamedTuple):
    target: str
    sources: tuple[str, ...]
    # Takes a tensor for each source. It serves for the optimizer's buffers too, so they follow their weight.
    make: Callable[..., Tensor]
    layer: Layer
    decision: Decision


@dataclass
class MappedModel:
    # In the order of the target framework's own state_dict.
    mappings: list[WeightMapping] = field(default_factory=list)
    # Source keys that no target is made from, and why.
    dropped: dict[str, str] = field(default_factory=dict)
    round_trip: RoundTripInfo = field(default_factory=lambda: RoundTripInfo({}, {}))


def unchanged(tensor: Tensor) -> Tensor:
    return tensor


def reshaping_to(shape: Shape) -> Callable[[Tensor], Tensor]:
    return lambda tensor: tensor if tensor.shape == shape else Reshaped(tensor, shape)


def cell_leaves(rnn: Layer) -> dict[str, str]:
    """Paddle's second name for each flat leaf: weight_ih_l0_reverse is also 0.cell_bw.weight_ih."""
    is_bidirectional = rnn.has("weight_ih_l0_reverse")
    leaves = {}
    for leaf in rnn.tensors:
        if match := RNN_FLAT.fullmatch(leaf):
            cell = "cell"
            if is_bidirectional:
                cell = "cell_bw" if match["reverse"] else "cell_fw"
            leaves[leaf] = f"{match['number']}.{cell}.{match['leaf']}"
    return leaves


def with_decoder_name(
    mapping: WeightMapping, inputs: ConversionInputs, decisions: Mapping[str, Decision]
) -> WeightMapping:
    """A TransformerDecoderLayer's second attention has another name in each framework."""
    old, new = ("multihead_attn", "cross_attn") if inputs.to_paddle else ("cross_attn", "multihead_attn")
    before, found, rest = f".{mapping.target}".rpartition(f".{old}.")
    decoder = before.removeprefix(".")
    if not found or inputs.template_has(key_in(decoder, f"{old}.out_proj")):
        return mapping
    decision = decisions.get(key_in(decoder, old))
    if decision and decision.kind == "attention" and inputs.source_has(key_in(decoder, "linear1")):
        return mapping._replace(target=key_in(decoder, f"{new}.{rest}"))
    return mapping
