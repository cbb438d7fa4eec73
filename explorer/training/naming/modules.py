"""Reads a model's modules out of the keys of its weights."""

from collections.abc import Iterable, Iterator
from typing import Any

# Stands for all the numbered children of a module.
NUMBERED = "#"
ROOT = "/"
_MAX_DEPTH = 50
_MAX_DIGITS = 9

# By name: a child module, or the key of one of the module's own weights.
Module = dict[str, Any]


def module_tree(keys: Iterable[str], prefix: str = "") -> Module | None:
    """`prefix` is passed over where a key has it. None if no model could have these keys."""
    root: Module = {}
    owners: dict[str, Module] = {"": root}
    for key in keys:
        owner, _, name = key.removeprefix(prefix).rpartition(".")
        module = owners.get(owner)
        if module is None:
            if owner.count(".") > _MAX_DEPTH:
                return None
            module = root
            for segment in owner.split("."):
                module = module.setdefault(segment, {})
                if not isinstance(module, dict):
                    return None
            owners[owner] = module
        if module.setdefault(name, key) != key:
            return None
    return root


def is_number(name: str) -> bool:
    return name.isdecimal() and len(name) <= _MAX_DIGITS


def role_of(name: str, parent_role: str) -> str:
    """What a module is called, whichever block it is in: "mlp", or "layers.#" for one of the layers."""
    return f"{parent_role}.{NUMBERED}" if is_number(name) else name.rpartition(".")[2]


def child_names(module: Module) -> tuple[str, ...]:
    return tuple(dict.fromkeys(NUMBERED if is_number(name) else name for name in module))


def walk(module: Module, role: str = ROOT) -> Iterator[tuple[str, Module]]:
    """Each module, with its role."""
    yield role, module
    for name, child in module.items():
        if isinstance(child, dict):
            yield from walk(child, role_of(name, role))
