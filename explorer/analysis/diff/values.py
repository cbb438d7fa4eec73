"""Plain values that differ: rates, counters and configuration."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from explorer.analysis.diff.comparison import ValueChange
from explorer.analysis.measures.hashing import hashes
from explorer.core import tree
from explorer.core.compare import ABSENT, changes
from explorer.core.messages import tr
from explorer.core.objects import Record
from explorer.core.progress import Progress
from explorer.core.tensor import Storage, Tensor
from explorer.formats.pickles.arrays import as_array
from explorer.formats.values import describe, number
from explorer.training.values.secrets import without_secrets
from explorer.training.weights.name_table import is_name_table

_HASH_DIGITS = 16
_SHOWN_LEVELS = 2


def value_changes(
    old: Any,
    new: Any,
    old_path: str = "",
    new_path: str = "",
    indexes: tuple[tree.Index, tree.Index] | None = None,
) -> Iterator[ValueChange]:
    """A value that holds tensors, and that only one tree has, is left out: its tensors show it."""
    old_index, new_index = indexes or (tree.index(old), tree.index(new))
    of_attributes = changes(_attribute_hashes(old_index), _attribute_hashes(new_index))
    for path, before, after in chain(changes(old, new, _are_equal), of_attributes):
        if isinstance(before, Tensor) or isinstance(after, Tensor):
            continue
        if any(map(is_name_table, path.split("/"))):
            continue
        if ABSENT in (before, after) and (_holds_tensors(before) or _holds_tensors(after)):
            continue
        places = _path_of(before, old_path, path), _path_of(after, new_path, path)
        yield ValueChange(*places, *_as_shown(before, after, path))


def _as_shown(old: Any, new: Any, path: str) -> tuple[Any, Any]:
    """Without secrets. Two members of one enum are known by their values."""
    if type(old) is type(new) is Record and old.class_name == new.class_name:
        match old.args, new.args:
            case [str() as before], [str() as after] if before != after:
                return before, after
    return without_secrets(old, path, _SHOWN_LEVELS), without_secrets(new, path, _SHOWN_LEVELS)


def _path_of(value: Any, start: str, path: str) -> str | None:
    return None if value is ABSENT else tree.join(start, path).rstrip("/")


def _are_equal(old: Any, new: Any) -> bool | None:
    """None leaves it to `changes`. Tensors are compared elsewhere, but NumPy values in a pickle here."""
    if isinstance(old, Tensor | Storage) and isinstance(new, Tensor | Storage):
        return True
    a, b = as_array(old), as_array(new)
    if a and b:
        return (a.shape, a.dtype) == (b.shape, b.dtype) and len(set(hashes([a, b], Progress()))) == 1
    if (a or b) and number(old) is not None:
        return number(old) == number(new)
    return None


def _holds_tensors(value: Any) -> bool:
    if type(value) in tree.SCALARS or value is ABSENT:
        return False
    found = tree.index(value)
    return bool(found.tensors or found.storages)


def _attribute_hashes(index: tree.Index) -> dict[str, str]:
    """Tensors that are attributes of others are not in the index, so they are compared as values."""
    found = tree.attribute_tensors(index.tensors)
    if not found:
        return {}
    digests = hashes(list(found.values()), Progress())
    return {
        path: tr("{tensor} with hash {hash}", tensor=describe(tensor), hash=digest[:_HASH_DIGITS])
        for (path, tensor), digest in zip(found.items(), digests, strict=True)
    }
