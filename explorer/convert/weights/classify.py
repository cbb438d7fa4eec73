"""Decides the kind of each layer. What the clues leave open is put to the user, never guessed."""

import re
from collections import defaultdict
from functools import lru_cache

from explorer.convert.weights import clues
from explorer.convert.weights.decision import UNCHANGED, Decision, undecided
from explorer.convert.weights.inputs import ConversionInputs
from explorer.convert.weights.layers import Layer, last_part
from explorer.core.messages import tr
from explorer.training.weights import known_names

# The first of these that shows anything settles a layer of any shape.
_FIRM_CLUES = (clues.by_unsupported_leaf, clues.by_leaves, clues.by_template_shape, clues.by_round_trip)
_MATRICES_BY_NAME = (
    (known_names.EMBEDDING, "embedding"),
    (known_names.LINEAR, "linear"),
    (known_names.NORM, "layernorm"),
)
# Few convolutions have a kernel this long.
_WIDE_KERNEL = 16
# Of torch's layers, only BatchNorm and InstanceNorm save this version.
_NORM_VERSION = 2

# Reasons that many layers share are translated once.
_USUAL_LINEAR = Decision(
    "linear", "inferred", tr("it has a bias, and no layer of this model is stored otherwise")
)
_LINEAR_OR_EMBEDDING = undecided(
    tr("without a bias, a Linear and an Embedding look alike"), "linear", "embedding"
)
_NORM = Decision("as-is", "inferred", tr("norms are alike in both"))
_CONVOLUTIONS_ARE_ALIKE = tr("convolutions are alike in both")


def classify_layers(inputs: ConversionInputs) -> dict[str, Decision]:
    matrices = _MatrixClassifier(inputs)
    return {name: _classify(inputs, layer, matrices) for name, layer in inputs.layers.items()}


def may_be_bilinear(layer: Layer) -> bool:
    """torch's Bilinear has the weight and bias of a Conv1d."""
    shape = layer.shape or ()
    return len(shape) == 3 and layer.bias_shape == shape[:1] and not layer.is_named(known_names.CONVOLUTION)


class _MatrixClassifier:
    """For a matrix that no firm clue settles. The model's other matrices may show how it is stored."""

    def __init__(self, inputs: ConversionInputs) -> None:
        self._inputs = inputs
        with_bias = [layer for layer in inputs.layers.values() if layer.bias_shape]
        # By own name: the kinds that oblong matrices with a bias have shown themselves to be.
        self._shown: dict[str, set[str]] = defaultdict(set)
        for layer in with_bias:
            if layer.rank != 2:
                continue
            shown = clues.by_template_shape(inputs, layer) or clues.by_bias(inputs, layer)
            if shown and shown.kind != "layernorm":
                for own_name in layer.own_names:
                    self._shown[own_name].add("linear" if shown.kind == "linear" else "as-is")
        self._has_transposed_layers = any("as-is" in kinds for kinds in self._shown.values())
        self._is_like_gpt2 = any("c_attn" in layer.own_names for layer in with_bias)

    def classify(self, layer: Layer) -> Decision:
        stated = clues.by_class(self._inputs, layer)
        # Paddle's internal name for a Linear does not say whether torch's layer is one, or a Conv1D.
        if stated and (stated.kind != "linear" or stated.basis == "class"):
            return stated
        if self._may_be_conv1d(layer) and self._goes_to_unknown_torch_layer(layer):
            reason = tr("Hugging Face's GPT-2 keeps these as Paddle does, while nanoGPT has Linears")
            return undecided(reason, "as-is", "linear")
        if shown := clues.by_bias(self._inputs, layer):
            return shown
        if layer.bias_shape or stated:
            return self._linear(layer, stated)
        return _matrix_by_name(layer)

    def _may_be_conv1d(self, layer: Layer) -> bool:
        return self._is_like_gpt2 and layer.has_conv1d_name and layer.bias_shape is not None

    def _goes_to_unknown_torch_layer(self, layer: Layer) -> bool:
        return not self._inputs.to_paddle and self._inputs.counterpart(layer) is None

    def _linear(self, layer: Layer, stated: Decision | None) -> Decision:
        """For a layer that multiplies as a Linear does, but whose shapes do not show which way round."""
        goes_to_unknown_torch_model = not self._inputs.to_paddle and self._inputs.template is None
        if self._has_transposed_layers and (layer.bias_shape or goes_to_unknown_torch_model):
            return self._like_its_namesakes(layer)
        if layer.has("weight_g") and not layer.is_oblong and self._goes_to_unknown_torch_layer(layer):
            reason = tr("it is square, so nothing shows whether weight_norm used dim=1 (linear) or dim=0")
            return undecided(reason, "linear", "linear-dim0")
        return stated or _USUAL_LINEAR

    def _like_its_namesakes(self, layer: Layer) -> Decision:
        kinds = self._shown.get(layer.own_names[0])
        if not kinds and layer.has_conv1d_name:
            kinds = self._shown.get("c_attn")
        if not kinds or len(kinds) > 1:
            reason = tr("this model stores some of its layers (in, out) and nothing shows how this one is")
            return undecided(reason, "linear", "as-is")
        (kind,) = kinds
        return Decision(kind, "inferred", tr("like the model's other {name} layers", name=layer.own_name))


