"""What is matched as a whole: a layer, a lone parameter, or the projections that another model fuses."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import IntEnum, auto
from functools import cached_property
from math import prod

from explorer.convert.matching.model import Model
from explorer.convert.matching.roles import PROJECTIONS, Role, role_of, table_role
from explorer.convert.matching.segments import segment, telling_words
from explorer.convert.matching.templates import Template, template_of
from explorer.convert.weights.internal_names import kind_of_internal_name, layer_key
from explorer.convert.weights.layers import dotted_leaf, key_in
from explorer.core.shapes import Shape
from explorer.training.weights.wrappers import unwrapped

COUNTER = "num_batches_tracked"
# One name for the leaves that differ between frameworks and libraries.
_LEAVES = {"_mean": "running_mean", "_variance": "running_var", "_weight": "weight"}
_LEAVES_OF_NORMS = {"gamma": "weight", "scale": "weight", "g": "weight", "beta": "bias", "b": "bias"}
# The first of these that a layer has shows what it is.
_MAIN_LEAVES = ("weight", "weight_v", "weight_orig", "weight_ih_l0", "weight_ih", "qweight", "running_mean")
_CELL = re.compile(r"(\d+)\.cell(?:_fw|(_bw))?\.(\w+)")
_ROLE_WORDS = frozenset({*Role, "attn", "mlp"})
_MAX_DEPTH = 50


class Form(IntEnum):
    MATRIX = auto()
    KERNEL = auto()
    RNN = auto()
    # Such as a LayerNorm, or a token.
    VECTOR = auto()
    BATCH_NORM = auto()
    # With no weight beside it.
    BIAS = auto()


_SMALL = (Form.VECTOR, Form.BATCH_NORM, Form.BIAS)
Signature = tuple[Form, Shape]


@dataclass(eq=False)
class Unit:
    name: str
    # The name's segments, without wrappers.
    path: tuple[str, ...]
    # The leaf of each key. Paddle has two keys for each leaf of an RNN, and torch's comes first.
    leaves: dict[str, str]
    # The key that shows what it is, and that key's shape.
    key: str
    shape: Shape
    form: Form
    # The same in both frameworks: a matrix has its outputs first, and axes of length 1 are left out.
    size: Shape
    # Where the file has it.
    position: int
    role: Role = Role.NONE
    # Whether it is a matrix that is stored (in, out).
    is_flipped: bool = False
    is_table: bool = False
    # A parameter that no layer holds, such as cls_token.
    is_lone: bool = False
    # For projections that are taken together: these, in order.
    members: tuple[Unit, ...] = ()
    signature: Signature = field(init=False)
    is_small: bool = field(init=False)

    def __post_init__(self) -> None:
        self.signature = self.form, self.size
        self.is_small = self.form in _SMALL

    @property
    def layers(self) -> tuple[Unit, ...]:
        return self.members or (self,)

    @property
    def outputs(self) -> int:
        return self.size[0] if self.size else 1

    @property
    def has_bias(self) -> bool:
        return "bias" in self.leaves.values()

    @cached_property
    def words(self) -> frozenset[str]:
        return telling_words(self.path)

    @property
    def near_words(self) -> frozenset[str]:
        """Of its own name and its module's."""
        return telling_words(self.path[-2:])

    @cached_property
    def template(self) -> Template:
        return template_of(self.name)

    @cached_property
    def own_name(self) -> tuple[tuple[str, ...], tuple[int, ...]]:
        """Its words and numbers, so that ln_1 is norm1. A layer in a list goes by the list's name."""
        for text in reversed(self.path):
            if (own := segment(text)).words:
                return own.words, own.numbers
        return (), ()

    @property
    def qualifiers(self) -> frozenset[str]:
        """What tells add_q_proj from to_q."""
        return telling_words(self.path[-1:]) - _ROLE_WORDS

    def turn(self) -> None:
        """For a matrix that was taken for Paddle's Linear, and is a table."""
        self.is_flipped, self.is_table, self.size = False, True, self.shape
        self.signature = self.form, self.size

    def key_of(self, leaf: str) -> str | None:
        return next((key for key, its_leaf in self.leaves.items() if its_leaf == leaf), None)


def units_of(model: Model) -> list[Unit]:
    """In the file's order."""
    modules = _modules(model)
    holders = {name.rpartition(".")[0] for name in modules if name}
    units: list[Unit] = []
    for name, leaves in modules.items():
        if name in model.shapes:
            layers = {key: {key: "weight"} for key in leaves}
        elif not set(leaves.values()).isdisjoint(_MAIN_LEAVES):
            layers = {name: leaves}
        else:
            layers = _loose_layers(name, leaves, name in holders, modules)
        for layer, its_leaves in layers.items():
            units.append(_unit(model, layer, its_leaves, len(units)))
    return units


