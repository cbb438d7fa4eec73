"""Which way round each side stores a matrix, where the shapes do not show it."""

from collections.abc import Mapping
from functools import cached_property

from explorer.convert.fitting.folding import some_folded
from explorer.convert.fitting.side import Side
from explorer.convert.matching.results import Match, Matching, Parts
from explorer.convert.weights.choices import with_choices
from explorer.convert.weights.classify import classify_layers
from explorer.convert.weights.decision import UNCHANGED, Decision, undecided
from explorer.convert.weights.inputs import ConversionInputs
from explorer.convert.weights.internal_names import kind_of_internal_name
from explorer.convert.weights.kinds import LAYER_KINDS, MATRICES
from explorer.convert.weights.layers import Layer
from explorer.convert.weights.round_trip import RoundTripInfo
from explorer.core.messages import tr
from explorer.core.shapes import Shape

_TRANSPOSED = Decision("linear", "exact", tr("the template has it transposed"))
_STORED_OTHERWISE = Decision("linear", "inferred", tr("only one of the models stores such layers (in, out)"))
_UNSETTLED = undecided(tr("nothing shows whether the template stores it transposed"), "transposed", "as-is")
_BARE_PARAMETER = undecided(
    tr(
        "one model has it as a bare parameter. Used as x @ W, that lies as Paddle's Linear does, and is the "
        "transpose of torch's"
    ),
    "transposed",
    "as-is",
)


def is_transposing(decision: Decision) -> bool:
    return bool(LAYER_KINDS[decision.kind].transpose)


def as_matrix(shape: Shape) -> Shape | None:
    """A convolution whose kernel has one element multiplies as a Linear does."""
    return shape[:2] if len(shape) >= 2 and all(length == 1 for length in shape[2:]) else None


