"""Folds dotted names into a tree, and flattens a tree into the rows on screen. It runs on a worker."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any, Self, TypeVar

from explorer.core.checkpoint import Checkpoint
from explorer.core.progress import Progress
from explorer.core.text import as_typed_in_ascii, number_order

_DIGITS = re.compile(r"\d+")
_TWO_DIGITS = re.compile(r"\d\d")
# The end of a module's path from its last name that is no number: "layers.3." in "model/encoder.layers.3.".
_LAST_NAMED = re.compile(r"[^./]*\.(?:\d+\.)*$|$")
_MAX_FOLDED_DOTS = 40


class TreeNode:
    """Has no link to its parent, so that a tree is freed without the garbage collector."""

    __slots__ = ("children", "depth", "name", "path")

    def __init__(self, name: str, path: str) -> None:
        self.name = name
        # Unique in its tree. That of a folded module ends with a dot.
        self.path = path
        self.children: list[Self] = []
        self.depth = 0

    @property
    def expandable(self) -> bool:
        return bool(self.children)

    def below(self) -> list[Self]:
        """The children, made now if they were put off."""
        return self.children

    @property
    def searched(self) -> str:
        return self.path

    def leads_to(self, path: str) -> bool:
        return path.startswith(self.path)

    @property
    def tensor_path(self) -> str:
        """In its checkpoint."""
        return self.path

    def total_up(self) -> None:
        """Takes its totals from the children."""


N = TypeVar("N", bound=TreeNode)


def fold(nodes: Iterable[N], make: Callable[[str, str], N]) -> list[N]:
    """Groups `a.b.c` under `a` and `a.b`. A module with one child merges with it.

    The order is the file's, except that names which differ only in their numbers go in number order.
    """
    top: list[N] = []
    modules: dict[str, N] = {}
    for node in nodes:
        prefix, _, leaf = node.name.rpartition(".")
        # Most modules are known already, and the checks for a new one would add up over 100,000 tensors.
        if leaf and prefix in modules:
            node.name = leaf
            modules[prefix].children.append(node)
        elif leaf and _can_fold(prefix):
            node.name = leaf
            _siblings(prefix, node.path[: -len(leaf)], top, modules, make).append(node)
        else:
            top.append(node)
    # Repeated blocks have the same names inside.
    places_for = cache(_in_number_order)
    for siblings in (top, *(module.children for module in modules.values())):
        if len(siblings) > 1 and (places := places_for(tuple([node.name for node in siblings]))):
            siblings[:] = [siblings[place] for place in places]
    if not modules:
        return top
    top = [_merged(node) for node in top]
    for module in modules.values():
        if len(module.children) > 1:
            _name_numbered_children(module)
    return top


def _in_number_order(names: tuple[str, ...]) -> list[int] | None:
    """Their places, or None if they can stay. Sorted keys have 10 before 2.

    Each family of names keeps the places that it has among the others.
    """
    if not _TWO_DIGITS.search(" ".join(names)):
        return None
    families: dict[str, list[int]] = defaultdict(list)
    for place, name in enumerate(names):
        families[_DIGITS.sub("0", name)].append(place)
    places = [0] * len(names)
    for family in families.values():
        for place, moved in zip(family, sorted(family, key=lambda at: number_order(names[at])), strict=True):
            places[place] = moved
    return places


def _can_fold(prefix: str) -> bool:
    return prefix.count(".") < _MAX_FOLDED_DOTS and ".." not in f".{prefix}."


def _name_numbered_children(module: TreeNode) -> None:
    """A bare 0 says little once its parent has scrolled away, so it becomes layers.0."""
    numbered = [child for child in module.children if child.name[0].isdecimal()]
    if numbered:
        parent = _LAST_NAMED.findall(module.path)[0]
        for child in numbered:
            child.name = parent + child.name


# A nested function that calls itself is a cycle, which would keep the whole tree alive. These are not nested.


def _siblings(
    prefix: str, path: str, top: list[N], modules: dict[str, N], make: Callable[[str, str], N]
) -> list[N]:
    if not prefix:
        return top
    if prefix not in modules:
        outer, _, name = prefix.rpartition(".")
        modules[prefix] = make(name, path)
        _siblings(outer, path[: -len(name) - 1], top, modules, make).append(modules[prefix])
    return modules[prefix].children


def _merged(node: N) -> N:
    if not node.path.endswith(".") or not node.children:
        return node
    node.children = [_merged(child) if child.children else child for child in node.children]
    if len(node.children) > 1:
        node.total_up()
        return node
    node.children[0].name = f"{node.name}.{node.children[0].name}"
    return node.children[0]


def text_filter(query: str, *checkpoints: Checkpoint) -> Callable[[TreeNode], bool] | None:
    """`checkpoints` say what kind of parameter each path is."""
    if not query.strip():
        return None
    from explorer.training.selecting.filtering import typed_filter

    # It may have to read every name, so it is made where it is first used: on a worker.
    made = cache(lambda: typed_filter(query, *checkpoints))
    # A branch would pass "all but" even if nothing in it does.
    only_leaves = "!" in as_typed_in_ascii(query)

    def is_wanted(node: TreeNode) -> bool:
        passes = made()
        return not (only_leaves and node.children) and (
            not passes or passes(node.searched.lower(), node.tensor_path)
        )

    return is_wanted


def flatten(
    roots: list[N],
    is_open: Callable[[N], bool],
    wanted: Callable[[N], bool] | None = None,
    order: Callable[[N], Any] | None = None,
    descending: bool = False,
    progress: Progress | None = None,
) -> list[N]:
    """With a filter, a node shows if it is wanted or something under it is."""
    rows: list[N] = []

    def sort_key(node: N) -> Any:
        if progress:
            progress.check()
        return order and order(node)

    # It is passed to itself, since naming itself would make a cycle that keeps the rows alive.
    def add(nodes: list[N], depth: int, again: Callable[..., None]) -> None:
        for node in sorted(nodes, key=sort_key, reverse=descending) if order else nodes:
            if progress:
                progress.check()
            start = len(rows)
            node.depth = depth
            rows.append(node)
            if wanted is None:
                if node.expandable and is_open(node):
                    again(node.below(), depth + 1, again)
                continue
            if node.children:
                again(node.children, depth + 1, again)
            if len(rows) == start + 1:
                if not wanted(node):
                    rows.pop()
            elif not is_open(node):
                del rows[start + 1 :]

    add(roots, 0, add)
    return rows


def descendants(nodes: list[N]) -> Iterator[N]:
    pending = nodes[::-1]
    while pending:
        node = pending.pop()
        yield node
        pending += node.children[::-1]


def trail(nodes: list[N], path: str) -> list[N]:
    """The node at `path` and its ancestors, outermost first; empty if there is none."""
    # A quantized weight has the same name as the module that its scales fold into.
    for wanted in (path, path + "."):
        if found := [node for node in nodes if node.path == wanted]:
            return found[:1]
    for node in nodes:
        if node.expandable and node.leads_to(path):
            inner = trail(node.below(), path)
            if inner:
                return [node, *inner]
    return []


def opened_far_enough(nodes: list[N], leads_somewhere: Callable[[N], bool], room: int = 40) -> set[str]:
    """Everything, if that fits in `room` rows; otherwise the first way down to a leaf."""
    every = list(islice(descendants(nodes), room + 1))
    if len(every) <= room:
        return {node.path for node in every if leads_somewhere(node)}
    opened: set[str] = set()
    while True:
        branches = [node for node in nodes[:room] if node.children and leads_somewhere(node)]
        if not branches:
            return opened
        opened.add(branches[0].path)
        nodes = branches[0].children
