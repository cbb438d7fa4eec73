"""Finds the parts of a tree that an output leaves out."""

from collections.abc import Iterator
from typing import Any

from explorer.core import tree
from explorer.training.weights.name_table import is_name_table

# How many of them a note or a warning names.
LEFT_OUT_NAMED = 12


def paths_outside(root: Any, kept: list[str]) -> Iterator[str]:
    """The outermost nodes that neither are kept nor hold anything that is."""
    whole, ancestors = set(kept), {""}
    for path in {path.rpartition("/")[0] for path in kept}:
        while path not in ancestors:
            ancestors.add(path)
            path = path.rpartition("/")[0]
    pending = [("", root)]
    while pending:
        path, value = pending.pop()
        if path in whole:
            continue
        if path not in ancestors:
            yield path
            continue
        children = [
            (tree.join(path, name), child)
            for name, child in tree.named_children(value)
            if name and not is_name_table(name)
        ]
        pending += reversed(children)
