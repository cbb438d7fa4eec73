"""Groups a model's weights into layers. The last part of a key, such as `bias`, is its leaf."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from explorer.core.shapes import Shape
from explorer.core.tensor import Tensor
from explorer.training.weights.known_names import CONV1D

# weight_norm's newer spelling of its two leaves, and the older one that both frameworks know.
PARAMETRIZED = {
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}
# Paddle saves each RNN weight under torch's flat name, and again under its cell.
RNN_FLAT = re.compile(r"(?P<leaf>(?:weight|bias)_(?:ih|hh))_l(?P<number>\d+)(?P<reverse>_reverse)?")
RNN_CELL = re.compile(r"\d+\.cell(?:_fw|_bw)?\.(?:weight|bias)_(?:ih|hh|ho)")
PROJECTIONS = ("q_proj", "k_proj", "v_proj")
_DOTTED_LEAF = re.compile(rf"(?:(?P<layer>.*)\.)??(?P<leaf>parametrizations\.\w+\.[\w.]+|{RNN_CELL.pattern})")


def key_in(layer_name: str, leaf: str) -> str:
    """The model itself is the layer with no name."""
    return f"{layer_name}.{leaf}" if layer_name else leaf


def last_part(key: str) -> str:
    return key.rpartition(".")[2]


@dataclass(eq=False)
class Layer:
    """The weights that one module holds itself."""

    name: str
    # By leaf. weight_norm's two spellings are both held as weight_g and weight_v.
    tensors: dict[str, Tensor] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    # What the file called the layer, if the user has renamed it.
    former_name: str | None = None
    # A bias still shows what the layer is after the user has dropped it.
    former_bias: Shape | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """Either name may show what the layer is. The file's own comes first."""
        return (self.name,) if self.former_name is None else (self.former_name, self.name)

    @property
    def own_name(self) -> str:
        return last_part(self.name)

    @property
    def own_names(self) -> list[str]:
        return [last_part(name) for name in self.names]

    @property
    def parent(self) -> str:
        return self.name.rpartition(".")[0]

    def is_named(self, pattern: str) -> bool:
        return any(re.search(pattern, name) for name in self.names)

    @property
    def has_conv1d_name(self) -> bool:
        return not CONV1D.isdisjoint(self.own_names)

    def has(self, leaf: str) -> bool:
        return leaf in self.tensors

    def key(self, leaf: str) -> str:
        return key_in(self.name, leaf)

    @property
    def weight_leaf(self) -> str:
        """weight_norm, spectral_norm and pruning each keep the weight under another leaf."""
        if "weight_g" in self.tensors and "weight_v" in self.tensors:
            return "weight_v"
        return "weight_orig" if "weight_orig" in self.tensors else "weight"

    @property
    def shape(self) -> Shape | None:
        weight = self.tensors.get(self.weight_leaf)
        return weight.shape if weight else None

    @property
    def rank(self) -> int | None:
        shape = self.shape
        return None if shape is None else len(shape)

    @property
    def is_oblong(self) -> bool:
        """Whether the weight is a matrix whose shape would show a transpose."""
        shape = self.shape
        return shape is not None and len(shape) == 2 and shape[0] != shape[1]

    @property
    def bias_shape(self) -> Shape | None:
        return self.tensors["bias"].shape if "bias" in self.tensors else self.former_bias


def layers_of(tensors: Mapping[str, Tensor], read_as: Mapping[str, str] = {}) -> dict[str, Layer]:
    """`read_as` gives keys the spelling that shows their layer and leaf."""
    layers: dict[str, Layer] = {}
    for key, tensor in tensors.items():
        name, _, leaf = read_as.get(key, key).rpartition(".")
        if "parametrizations." in key or ".cell" in key:
            name, leaf = dotted_leaf(key, tensors) or (name, leaf)
        if name not in layers:
            layers[name] = Layer(name)
        layers[name].tensors[leaf] = tensor
        layers[name].keys[leaf] = key
    return layers


def dotted_leaf(key: str, keys: Container[str]) -> tuple[str, str] | None:
    """The layer and leaf of a parametrization, or of an RNN's cell. Neither is a layer of its own."""
    match = _DOTTED_LEAF.fullmatch(key)
    if match is None:
        return None
    name, leaf = match["layer"] or "", match["leaf"]
    if leaf.startswith("parametrizations") or key_in(name, "weight_ih_l0") in keys:
        return name, PARAMETRIZED.get(leaf, leaf)
    return None
