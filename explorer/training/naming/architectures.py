"""The order in which the architectures of transformers build their layers, and which of them a model is.

No order of roles holds everywhere: LLaMA has q, k, v, and BART has k, v, q. So an order counts only where
every architecture that the model may be has it, in every version that may have saved it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from explorer.core.resources import resource
from explorer.training.naming.modules import NUMBERED, ROOT, Module, child_names, walk

TABLE = "layer_orders.txt"
SURVEYED_VERSIONS = ((4, 44), (4, 57), (5, 27))
# The table leaves out the modules that hold just these.
PLAIN_CHILDREN = {("weight",), ("bias",), ("weight", "bias"), (NUMBERED,)}
# What peft puts in the place of a layer, in its order.
PEFT_CHILDREN = (
    *("base_layer", "lora_A", "lora_B", "lora_embedding_A", "lora_embedding_B", "lora_magnitude_vector"),
    *("original_module", "modules_to_save"),
)
_NAMED_WITHIN_A_LAYER = {*PEFT_CHILDREN, "weight", "bias", NUMBERED}
_MAX_CONFIG_DEPTH = 4


class Order(NamedTuple):
    # A module's own weights and its children. A child whose weights do not lie together, as after
    # transformers has renamed them for saving, is listed by its parts: "self.query".
    names: tuple[str, ...]
    # Model types. One that has it only in some versions is listed for each of those: "siglip@4.44".
    seen_in: frozenset[str]

    @property
    def model_types(self) -> set[str]:
        return {one.partition("@")[0] for one in self.seen_in}


@cache
def _lines() -> dict[str, list[str]]:
    by_role = defaultdict(list)
    for line in resource(TABLE).read_text(encoding="utf-8").splitlines():
        role, _, rest = line.partition(": ")
        by_role[role].append(rest)
    return dict(by_role)


def orders_of(role: str) -> list[Order]:
    return _parsed(role) if role in _lines() else []


@cache
def _parsed(role: str) -> list[Order]:
    halves = (line.split(" | ") for line in _lines()[role])
    return [Order(tuple(names.split()), frozenset(types.split())) for names, types in halves]


@cache
def known_types() -> frozenset[str]:
    return frozenset().union(*(order.model_types for order in orders_of(ROOT)))


def in_version(model_type: str, version: tuple[int, int]) -> str:
    return f"{model_type}@{version[0]}.{version[1]}"


class Architecture:
    """What a model may be: any of some model types, or none that is known."""

    def __init__(self, model_types: frozenset[str], config: dict[str, Any]) -> None:
        self.model_types = model_types
        versions = _versions_around(config.get("transformers_version"))
        self._as_listed = model_types.union(in_version(name, one) for name in model_types for one in versions)
        # A model of an unknown type may be built from the parts of any other, and be renamed as those are.
        self._renamed_as = model_types or (known_types() if config else frozenset())

    def orders(self, role: str) -> list[tuple[str, ...]]:
        return [order.names for order in orders_of(role) if order.seen_in & self._as_listed]

    def scattered(self, role: str) -> set[str]:
        """The children of such a module whose weights may not lie together."""
        return {
            name[:at]
            for order in orders_of(role)
            for name in order.names
            if "." in name and order.model_types & self._renamed_as
            for at, letter in enumerate(name)
            if letter == "."
        }


def _versions_around(version: object) -> Sequence[tuple[int, int]]:
    match = re.match(r"(\d{1,4})\.(\d{1,4})", str(version))
    if not match:
        return SURVEYED_VERSIONS
    own = int(match[1]), int(match[2])
    earlier = [one for one in SURVEYED_VERSIONS if one <= own]
    later = [one for one in SURVEYED_VERSIONS if one >= own]
    return earlier[-1:] + later[:1]


def types_in_config(config: dict[str, Any], tree: Module) -> frozenset[str]:
    """The model's own type and those of its parts. None of them counts if its own is unknown."""
    own = config.get("model_type")
    if type(own) is not str or own not in known_types():
        return frozenset()
    # A model with its own code may have borrowed the type.
    if "auto_map" in config and own not in types_with_layers(tree):
        return frozenset()
    return known_types().intersection(_model_types(config, _MAX_CONFIG_DEPTH))


def _model_types(config: dict[str, Any], depth: int) -> Iterator[str]:
    for key, value in config.items():
        if key == "model_type" and type(value) is str:
            yield value
        elif isinstance(value, dict) and depth:
            yield from _model_types(value, depth - 1)


def types_named_by_adapter(config: dict[str, Any], fitting: frozenset[str]) -> frozenset[str] | None:
    """Those that the base model's class or name stands for. None if neither tells."""
    mapping = config.get("auto_mapping")
    library = str(mapping.get("parent_library")) if isinstance(mapping, dict) else None
    if library and not library.startswith("transformers.models."):
        return frozenset()
    # Of a path, the last names: the folders above them may be called anything.
    base = library or "/".join(re.split(r"[/\\]+", str(config.get("base_model_name_or_path")))[-2:])
    return frozenset(one for one in fitting if re.search(_as_word(one), base.lower())) or None


def _as_word(model_type: str) -> str:
    return "(?<![a-z])" + re.sub("[-_]", "[-_]?", model_type) + "(?![a-z])"


def types_with_layers(tree: Module) -> frozenset[str]:
    """The types in which each module has just the children that it has in `tree`."""
    fitting, with_more = known_types(), set[str]()
    for role, kinds in _children_by_role(tree).items():
        known = _known_children(role)
        # A tied head is not saved.
        may_lack = int(role == ROOT)
        for own in kinds:
            fitting &= {one for names, one in known if own <= names and len(names - own) <= may_lack}
        if role != ROOT:
            with_more |= {one for names, one in known if names and names not in kinds}
    # Without its experts, a mixture of experts would have the layers of a dense model. Nobody builds it so.
    return fitting - with_more or fitting


def types_with_at_least(tree: Module) -> frozenset[str]:
    """The types that have the layers of `tree` among theirs."""
    fitting = known_types()
    for role, kinds in _children_by_role(tree).items():
        for own in kinds:
            fitting &= {one for names, one in _known_children(role) if own <= names}
    return fitting


def _children_by_role(tree: Module) -> dict[str, set[frozenset[str]]]:
    found = defaultdict(set)
    for role, names in {(role, child_names(module)) for role, module in _outside_adapters(tree)}:
        if own := frozenset(names) - _NAMED_WITHIN_A_LAYER:
            found[role].add(own)
    return found


def _known_children(role: str) -> list[tuple[frozenset[str], str]]:
    """The children of each known module in this role, with each type that has it."""
    pairs = ((frozenset(order.names) - _NAMED_WITHIN_A_LAYER, order.model_types) for order in orders_of(role))
    return [(names, one) for names, model_types in pairs for one in model_types]


def _outside_adapters(tree: Module) -> Iterator[tuple[str, Module]]:
    """Below peft's own children come the adapter's name, and copies of layers that the model has anyway."""
    inside: set[int] = set()
    for role, module in walk(tree):
        if role in PEFT_CHILDREN or id(module) in inside:
            inside.update(map(id, module.values()))
        else:
            yield role, module
