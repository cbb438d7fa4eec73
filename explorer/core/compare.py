"""Where two trees differ, leaving aside the contents of tensors."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from explorer.core.objects import Global, Record, fields_of
from explorer.core.tensor import Encoded, StoredTensor, Tensor
from explorer.core.tree import CONTAINERS, SCALARS, join, named_children


class _Absent:
    def __repr__(self) -> str:
        return "(none)"


ABSENT: Any = _Absent()


class Change(NamedTuple):
    path: str
    old: Any
    new: Any


Equality = Callable[[Any, Any], bool | None]


def changes(old_root: Any, new_root: Any, judge: Equality = lambda old, new: None) -> Iterator[Change]:
    """In file order. Tensors differ unless they are one object, or `judge` says that they are equal."""
    pending, seen = [("", old_root, new_root)], set()
    while pending:
        path, old, new = pending.pop()
        if old is new or (id(old), id(new)) in seen:
            continue
        if (isinstance(old, Encoded) and isinstance(new, Tensor)) or (
            isinstance(new, Encoded) and isinstance(old, Tensor)
        ):
            was, becomes = (one.encoding if isinstance(one, Encoded) else "dense" for one in (old, new))
            if was != becomes:
                yield Change(join(path, "(stored as)"), was, becomes)
        if not _same_kind(old, new) or _reported_whole(old, new):
            if not _equal(old, new, judge):
                yield Change(path, old, new)
            continue
        seen.add((id(old), id(new)))
        pending += [
            (join(path, name), a, b)
            for name, a, b in _side_by_side(old, new)
            if a is not b and not (type(a) is type(b) is StoredTensor and judge(a, b))
        ][::-1]


def differs(old: Any, new: Any, judge: Equality = lambda old, new: None) -> bool:
    return any(changes(old, new, judge))


def _side_by_side(old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    """The children of two containers, each with its name."""
    if isinstance(old, dict) and isinstance(new, dict) and set(map(type, chain(old, new))) == {str}:
        # These keys are their own names, which spares a large state_dict two copies.
        yield from ((name, child, new.get(name, ABSENT)) for name, child in old.items())
        yield from ((name, ABSENT, child) for name, child in new.items() if name not in old)
        return
    after = _keyed(new)
    for key, (name, child) in _keyed(old).items():
        yield name, child, after.pop(key, (name, ABSENT))[1]
    yield from ((name, ABSENT, child) for name, child in after.values())


def _keyed(container: Any) -> dict[object, tuple[str, Any]]:
    named = list(named_children(container))
    keyed: dict[object, tuple[str, Any]] = {name: (name, child) for name, child in named}
    # 1 and "1" are spelled alike.
    return keyed if len(keyed) == len(named) else dict(enumerate(named))


def _same_kind(old: Any, new: Any) -> bool:
    if type(old) is Record and type(new) is Record:
        return old.class_name == new.class_name
    both_dicts = isinstance(old, dict) and isinstance(new, dict)
    return both_dicts or (type(old) is type(new) and type(old) in CONTAINERS)


def _reported_whole(old: Any, new: Any) -> bool:
    if type(old) is Record:
        return fields_of(old) is None or old.class_name == "collections.Counter"
    if isinstance(old, dict):
        return False
    if type(old) is list and len(old) == len(new):
        return False
    return isinstance(old, set | frozenset) or all(type(item) in SCALARS for item in (*old, *new))


def _equal(old: Any, new: Any, judge: Equality) -> bool:
    """Compares in depth, with NaN equal to NaN."""
    pending, seen = [(old, new)], set()
    while pending:
        old, new = pending.pop()
        if old is new or (id(old), id(new)) in seen:
            continue
        if (equal := judge(old, new)) is not None:
            if not equal:
                return False
        elif _same_kind(old, new):
            seen.add((id(old), id(new)))
            before, after = _parts(old), _parts(new)
            if before.keys() != after.keys():
                return False
            pending += [(child, after[key]) for key, child in before.items()]
        elif type(old) is Global and type(new) is Global:
            if old.qualified != new.qualified:
                return False
        elif old != new and not (old != old and new != new):
            return False
    return True


def _parts(container: Any) -> dict[object, Any]:
    if isinstance(container, set | frozenset):
        return dict.fromkeys(map(repr, container))
    return {key: child for key, (_, child) in _keyed(container).items()}
