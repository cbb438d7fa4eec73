"""The clues to a layer's kind. Each gives a decision, or None where it shows nothing."""

from math import prod

from explorer.convert.weights.decision import UNCHANGED, Decision, undecided
from explorer.convert.weights.inputs import ATTENTION_PARTS, ConversionInputs
from explorer.convert.weights.internal_names import kind_of_internal_name
from explorer.convert.weights.kinds import LAYER_KINDS, kind_of_class
from explorer.convert.weights.layers import Layer, key_in, last_part
from explorer.convert.weights.model_layers import ModelLayers
from explorer.core.messages import tr

# Reasons that many layers share are translated once.
_RNN = Decision("rnn", "exact", tr("Paddle names each RNN weight twice"))
_FUSED_ATTENTION = Decision("attention", "exact", tr("Paddle keeps q, k and v apart"))
_BATCH_NORM = Decision("batchnorm", "exact", tr("it has running statistics"))
_SAME_NAMES = Decision("as-is", "exact", tr("the template has the same names"))
_LINEAR_BY_BIAS = Decision("linear", "exact", tr("its bias shows which side is the output"))
_TRANSPOSED_ALREADY = Decision(
    "as-is", "exact", tr("its bias shows that it is stored the other framework's way already")
)
_LINEAR_BY_TEMPLATE = Decision("linear", "exact", tr("the template has it transposed"))
_SAME_SHAPE = tr("the template has the same shape")
_BY_TEMPLATE = tr("by the template")
_NOTED = tr("noted when it was converted from torch")


def by_unsupported_leaf(inputs: ConversionInputs, layer: Layer) -> Decision | None:
    for leaf, key in layer.keys.items():
        if (
            leaf in ("bias_k", "bias_v")
            or leaf.startswith(("parametrizations.", "weight_hr_l"))
            or leaf.endswith(".weight_ho")
        ):
            return undecided(tr("{key} has no equivalent in the other framework", key=key), "as-is")
    return None


def by_leaves(inputs: ConversionInputs, layer: Layer) -> Decision | None:
    if layer.has("weight_ih_l0"):
        return _RNN
    counterpart = inputs.counterpart(layer)
    if layer.has("in_proj_weight") or layer.has("q_proj_weight"):
        is_fused_there = counterpart is not None and counterpart.tensors.keys() == layer.tensors.keys()
        return _FUSED_ATTENTION if inputs.to_paddle and not is_fused_there else UNCHANGED
    if inputs.to_paddle:
        return _by_torch_leaves(inputs, layer, counterpart)
    if not layer.tensors:
        return _paddle_attention(inputs, layer, counterpart)
    return _by_paddle_leaves(inputs, layer, counterpart)


def _by_torch_leaves(inputs: ConversionInputs, layer: Layer, counterpart: Layer | None) -> Decision | None:
    if counterpart and layer.rank == 1:
        for leaf, kind in (("_weight", "prelu"), ("scale", "instancenorm")):
            if counterpart.has(leaf) and not layer.has(leaf):
                return Decision(kind, "exact", tr("the template has {leaf} there", leaf=leaf))
    if not (layer.has("running_mean") and layer.has("running_var")):
        return None
    stated = _stated(inputs.source, layer, in_template=False)
    if stated and stated.kind == "instancenorm":
        return stated
    return _SAME_NAMES if counterpart and counterpart.has("running_mean") else _BATCH_NORM


def _by_paddle_leaves(inputs: ConversionInputs, layer: Layer, counterpart: Layer | None) -> Decision | None:
    leaves = layer.tensors.keys()
    if "_mean" in leaves and "_variance" in leaves:
        return _BATCH_NORM
    if counterpart and counterpart.tensors.keys() >= leaves and leaves & {"_weight", "scale"}:
        return _SAME_NAMES
    if "_weight" in leaves:
        return Decision("prelu", "exact", tr("only PReLU has a _weight"))
    if "scale" in leaves and leaves <= {"scale", "bias"} and len(layer.tensors["scale"].shape) == 1:
        return _paddle_scale(inputs, layer, counterpart)
    if layer.shape and layer.rank == 3 and layer.bias_shape == (1, layer.shape[0]):
        return Decision("bilinear", "exact", tr("its bias is a row"))
    return None