def _modules(model: Model) -> dict[str, dict[str, str]]:
    """For each module that holds weights itself, the leaf of each key."""
    modules: dict[str, dict[str, str]] = defaultdict(dict)
    for key, shape in model.shapes.items():
        is_internal = model.is_paddle and key[-4:-1] in (".w_", ".b_")
        name, _, leaf = (layer_key(key, key, len(shape)) if is_internal else key).rpartition(".")
        if "parametrizations." in key or ".cell" in key:
            name, leaf = dotted_leaf(key, model.shapes) or (name, leaf)
            if cell := _CELL.fullmatch(leaf):
                leaf = f"{cell[3]}_l{cell[1]}{'_reverse' if cell[2] else ''}"
        modules[name][key] = _LEAVES.get(leaf, leaf)
    for name, leaves in modules.items():
        if "weight_ih_l0" in leaves.values():
            modules[name] = dict(sorted(leaves.items(), key=lambda item: not item[0].endswith(item[1])))
        if "running_mean" in leaves.values() and "weight" not in leaves.values():
            leaves.update({key: _LEAVES_OF_NORMS.get(leaf, leaf) for key, leaf in leaves.items()})
    return modules


def _loose_layers(
    name: str, leaves: dict[str, str], has_children: bool, modules: dict[str, dict[str, str]]
) -> dict[str, dict[str, str]]:
    """The layers in a module without a weight. in_proj_weight and in_proj_bias are one, called in_proj."""
    as_norm = {key: _LEAVES_OF_NORMS.get(leaf, leaf) for key, leaf in leaves.items()}
    if name and not has_children and sorted(as_norm.values()) in (["weight"], ["bias", "weight"]):
        return {name: as_norm}
    if any(leaf.startswith("parametrizations.") for leaf in leaves.values()):
        return {name: leaves}
    layers: dict[str, dict[str, str]] = defaultdict(dict)
    named = set(leaves.values())
    for key, leaf in leaves.items():
        own_name, _, ending = leaf.rpartition("_")
        layer = key_in(name, own_name)
        is_free = layer not in modules and layer not in leaves
        if own_name and ending in ("weight", "bias") and f"{own_name}_weight" in named and is_free:
            layers[layer][key] = ending
        else:
            layers[key][key] = "bias" if ending == "bias" else "weight"
    return layers


def _unit(model: Model, name: str, leaves: dict[str, str], position: int) -> Unit:
    keys = {leaf: key for key, leaf in reversed(leaves.items())}
    main = "weight" if "weight" in keys else next((leaf for leaf in _MAIN_LEAVES if leaf in keys), max(keys))
    key, is_lone = keys[main], name in leaves
    shape = model.shapes[key]
    bias = model.shapes[keys["bias"]] if main != "bias" and "bias" in keys else None
    form, size = _form(main, shape, bias, "running_mean" in keys, is_lone)
    path = tuple(unwrapped(name, not is_lone).split(".", _MAX_DEPTH)) if name else ()
    is_flipped = is_table = False
    if form is Form.MATRIX and len(shape) == 2 and not is_lone:
        is_table = bias is None and _is_table(model.internal_names.get(key, key), path)
        is_flipped = model.is_paddle and not is_table
        if bias and size[0] != size[1] and bias[-1] in size:
            is_flipped = bias[-1] == size[1]
        size = size[::-1] if is_flipped else size
    role = role_of(path, size, bias is not None)
    return Unit(name, path, leaves, key, shape, form, size, position, role, is_flipped, is_table, is_lone)


def _form(main: str, shape: Shape, bias: Shape | None, has_statistics: bool, is_lone: bool) -> Signature:
    if main.startswith("weight_ih"):
        return Form.RNN, shape
    if has_statistics or main == "bias":
        return Form.BATCH_NORM if has_statistics else Form.BIAS, (prod(shape),)
    if is_lone:
        shape = tuple(length for length in shape if length != 1)
    # A bias of the weight's own shape is a LayerNorm's, which Paddle stores flat.
    if len(shape) < 2 or bias == shape:
        return Form.VECTOR, (prod(shape),)
    return (Form.MATRIX, shape[:2]) if prod(shape[2:]) == 1 else (Form.KERNEL, shape)


def _is_table(internal_name: str, path: tuple[str, ...]) -> bool:
    if "_0" in internal_name[-2:] and (kind := kind_of_internal_name(internal_name)):
        return kind == "embedding"
    return bool(path) and ("embed" in segment(path[-1]).words or bool(table_role(path[-1])))


def find_tables(model: Model, units: list[Unit], others: list[Unit]) -> None:
    """Without a telling name, only the other model shows that a matrix of Paddle's is an embedding."""
    unsure = [
        unit
        for unit in units
        if unit.is_flipped
        and not unit.has_bias
        and unit.role not in PROJECTIONS
        and unit.role is not Role.LM_HEAD
        if not kind_of_internal_name(model.internal_names.get(unit.key, ""))
    ]
    if not unsure:
        return
    spare = Counter(unit.size for unit in units if unit.form is Form.MATRIX)
    spare.subtract(unit.size for unit in others if unit.form is Form.MATRIX)
    counts = Counter(unit.size for unit in unsure)
    for unit in unsure:
        if counts[unit.size] <= min(spare[unit.size], -spare[unit.shape]):
            unit.turn()


def taken_together(members: list[Unit], role: Role) -> Unit:
    """The layer that fusing `members` would give."""
    first = members[0]
    size = (sum(member.outputs for member in members), *first.size[1:])
    name = "+".join(member.name for member in members)
    position = min(member.position for member in members)
    path = (*first.path[:-1], "_".join([*sorted(first.qualifiers), role.value]))
    return Unit(
        name, path, first.leaves, first.key, size, first.form, size, position, role, members=(*members,)
    )
