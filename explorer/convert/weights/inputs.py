"""All that a conversion has to go by: the source's layers, a template's, and what an earlier one noted."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property

from explorer.convert.weights.layers import PROJECTIONS, Layer, key_in
from explorer.convert.weights.model_layers import ModelLayers
from explorer.convert.weights.round_trip import RoundTripInfo
from explorer.training.weights.wrappers import unwrapped

ATTENTION_PARTS = (*PROJECTIONS, "out_proj")


class ConversionInputs:
    def __init__(
        self,
        source: ModelLayers,
        to_paddle: bool,
        template: ModelLayers | None,
        round_trip: RoundTripInfo,
        counterparts: Mapping[str, Layer] | None = None,
    ) -> None:
        """`counterparts` has the template's layer for each of the source's, where their names differ."""
        self.source = source
        self.to_paddle = to_paddle
        self.template = template
        self.round_trip = round_trip
        if counterparts is None:
            counterparts = template.layers if template else {}
        self._in_template = {unwrapped(name, True): layer for name, layer in counterparts.items()}
        # The layers that need a decision. Paddle's attention is one, though it has no weights of its own.
        self.layers = dict(source.layers)
        if not to_paddle:
            for layer in source.layers.values():
                if layer.own_name == "q_proj" and self._may_be_attention(layer.parent):
                    self.layers.setdefault(layer.parent, Layer(layer.parent))

    def counterpart(self, layer: Layer) -> Layer | None:
        """The same layer in the template."""
        return self._in_template.get(unwrapped(layer.name, True))

    def source_has(self, name: str) -> bool:
        return name in self.source.layers

    def template_has(self, name: str) -> bool:
        return unwrapped(name, True) in self._in_template

    @cached_property
    def children(self) -> dict[str, list[str]]:
        """The own names of the source's layers, in order, by their parent's name."""
        children: dict[str, list[str]] = defaultdict(list)
        for layer in self.source.layers.values():
            children[layer.parent].append(layer.own_name)
        return children

    def _may_be_attention(self, name: str) -> bool:
        """Whether it has all four projections, as plain Linears with outputs of one size."""
        outputs = set()
        for own_name in ATTENTION_PARTS:
            part = self.source.layers.get(key_in(name, own_name))
            if part is None or not part.shape or part.rank != 2 or part.weight_leaf != "weight":
                return False
            outputs.add((part.shape[-1], part.bias_shape))
        return len(outputs) == 1