def _paddle_scale(inputs: ConversionInputs, layer: Layer, counterpart: Layer | None) -> Decision:
    """A vector called scale is an InstanceNorm's, or a parameter that the model's author named so."""
    if internal := inputs.source.internal_name(layer, "scale"):
        if counterpart or kind_of_internal_name(internal) == "instancenorm":
            return Decision("instancenorm", "exact", tr("Paddle calls it {name}", name=internal))
    elif counterpart:
        return Decision("instancenorm", "exact", _BY_TEMPLATE)
    elif layer.has("bias"):
        return Decision("instancenorm", "inferred", tr("it has a scale and a bias"))
    return UNCHANGED


def _paddle_attention(inputs: ConversionInputs, layer: Layer, counterpart: Layer | None) -> Decision:
    """Whether torch's model fuses the projections under this layer."""
    if inputs.template_has(layer.key("q_proj")):
        return Decision("as-is", "exact", _BY_TEMPLATE)
    if counterpart:
        return Decision("attention", "exact", _BY_TEMPLATE)
    if noted := by_round_trip(inputs, layer):
        return noted
    is_in_transformer_layer = inputs.source_has(key_in(layer.parent, "linear1"))
    if is_in_transformer_layer or tuple(inputs.children[layer.name]) == ATTENTION_PARTS:
        return Decision(
            "attention", "inferred", tr("it has the layers of Paddle's MultiHeadAttention, which torch fuses")
        )
    return Decision("as-is", "inferred", tr("it is not laid out as Paddle's MultiHeadAttention"))


def by_template_shape(inputs: ConversionInputs, layer: Layer) -> Decision | None:
    counterpart = inputs.counterpart(layer)
    if counterpart is None or counterpart.shape is None or layer.shape is None:
        return None
    shape, wanted = layer.shape, counterpart.shape
    if layer.is_oblong:
        if wanted == shape[::-1]:
            return _LINEAR_BY_TEMPLATE
        if wanted == shape:
            return Decision("as-is" if layer.bias_shape else "embedding", "exact", _SAME_SHAPE)
    is_flat_in_one = (len(shape) == 1) != (len(wanted) == 1)
    if is_flat_in_one and prod(wanted) == prod(shape):
        return Decision("layernorm", "exact", tr("the template has another shape"))
    if len(shape) == 3:
        row = (1, shape[0])
        if counterpart.bias_shape == row and layer.bias_shape != row:
            return Decision("bilinear", "exact", tr("the template's bias is a row"))
    if len(shape) != 2 and wanted == shape:
        return Decision("as-is", "exact", _SAME_SHAPE)
    return None


def by_round_trip(inputs: ConversionInputs, layer: Layer) -> Decision | None:
    kind = inputs.round_trip.kinds.get(layer.name)
    if kind and LAYER_KINDS[kind].fits(layer):
        return Decision(kind, "exact", _NOTED)
    return None


def by_class(inputs: ConversionInputs, layer: Layer) -> Decision | None:
    """The torch model is asked first, since Paddle's Linear also stands in for GPT-2's Conv1D."""
    models = [(inputs.source, layer)]
    counterpart = inputs.counterpart(layer)
    if inputs.template and counterpart:
        models.append((inputs.template, counterpart))
    if not inputs.to_paddle:
        models.reverse()
    for model, its_layer in models:
        stated = _stated(model, its_layer, in_template=its_layer is not layer)
        if stated and LAYER_KINDS[stated.kind].fits(layer):
            return stated
    return None


def _stated(model: ModelLayers, layer: Layer, in_template: bool) -> Decision | None:
    """The kind that a pickled class or Paddle's internal name gives."""
    class_name = last_part(model.class_of(layer))
    if kind := kind_of_class(class_name):
        if in_template:
            reason = tr("its class is {name} in the template", name=class_name)
        else:
            reason = tr("its class is {name}", name=class_name)
        return Decision(kind, "exact", reason, basis="class")
    internal = model.internal_name(layer, layer.weight_leaf)
    if kind := kind_of_internal_name(internal):
        if in_template:
            return Decision(kind, "exact", tr("Paddle calls it {name} in the template", name=internal))
        return Decision(kind, "exact", tr("Paddle calls it {name}", name=internal))
    return None


def by_bias(inputs: ConversionInputs, layer: Layer) -> Decision | None:
    """For a matrix. A Linear's outputs are its rows in torch, and its columns in Paddle."""
    assert layer.shape is not None
    rows, columns = layer.shape
    if rows == columns or layer.bias_shape not in ((rows,), (columns,)):
        return None
    outputs = rows if inputs.to_paddle else columns
    return _LINEAR_BY_BIAS if layer.bias_shape == (outputs,) else _TRANSPOSED_ALREADY
