"""Folds dotted names into a tree, and flattens a tree into the rows on screen. It runs on a worker."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from fnmatch import translate
from typing import Any, Self, TypeVar

from explorer.core.progress import Progress

_DIGITS = re.compile(r"\d+")
_LAST_NAMED = re.compile(r"[^./]*\.(?:\d+\.)*$|$")


class Node:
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

    def total_up(self) -> None:
        """Take figures from the children."""


N = TypeVar("N", bound=Node)


def fold(nodes: Iterable[N], make: Callable[[str, str], N]) -> list[N]:
    """Groups `a.b.c` under `a` and `a.b`, in file order. A module with one child merges with it."""
    top: list[N] = []
    modules: dict[str, N] = {}
    for node in nodes:
        prefix, _, leaf = node.name.rpartition(".")
        if leaf and prefix in modules:  # most are, and the checks below add up over 100,000
            node.name = leaf
            modules[prefix].children.append(node)
        elif prefix and leaf and prefix.count(".") < 40 and ".." not in node.name and prefix[0] != ".":
            node.name = leaf
            _siblings(prefix, node.path[: -len(leaf)], top, modules, make).append(node)
        else:
            top.append(node)
    if not modules:
        return top
    top = [_merged(node) for node in top]
    # A bare 0 says little once its parent has scrolled away.
    for module in modules.values():
        if len(module.children) > 1 and (
            numbered := [one for one in module.children if one.name[0].isdecimal()]
        ):
            parent = _LAST_NAMED.findall(module.path)[0]
            for child in numbered:
                child.name = parent + child.name
    return top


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


def natural(name: str) -> str:
    """A sort key in which layer2 comes before layer10."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name.lower())


def text_filter(query: str) -> Callable[[Node], bool] | None:
    """Every word must occur, in any case; a word may hold * and ?."""
    words = [
        re.compile(translate(f"*{word}*")).match
        if "*" in word or "?" in word
        else re.compile(re.escape(word)).search
        for word in query.lower().split()
    ]
    if len(words) < 2:
        return (lambda node: words[0](node.searched.lower()) is not None) if words else None
    return lambda node: all(word(node.searched.lower()) for word in words)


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

    # It is passed to itself, since naming itself would make a cycle that keeps the rows alive.
    def add(nodes: list[N], depth: int, again: Callable[..., None]) -> None:
        if progress:
            progress.check()
        for node in sorted(nodes, key=order, reverse=descending) if order else nodes:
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
    for node in nodes:
        if node.path == path or node.path == path + ".":
            return [node]
        if node.expandable and path.startswith(node.path) and (inner := trail(node.below(), path)):
            return [node, *inner]
    return []


def opened_far_enough(nodes: list[N], leads_somewhere: Callable[[N], bool], room: int = 40) -> set[str]:
    """Everything, if that fits in `room` rows; otherwise the first way down to a leaf."""
    every: Collection[N] = [node for node, _ in zip(descendants(nodes), range(room + 1), strict=False)]
    if len(every) <= room:
        return {node.path for node in every if leads_somewhere(node)}
    opened = set()
    while first := next((node for node in nodes[:room] if node.children and leads_somewhere(node)), None):
        opened.add(first.path)
        nodes = first.children
    return opened
