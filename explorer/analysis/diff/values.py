"""Plain values that differ: rates, counters and configuration."""

from collections.abc import Iterator
from typing import Any

from explorer.analysis.diff.pairs import ValueChange
from explorer.core import tree
from explorer.core.compare import ABSENT, changes
from explorer.core.tensor import Storage, Tensor
from explorer.formats.paddle import NAME_TABLE
from explorer.formats.pickles.arrays import as_array
from explorer.formats.values import number


def _judge(old: Any, new: Any) -> bool | None:
    """Tensors are compared elsewhere. NumPy values inside a torch file are compared here."""
    if isinstance(old, Tensor | Storage) and isinstance(new, Tensor | Storage):
        return True
    a, b = as_array(old), as_array(new)
    if a and b:
        return (a.shape, a.dtype) == (b.shape, b.dtype) and a.numpy().tobytes() == b.numpy().tobytes()
    return number(old) == number(new) if (a or b) and number(old) is not None else None


def _holds_tensors(value: Any) -> bool:
    if type(value) in tree.SCALARS or value is ABSENT:
        return False
    found = tree.index(value)
    return bool(found.tensors or found.storages)


def value_changes(old: Any, new: Any, old_path: str = "", new_path: str = "") -> Iterator[ValueChange]:
    """Whatever holds tensors on one side only shows as those tensors, added or removed."""
    for path, before, after in changes(old, new, _judge):
        if isinstance(before, Tensor) or isinstance(after, Tensor) or NAME_TABLE in path:
            continue
        if ABSENT in (before, after) and (_holds_tensors(before) or _holds_tensors(after)):
            continue
        a, b = (
            None if value is ABSENT else tree.join(start, path).rstrip("/")
            for start, value in ((old_path, before), (new_path, after))
        )
        yield ValueChange(a, b, before, after)
