"""Plain values that differ: rates, counters and configuration."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from explorer.analysis.diff.pairs import ValueChange
from explorer.analysis.measures.hashing import hashes
from explorer.core import tree
from explorer.core.compare import ABSENT, changes
from explorer.core.progress import Progress
from explorer.core.tensor import Storage, Tensor
from explorer.formats.paddle.pickled import NAME_TABLE
from explorer.formats.pickles.arrays import as_array
from explorer.formats.values import describe, number


def _judge(old: Any, new: Any) -> bool | None:
    """Tensors are compared elsewhere. NumPy values inside a torch file are compared here."""
    if isinstance(old, Tensor | Storage) and isinstance(new, Tensor | Storage):
        return True
    a, b = as_array(old), as_array(new)
    if a and b:
        return (a.shape, a.dtype) == (b.shape, b.dtype) and len(set(hashes([a, b], Progress()))) == 1
    return number(old) == number(new) if (a or b) and number(old) is not None else None


def _holds_tensors(value: Any) -> bool:
    if type(value) in tree.SCALARS or value is ABSENT:
        return False
    found = tree.index(value)
    return bool(found.tensors or found.storages)


def _attached(index: tree.Index) -> dict[str, str]:
    """Tensors that are attributes of others are not in the index, so they are compared by their hashes."""
    found = tree.attached(index.tensors)
    digests = hashes(list(found.values()), Progress()) if found else []
    return {
        path: f"{describe(tensor)} with hash {digest[:16]}"
        for (path, tensor), digest in zip(found.items(), digests, strict=True)
    }


def value_changes(
    old: Any,
    new: Any,
    old_path: str = "",
    new_path: str = "",
    indexes: tuple[tree.Index, tree.Index] | None = None,
) -> Iterator[ValueChange]:
    """Whatever holds tensors on one side only shows as those tensors, added or removed."""
    old_index, new_index = indexes or (tree.index(old), tree.index(new))
    attached = changes(_attached(old_index), _attached(new_index))
    for path, before, after in chain(changes(old, new, _judge), attached):
        if isinstance(before, Tensor) or isinstance(after, Tensor) or NAME_TABLE in path:
            continue
        if ABSENT in (before, after) and (_holds_tensors(before) or _holds_tensors(after)):
            continue
        a, b = (
            None if value is ABSENT else tree.join(start, path).rstrip("/")
            for start, value in ((old_path, before), (new_path, after))
        )
        yield ValueChange(a, b, before, after)
