"""Whether state that goes by position could land on the wrong layer without an error.

Another script may declare the same layers in any order. Both frameworks fail on state of another shape, so
only layers that look alike can be mixed up.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from explorer.convert.weights.layers import RNN_FLAT
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.shapes import Shape

ORDER_UNKNOWN = tr(
    "torch pairs state with parameters by position, and the files do not show the order of your model's. "
    "Load the optimizer with the code below, which goes by name, or give a state_dict that torch.save wrote "
    "as {like}. An empty last group makes any other loading fail.",
    like=Remedy("like"),
)
# torch's own layers always declare these in one order.
_LAYER_LEAVES = ("weight", "bias", "in_proj_weight", "in_proj_bias")


def torch_could_mix_up(shapes: Mapping[str, Shape | None]) -> bool:
    """`shapes` has each parameter in order, with None for one that has no state."""
    first_shapes: dict[str, Shape | None] = {}
    for key, shape in shapes.items():
        layer, _, leaf = key.rpartition(".")
        moves_with_layer = leaf in _LAYER_LEAVES or RNN_FLAT.fullmatch(leaf)
        first_shapes.setdefault(layer if moves_with_layer else key, shape)
    # A parameter without state has no shape that could fail, so it can take any layer's place.
    any_shape_fits = None in shapes.values()
    alike: dict[Shape | None, list[str]] = defaultdict(list)
    for layer, shape in first_shapes.items():
        alike[None if any_shape_fits else shape].append(layer)
    return not all(_numbered_in_order(*pair) for layers in alike.values() for pair in pairwise(layers))


def _numbered_in_order(first: str, second: str) -> bool:
    """The children of a Sequential or a ModuleList come in the order of their numbers."""
    for ours, theirs in zip(first.split("."), second.split("."), strict=False):
        if ours != theirs:
            return ours.isdecimal() and theirs.isdecimal() and (len(ours), ours) < (len(theirs), theirs)
    return False


def paddle_could_mix_up(shapes: Mapping[str, Shape]) -> bool:
    """`shapes` is by internal name. Paddle numbers layers as they are built, which no key shows."""
    first_shapes: dict[str, Shape] = {}
    for internal, shape in shapes.items():
        layer, is_parameter, _ = internal.partition(".")
        if is_parameter:
            first_shapes.setdefault(layer, shape)
    return len(set(first_shapes.values())) < len(first_shapes)
