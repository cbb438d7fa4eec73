"""Builds a tree from a pickle. Only an exact table of names builds anything; the rest stays inert."""

import io
import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from explorer.core.errors import PastLimit
from explorer.core.objects import Global, Ordered, Record
from explorer.core.source import ByteSource
from explorer.core.tree import paused_gc
from explorer.formats.pickles.skeleton import Payload, skeleton

# A builder that returns NotImplemented leaves the call as an inert record.
Builders = Mapping[str, Callable[..., Any]]

MAX_KEY_PARTS = 256
MAX_NAMES = 100_000
_MAX_NAME_LENGTH = 2000
# Before a name in a table of builders: the builder is for objects that are made by `__new__`.
BY_NEW = "new "
_FILLED = frozenset({dict, Ordered, set, Record})
_NESTING = frozenset({tuple, frozenset})


def _hashable(keys: Sequence[Any]) -> Sequence[Any]:
    """`keys`, if hashing them is quick. Python hashes a tuple by recursion, and shared parts each time."""
    if not _NESTING.isdisjoint(map(type, keys)):
        for key in keys:
            pending, parts = [key], 0
            while pending:
                if type(part := pending.pop()) in _NESTING:
                    if (parts := parts + len(part)) > MAX_KEY_PARTS:
                        raise PastLimit(f"a key in it is a tuple of more than {MAX_KEY_PARTS} parts")
                    pending += part
    return keys


def _filled(container: Any, items: Sequence[Any]) -> Any:
    if type(container) is set:
        container.update(_hashable(items))
    elif type(container) is Record:
        for key, value in zip(_hashable(items[::2]), items[1::2], strict=True):
            container[key] = value
    else:
        container.update(zip(_hashable(items[::2]), items[1::2], strict=True))
    return container


class _Containers:
    """The builders of plain values. Their copying is bounded, as one argument can be passed many times."""

    def __init__(self, allowance: int) -> None:
        self._allowance = allowance
        self._names = 0

    def _copying(self, count: int) -> None:
        self._allowance -= count
        if self._allowance < 0:
            raise PastLimit("it copies its own values to many times their size")

    def collection(self, kind: type, *args: Any) -> Any:
        if not args:
            return kind()
        if len(args) > 1 or type(args[0]) not in (list, tuple, dict):
            return NotImplemented
        self._copying(len(args[0]))
        if kind is not Ordered:
            return kind(_hashable(list(args[0])))
        pairs = args[0].items() if type(args[0]) is dict else args[0]
        return _filled(Ordered(), [part for key, value in pairs for part in (key, value)])

    def encoded_bytes(self, *args: Any) -> Any:
        if len(args) != 2 or type(args[0]) is not str or args[1] != "latin1":
            return NotImplemented
        self._copying(len(args[0]))
        return args[0].encode("latin1")

    def named(self, module: str, name: str) -> Global:
        self._names += 1
        if self._names > MAX_NAMES or len(module) + len(name) > _MAX_NAME_LENGTH:
            raise PastLimit(f"it names more than {MAX_NAMES:,} classes, or one with an endless name")
        return Global.named(module, name)

    def nested_name(self, *args: Any) -> Any:
        """Protocol 2 spells Outer.Inner as getattr(Outer, "Inner"), and may go on to instantiate it."""
        if len(args) == 2 and type(args[0]) is Global and type(args[1]) is str and args[1].isidentifier():
            return self.named(args[0].module, f"{args[0].name}.{args[1]}")
        return NotImplemented

    @property
    def builders(self) -> Builders:
        return {
            "collections.OrderedDict": partial(self.collection, Ordered),
            "builtins.set": partial(self.collection, set),
            "builtins.frozenset": partial(self.collection, frozenset),
            "builtins.bytes": lambda *args: NotImplemented if args else b"",
            "builtins.getattr": self.nested_name,
            "_codecs.encode": self.encoded_bytes,
        }


class Loaded(NamedTuple):
    root: Any
    end: int
    names: set[str]


class _InertUnpickler(pickle.Unpickler):
    def __init__(
        self,
        code: bytearray,
        payloads: list[Payload],
        builders: Builders,
        resolve: Callable[[Any], Any] | None,
    ) -> None:
        # Python 2 has one type for text and bytes; these settings let either be recovered.
        super().__init__(io.BufferedReader(io.BytesIO(code)), encoding="utf-8", errors="surrogateescape")
        self.globals: dict[tuple[str, str], Global] = {}
        self._payloads = payloads
        self._containers = _Containers(allowance=4 * len(code) + (1 << 20))
        self._builders = {**self._containers.builders, **builders}
        self._resolve = resolve

    def find_class(self, module: str, name: str) -> Global:
        if (module, name) not in self.globals:
            found = self.globals[module, name] = self._containers.named(module, name)
            found.build = self._builders.get(found.qualified)
            found.build_new = self._builders.get(BY_NEW + found.qualified)
        return self.globals[module, name]

    def persistent_load(self, identifier: Any) -> Any:
        if type(identifier) is int:
            return self._payloads[identifier]
        if type(identifier) is tuple and len(identifier) < 4:
            # What the skeleton put in place of the instructions that hash.
            first, last = identifier[0], identifier[-1]
            if type(first) in _FILLED:
                return _filled(first, identifier[1:] if len(identifier) == 3 else last)
            if type(first) is list:
                return frozenset(_hashable(first)) if last is None else _filled({}, first)
        if self._resolve is None:
            raise ValueError("it refers to data that is kept outside it")
        return self._resolve(identifier)


def load(
    source: ByteSource,
    start: int = 0,
    builders: Builders | None = None,
    resolve: Callable[[Any], Any] | None = None,
) -> Loaded:
    """Read the pickle at `start`. `resolve` turns its persistent ids into values."""
    code, payloads, end = skeleton(source, start)
    unpickler = _InertUnpickler(code, payloads, builders or {}, resolve)
    with paused_gc():
        root = unpickler.load()
    return Loaded(root, end, {found.qualified for found in unpickler.globals.values()})
