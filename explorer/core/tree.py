"""Walking, addressing and copying a checkpoint's tree, which may hold shared parts and cycles."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from explorer.core.errors import PastLimit
from explorer.core.messages import tr
from explorer.core.objects import NO_STATE, Global, Ordered, Record, fields_of
from explorer.core.speed import paused_gc
from explorer.core.tensor import Storage, Tensor

MAX_DEPTH = 2000
MAX_NODES = 10_000_000
MAX_PATH_CHARACTERS = 1_000_000_000
_MAX_RELISTED = 1_000_000

CONTAINERS = frozenset({dict, Ordered, list, tuple, set, frozenset, Record})
SCALARS = frozenset({str, int, float, bool, type(None), bytes})


def children(value: Any) -> Iterable[tuple[Any, Any]]:
    """The (key, child) pairs of a container; nothing for a leaf."""
    if isinstance(value, dict):
        return value.items()
    if type(value) is Record:
        return _record_children(value)
    return enumerate(value) if type(value) in CONTAINERS else ()


def _record_children(record: Record) -> Iterator[tuple[Any, Any]]:
    fields = record.fields
    if fields is not None:
        yield from fields.items()
    yield from enumerate(record.items or ())
    if type(record.maker) is Record:
        yield "(made by)", record.maker
    if any(type(arg) is not Global and arg is not None and arg is not fields for arg in record.args):
        yield "(arguments)", record.args
    if record.kwargs:
        yield "(keywords)", record.kwargs
    state = record.state
    in_slots = type(state) is tuple and len(state) == 2 and state[1] is fields
    if state is not NO_STATE and state is not fields and not in_slots:
        yield "(state)", state
    if record.completions:
        yield "(completed by)", record.completions


def key_text(key: Any, position: int) -> str:
    """How a key is spelled in a path. Keys with no spelling, such as tensors, go by position."""
    if type(key) is str:
        return key
    if type(key) is int and key.bit_length() > 128:
        return f"<key{position}>"
    if type(key) in SCALARS or type(key) is Global:
        return str(key)
    if type(key) is tuple and all(type(part) in (str, float, bool) or _small_int(part) for part in key):
        return str(key)
    return f"<key{position}>"


def _small_int(value: object) -> bool:
    return type(value) is int and value.bit_length() <= 128


def named_children(value: Any) -> Iterator[tuple[str, Any]]:
    for position, (key, child) in enumerate(children(value)):
        yield (key if type(key) is str else key_text(key, position)), child


def join(path: str, name: object) -> str:
    return f"{path}/{name}" if path else str(name)


def is_within(path: str, ancestor: str) -> bool:
    return not ancestor or path == ancestor or path.startswith(ancestor + "/")


class Place(NamedTuple):
    """A value, with the container and key that hold it."""

    container: Any
    key: Any
    value: Any


def locate(root: Any, path: str) -> Place | None:
    """Follow `path`. Keys may contain "/" themselves, so every way of reading it is tried."""
    if not path:
        return Place(None, None, root)
    pending, tried = [(root, path)], set()
    while pending:
        container, rest = pending.pop()
        if isinstance(container, dict) and rest in container:
            return Place(container, rest, container[rest])
        for position, (key, child) in enumerate(children(container)):
            name = key_text(key, position)
            if rest == name:
                return Place(container, key, child)
            if rest.startswith(name + "/") and (step := (id(child), len(rest) - len(name))) not in tried:
                tried.add(step)
                pending.append((child, rest[len(name) + 1 :]))
    return None


class Index(NamedTuple):
    """Everything in a tree but its scalars, by path, in file order."""

    tensors: list[tuple[str, Tensor]]
    mappings: list[tuple[str, Any]]
    storages: list[tuple[str, Storage]]


def index(root: Any) -> Index:
    """Each container is entered once, except that a dict of tensors is listed under all its names."""
    found = Index([], [], [])
    seen: dict[int, bool | None] = {}
    relisted = nodes = characters = 0
    stack: list[tuple[str, Iterator[tuple[int, tuple[Any, Any]]]]] = [("", enumerate([("", root)]))]
    while stack:
        prefix, pending = stack[-1]
        for position, (key, value) in pending:
            kind = type(value)
            if kind in SCALARS:
                continue
            path = prefix + (key if type(key) is str else key_text(key, position))
            nodes, characters = nodes + 1, characters + len(path)
            if nodes > MAX_NODES:
                raise PastLimit(tr("it has more than {limit:,} tensors and containers", limit=MAX_NODES))
            if characters > MAX_PATH_CHARACTERS:
                raise PastLimit(
                    tr("its paths add up to more than {limit:,} characters", limit=MAX_PATH_CHARACTERS)
                )
            if kind in CONTAINERS:
                if id(value) in seen:
                    if seen[id(value)] is None:
                        seen[id(value)] = _only_tensors(value)
                    if not seen[id(value)] or (relisted := relisted + len(value)) > _MAX_RELISTED:
                        continue
                seen.setdefault(id(value), None)
                if fields_of(value) is not None:
                    found.mappings.append((path, value))
                if len(stack) > MAX_DEPTH:
                    raise PastLimit(tr("it is nested more than {limit:,} levels deep", limit=MAX_DEPTH))
                stack.append((path + "/" if len(stack) > 1 else "", enumerate(children(value))))
                break
            if kind is Storage:
                found.storages.append((path, value))
            elif isinstance(value, Tensor):
                found.tensors.append((path, value))
        else:
            stack.pop()
    return found


def attribute_tensors(tensors: list[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """The tensors that are reached only through attributes of these, as after `p.main_param = ...`."""
    found: dict[str, Tensor] = {}
    known = set()
    while held := {
        join(path, "(attributes)"): one.traits.attributes for path, one in tensors if one.traits.attributes
    }:
        known.update([one.identity for _, one in tensors])
        tensors = [(path, one) for path, one in index(held).tensors if one.identity not in known]
        found.update(tensors)
    return found


def _only_tensors(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(child, Tensor) for child in value.values())


def clone(root: Any, replace: Callable[[Any], Any] | None = None) -> Any:
    """Copy every container, keeping shared parts and cycles; tensors are not copied.

    `replace` sees each non-scalar once, and returns a stand-in for it or None to keep it.
    """
    copies: dict[int, Any] = {}
    unfilled: list[tuple[Any, Any]] = []

    def copy(value: Any) -> Any:
        kind = type(value)
        if kind in SCALARS or (replace is None and kind not in CONTAINERS):
            return value
        if id(value) in copies:
            return copies[id(value)]
        made = replace(value) if replace else None
        if made is None:
            if kind in (tuple, frozenset):
                return copy_immutable(value)
            if kind in CONTAINERS:
                made = Record(value.maker, (), by_new=value.by_new) if kind is Record else kind()
                unfilled.append((value, made))
            else:
                made = value
        copies[id(value)] = made
        return made

    def copy_immutable(outermost: Any) -> Any:
        """Innermost first, since tuples can nest deeper than calls."""
        stack: list[tuple[Any, Iterator[Any], list[Any]]] = [(outermost, iter(outermost), [])]
        while stack:
            value, pending, items = stack[-1]
            for item in pending:
                if type(item) in (tuple, frozenset) and id(item) not in copies:
                    if (made := replace(item) if replace else None) is None:
                        stack.append((item, iter(item), []))
                        break
                    copies[id(item)] = made
                items.append(copy(item))
            else:
                copies[id(value)] = type(value)(items)
                stack.pop()
                if stack:
                    stack[-1][2].append(copies[id(value)])
        return copies[id(outermost)]

    with paused_gc():
        result = copy(root)
        while unfilled:
            original, made = unfilled.pop()
            if isinstance(original, dict):
                made.update({copy(key): copy(value) for key, value in original.items()})
                if type(original) is Ordered:
                    made.state = original.state
            elif type(original) is Record:
                for part in ("maker", "args", "kwargs", "items", "entries", "completions"):
                    setattr(made, part, copy(getattr(original, part)))
                made.state = NO_STATE if original.state is NO_STATE else copy(original.state)
            else:
                (made.extend if type(original) is list else made.update)([copy(item) for item in original])
    # The two functions above refer to each other, and that cycle would hold the trees through these.
    copies.clear()
    replace = None
    return result