class Orientations:
    def __init__(self, source: Side, target: Side, matching: Matching, chosen: Mapping[str, str]) -> None:
        """`chosen` maps globs to kinds of layer."""
        self._source, self._target = source, target
        self._matches = [match for match in matching.weights.values() if match.sources]
        self._crosses = source.is_paddle != target.is_paddle
        self._classified: dict[Side, dict[str, Decision]] = {}
        layers = dict(source.layers.layers)
        found: dict[str, Decision] = {}
        for match in self._matches:
            if (decision := self._decide(match)) is not None:
                layer = self.layer_of(match)
                layers[layer.name] = layer
                found.setdefault(layer.name, decision)
        self._decisions = with_choices(found, layers, chosen)

    def layer_of(self, match: Match) -> Layer:
        """The layer that the user names to say whether this weight is transposed."""
        key = match.sources[0]
        layer, shape = self._source.layer_of(key), self._source.shape_of(key)
        if as_matrix(shape) is None or (match.how != "tie" and self._is_in_layer(self._source, key)):
            return layer
        name = match.target if match.how == "tie" else key
        return Layer(name, {"weight": self._source.weights.tensors[key]}, {"weight": name})

    def decision(self, match: Match) -> Decision:
        if as_matrix(self._source.shape_of(match.sources[0])) is None:
            return self._kind_of_vector(match)
        decision = self._decisions.get(self.layer_of(match).name, UNCHANGED)
        shown = self._shown(match)
        if shown is None or (decision.certainty != "open" and shown == is_transposing(decision)):
            return decision
        return _TRANSPOSED if shown else UNCHANGED

    @property
    def warnings(self) -> list[str]:
        if self._crosses or self._is_explained:
            return []
        return [
            tr(
                "Transposed, as only that fits the template's shape: {keys}. That is wrong if the layer's "
                "inputs and outputs have changed places.",
                keys=some_folded(match.target for match in self._transposed_layers),
            )
        ]

    def _kind_of_vector(self, match: Match) -> Decision:
        """It changes nothing, but Paddle names a parameter for the kind of its layer."""
        if not self._crosses or self._source.is_paddle:
            return UNCHANGED
        name = self._source.layer_of(match.sources[0]).name
        decision = self._decisions.get(name) or self._kinds(self._source)[name]
        return UNCHANGED if decision.certainty == "open" else decision

    def _shown(self, match: Match) -> bool | None:
        if match.fits or match.parts:
            return match.transposed
        if len(self._source.shape_of(match.sources[0])) != 2:
            return False
        # A wider model may have, by chance, as many inputs as the source has outputs.
        return None if self._crosses else bool(match.transposed)

    def _by_kept_length(self, match: Match) -> Decision:
        """For a matrix of another shape whose kind is not known. A grown vocabulary keeps its width."""
        ours, theirs = self._source.shape_of(match.sources[0]), self._target.shape_of(match.target)
        straight, turned = (any(map(int.__eq__, shape, theirs)) for shape in (ours, ours[::-1]))
        return UNCHANGED if straight and not turned else _TRANSPOSED

    def _decide(self, match: Match) -> Decision | None:
        """None for what is no matrix."""
        source, target, key = self._source, self._target, match.sources[0]
        ours, theirs = source.shape_of(key), target.shape_of(match.target)
        if not (as_matrix(ours) and as_matrix(theirs)) or min(len(ours), len(theirs)) > 2:
            return None
        is_plain = len(ours) == len(theirs) and match.how == "copy"
        in_layers = self._is_in_layer(source, key), self._is_in_layer(target, match.target)
        if self._crosses and is_plain and all(in_layers) and not match.parts:
            torch, torch_key = (target, match.target) if source.is_paddle else (source, key)
            decision = self._kinds(torch)[torch.layer_of(torch_key).name]
        elif (shown := self._shown(match)) is not None:
            decision = _TRANSPOSED if shown else UNCHANGED
        elif not any(in_layers) and not match.parts:
            decision = UNCHANGED
        else:
            decision = self._by_axes(match)
        if decision.certainty != "open":
            return decision
        if (shown := self._shown(match)) is not None:
            return _TRANSPOSED if shown else UNCHANGED
        return decision if match.fits else self._by_kept_length(match)

    def _by_axes(self, match: Match) -> Decision:
        sides = (self._source, match.sources[0]), (self._target, match.target)
        is_alike = all(self._is_in_layer(side, key) and len(side.shape_of(key)) == 2 for side, key in sides)
        stays_in_layout = is_alike and not self._crosses and match.how not in ("fuse", "split")
        if stays_in_layout and not self._transposed_layers:
            return UNCHANGED
        kinds = [self._kind(side, key) for side, key in sides]
        if match.how == "tie" and self._crosses:
            # A table that serves as a head has its outputs in its rows, as torch's Linear has.
            if kinds[1] == "embedding" or not self._target.is_paddle:
                return UNCHANGED if kinds[0] == "embedding" else _UNSETTLED
            return _TRANSPOSED if kinds[1] == "linear" else _UNSETTLED
        if "embedding" in kinds and not match.parts:
            return UNCHANGED
        if stays_in_layout and self._source.is_paddle and kinds == ["linear", "linear"]:
            return UNCHANGED
        if stays_in_layout and not self._is_explained:
            return _UNSETTLED
        if not match.parts and not all(
            self._is_in_layer(side, key) or "proj_weight" in key for side, key in sides
        ):
            return _BARE_PARAMETER
        axes = [self._outputs_axis(side, key, match.parts) for side, key in sides]
        if None in axes:
            return _UNSETTLED
        return UNCHANGED if axes[0] == axes[1] else _STORED_OTHERWISE

    @cached_property
    def _transposed_layers(self) -> list[Match]:
        return [
            match
            for match in self._matches
            if match.transposed
            and match.how != "tie"
            and self._is_in_layer(self._source, match.sources[0])
            and self._is_in_layer(self._target, match.target)
        ]

    @cached_property
    def _is_explained(self) -> bool:
        """Whether each side's own biases show which side has those layers the unusual way round."""
        return all(
            {self._outputs_axis(self._source, one.sources[0]), self._outputs_axis(self._target, one.target)}
            == {0, 1}
            for one in self._transposed_layers
        )

    def _outputs_axis(self, side: Side, key: str, parts: Parts | None = None) -> int | None:
        """What has or is one of `parts` is a projection, whatever else its name leaves possible."""
        shape, is_part = side.shape_of(key), parts is not None
        if parts and shape.count(sum(parts.sizes)) == 1:
            return shape.index(sum(parts.sizes))
        if len(shape) > 2 or side.leaf_of(key).endswith("proj_weight"):
            return 0
        if not self._is_in_layer(side, key):
            return None
        layer = side.layer_of(key)
        if side.is_paddle:
            is_linear = is_part or layer.bias_shape or self._kind(side, key) == "linear"
            return 1 if is_linear else None
        decision = self._kinds(side)[layer.name]
        if decision.certainty == "open":
            return 0 if is_part and "as-is" not in decision.choices else None
        return 1 if decision.kind == "as-is" else 0

    def _kind(self, side: Side, key: str) -> str | None:
        if side.is_paddle:
            return kind_of_internal_name(side.weights.paddle_names.get(key, ""))
        return self._kinds(side)[side.layer_of(key).name].kind if self._is_in_layer(side, key) else None

    def _kinds(self, torch: Side) -> dict[str, Decision]:
        """Of a torch model's layers. It is there that a layer may be stored either way round."""
        if torch not in self._classified:
            other = self._target if torch is self._source else self._source
            counterparts = {}
            for match in self._matches if self._crosses else ():
                if match.how == "copy":
                    keys = {self._source: match.sources[0], self._target: match.target}
                    counterparts[torch.layer_of(keys[torch]).name] = other.layer_of(keys[other])
            inputs = ConversionInputs(torch.layers, True, other.layers, RoundTripInfo({}, {}), counterparts)
            self._classified[torch] = classify_layers(inputs)
        return self._classified[torch]

    @staticmethod
    def _is_in_layer(side: Side, key: str) -> bool:
        """False for a bare parameter, which the model's own code multiplies by in some way."""
        return side.leaf_of(key) in MATRICES
