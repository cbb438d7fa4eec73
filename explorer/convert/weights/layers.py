"""Groups weights into layers, and says how each kind of layer differs between torch and Paddle."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from explorer.core.tensor import Tensor

PARAMETRIZED = {
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}
RNN_FLAT = re.compile(r"((?:weight|bias)_(?:ih|hh))_l(\d+)(_reverse)?")
RNN_CELL = re.compile(r"(\d+)\.cell(_fw|_bw)?\.((?:weight|bias)_(?:ih|hh|ho))")
PROJECTIONS = ("q_proj", "k_proj", "v_proj")
_SPLIT = re.compile(rf"(?:(.*)\.)??(parametrizations\.\w+\.[\w.]+|{RNN_CELL.pattern})")


@dataclass(eq=False)
class Module:
    name: str
    # By leaf name. weight_norm's two spellings are both held as weight_g and weight_v.
    tensors: dict[str, Tensor] = field(default_factory=dict)
    keys: dict[str, str] = field(default_factory=dict)
    # What the file called it, if the user has renamed it.
    former_name: str | None = None
    # A bias still shows what the layer is after the user has dropped it.
    former_bias: tuple[int, ...] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """Both are evidence of what it is, the file's own first."""
        return (self.name,) if self.former_name is None else (self.former_name, self.name)

    @property
    def own_names(self) -> list[str]:
        return [name.rpartition(".")[2] for name in self.names]

    def is_named(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, self.names))

    def key(self, leaf: str) -> str:
        return f"{self.name}.{leaf}" if self.name else leaf

    @property
    def own_name(self) -> str:
        return self.name.rpartition(".")[2]

    @property
    def parent(self) -> str:
        return self.name.rpartition(".")[0]

    @property
    def weight_leaf(self) -> str:
        if "weight_g" in self.tensors and "weight_v" in self.tensors:
            return "weight_v"
        return "weight_orig" if "weight_orig" in self.tensors else "weight"

    @property
    def shape(self) -> tuple[int, ...] | None:
        weight = self.tensors.get(self.weight_leaf)
        return weight.shape if weight else None

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def bias_shape(self) -> tuple[int, ...] | None:
        return self.tensors["bias"].shape if "bias" in self.tensors else self.former_bias


def modules_of(tensors: Mapping[str, Tensor], read_as: Mapping[str, str] = {}) -> dict[str, Module]:
    """`read_as` gives keys the spelling that shows their layer and leaf."""
    modules: dict[str, Module] = {}
    for key, tensor in tensors.items():
        name, _, leaf = read_as.get(key, key).rpartition(".")
        if ("parametrizations." in key or ".cell" in key) and (match := _SPLIT.fullmatch(key)):
            owner = Module(match[1] or "")
            if match[2].startswith("parametrizations") or owner.key("weight_ih_l0") in tensors:
                name, leaf = owner.name, PARAMETRIZED.get(match[2], match[2])
        module = modules.get(name) or modules.setdefault(name, Module(name))
        module.tensors[leaf], module.keys[leaf] = tensor, key
    return modules


class Layer(NamedTuple):
    """Names are torch's on the left and Paddle's on the right."""

    title: str
    fits: Callable[[Module], bool]
    rename: Mapping[str, str] = {}
    transpose: bool = False
    drop: tuple[str, ...] = ()


def _matrix(module: Module) -> bool:
    return module.rank == 2


_STATISTICS = ("running_mean", "running_var", "num_batches_tracked")
LAYERS = {
    "linear": Layer("Linear", _matrix, transpose=True),
    "linear-dim0": Layer(
        "Linear, weight-normed per input", lambda m: _matrix(m) and "weight_g" in m.tensors, transpose=True
    ),
    "embedding": Layer("Embedding", _matrix),
    "batchnorm": Layer(
        "BatchNorm",
        lambda module: "running_mean" in module.tensors or "_mean" in module.tensors,
        rename={"running_mean": "_mean", "running_var": "_variance"},
        drop=("num_batches_tracked",),
    ),
    "instancenorm": Layer(
        "InstanceNorm",
        lambda module: module.rank == 1 or "scale" in module.tensors or "running_mean" in module.tensors,
        rename={"weight": "scale"},
        drop=_STATISTICS,
    ),
    "layernorm": Layer(
        "LayerNorm", lambda module: module.rank is not None and module.bias_shape in (None, module.shape)
    ),
    "prelu": Layer(
        "PReLU",
        lambda m: "_weight" in m.tensors or (m.rank == 1 and not m.bias_shape),
        rename={"weight": "_weight"},
    ),
    "bilinear": Layer("Bilinear", lambda module: module.rank == 3),
    "rnn": Layer("RNN", lambda module: "weight_ih_l0" in module.tensors),
    "attention": Layer(
        "MultiheadAttention",
        lambda m: not m.tensors or "in_proj_weight" in m.tensors or "q_proj_weight" in m.tensors,
    ),
    "as-is": Layer("unchanged", lambda module: True),
}
ALIASES = {
    "conv": "as-is",
    "conv1d": "as-is",
    "asis": "as-is",
    "as_is": "as-is",
    "multiheadattention": "attention",
}

# What a class name says, in torch's spelling or in Paddle's internal one, with case and underscores removed.
_CLASSES = (
    (r"(lazy|nondynamicallyquantizable)?linear", "linear"),
    (r"embedding(bag)?", "embedding"),
    (r"(sync|frozen)?batchnorm(\dd)?", "batchnorm"),
    (r"instancenorm\dd", "instancenorm"),
    (r"layernorm|rmsnorm", "layernorm"),
    (r"prelu", "prelu"),
    (r"bilinear", "bilinear"),
    (r"conv(transpose)?\dd(transpose)?|groupnorm", "as-is"),
)


def kind_of_class(name: str) -> str | None:
    word = name.rpartition(".")[2].removeprefix("Parametrized").lower().replace("_", "")
    return next((kind for pattern, kind in _CLASSES if re.fullmatch(pattern, word)), None)
