"""Distances added up over the modules of a model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from explorer.analysis.diff.comparison import Role, TensorPair
from explorer.analysis.diff.distance import Distance, combined


class ModuleDistance(NamedTuple):
    """Of a module's own parameters together, or of its buffers."""

    section: str
    name: str
    # "parameter" or "buffer".
    role: str
    distance: Distance


def total_distance(pairs: Iterable[TensorPair]) -> Distance:
    return combined([pair.distance for pair in pairs if pair.distance])


def module_distances(pairs: Iterable[TensorPair]) -> Iterator[ModuleDistance]:
    """For the innermost modules, in the model's order."""
    members: dict[tuple[str, str, Role], list[TensorPair]] = defaultdict(list)
    for pair in pairs:
        if pair.distance and pair.role in ("parameter", "buffer") and pair.rolls_up:
            members[pair.section, layer_of(pair.name), pair.role].append(pair)
    return (ModuleDistance(*key, total_distance(own)) for key, own in members.items())


def layer_of(name: str) -> str:
    return name.rpartition(".")[0] or name


def modules_around(names: Iterable[str]) -> set[str]:
    """Every module that holds one of them, at any depth."""
    found: set[str] = set()
    for name in names:
        while (name := name.rpartition(".")[0]) and name not in found:
            found.add(name)
    return found


def _shared_depth(paths: list[list[str]]) -> int:
    """The last two parts of a name are a layer and its weight, which are never a shared start."""
    depth = 0
    while paths and all(len(path) > depth + 2 and path[depth] == paths[0][depth] for path in paths):
        depth += 1
    return depth


def top_modules(names: list[str]) -> list[str]:
    """For each weight, its module at the first level where the model branches."""
    paths = [name.split(".") for name in names]
    depth = _shared_depth(paths)
    return [".".join(path[: depth + 1]) for path in paths]


def shared_start(names: list[str]) -> str:
    """The modules that all names start with, but for the last, which may hold numbered blocks."""
    paths = [name.split(".") for name in names]
    shared = list(takewhile(str.isidentifier, paths[0][: _shared_depth(paths)])) if paths else []
    return "".join(f"{module}." for module in shared[:-1])