def _classify(inputs: ConversionInputs, layer: Layer, matrices: _MatrixClassifier) -> Decision:
    for clue in _FIRM_CLUES:
        if decision := clue(inputs, layer):
            return decision
    # A bias of the weight's own shape is a LayerNorm's.
    if layer.rank == 2 and layer.bias_shape != layer.shape:
        return matrices.classify(layer)
    if stated := clues.by_class(inputs, layer):
        return stated
    # Paddle's other layers each have leaves of their own, which are a firm clue.
    if not inputs.to_paddle or layer.rank is None:
        return UNCHANGED
    if layer.rank > 1:
        return _torch_kernel(layer)
    return _torch_vector(layer, inputs.source.version(layer))


@lru_cache(maxsize=256)
def _by_name(kind: str, own_name: str) -> Decision:
    return Decision(kind, "inferred", tr("by its name, {name}", name=own_name), basis="name")


def _matrix_by_name(layer: Layer) -> Decision:
    assert layer.shape is not None
    rows, columns = layer.shape
    # A wrong guess at a square matrix loads without an error. And factorization machines keep an Embedding of
    # one column under the name fc.
    is_risky = rows == columns or (columns == 1 and "fc" in layer.own_names)
    for name in layer.names:
        if is_risky and re.search(known_names.VAGUE, name):
            continue
        for pattern, kind in _MATRICES_BY_NAME:
            if re.search(pattern, name):
                return _by_name(kind, last_part(name))
    if is_risky and layer.is_named(known_names.VAGUE):
        reason = tr("with this shape, the name {name} is too weak a hint", name=layer.own_name)
        return undecided(reason, "linear", "embedding")
    return _LINEAR_OR_EMBEDDING


def _torch_kernel(layer: Layer) -> Decision:
    """For a weight of several axes that is no Linear's: a convolution's, a Bilinear's or a LayerNorm's."""
    shape = layer.shape
    assert shape is not None
    if len(shape) == 3:
        for name in layer.names:
            if re.search(known_names.BILINEAR, name):
                return _by_name("bilinear", last_part(name))
    if may_be_bilinear(layer) and min(shape[1:]) >= _WIDE_KERNEL:
        return undecided(tr("it may be a Bilinear, or a convolution with a wide kernel"), "bilinear", "as-is")
    is_like_norm = layer.bias_shape == shape if layer.bias_shape else layer.is_named(known_names.NORM)
    if is_like_norm and 1 not in shape:
        return Decision("layernorm", "inferred", tr("Paddle stores a LayerNorm flat"))
    return Decision("as-is", "inferred" if len(shape) == 3 else "exact", _CONVOLUTIONS_ARE_ALIKE)


def _torch_vector(layer: Layer, version: object) -> Decision:
    """For a weight of one axis: a norm's or a PReLU's."""
    if version is None:
        is_instance_norm = layer.is_named(known_names.INSTANCE_NORM)
    else:
        is_instance_norm = version == _NORM_VERSION and not layer.is_named(known_names.BATCH_NORM)
    if is_instance_norm:
        return Decision("instancenorm", "inferred", tr("it is a norm without running statistics"))
    if layer.bias_shape or layer.is_named(known_names.NORM) or version == _NORM_VERSION:
        return _NORM
    if layer.shape == (1,) or layer.is_named(known_names.PRELU):
        return Decision("prelu", "inferred", tr("a lone slope"))
    return undecided(tr("a lone vector may be a PReLU's slopes or a norm's scales"), "prelu", "as-is")
