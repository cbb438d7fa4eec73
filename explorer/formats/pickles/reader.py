"""Builds a tree from a pickle. Only an exact table of names builds anything; the rest stays inert."""

import io
import pickle
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from explorer.core.objects import Global, Ordered
from explorer.core.source import ByteSource
from explorer.core.tree import paused_gc
from explorer.formats.pickles.skeleton import Payload, skeleton

# A builder that returns NotImplemented leaves the call as an inert record.
Builders = Mapping[str, Callable[..., Any]]


def _collection(kind: type) -> Callable[..., Any]:
    def build(*args: Any) -> Any:
        if not args:
            return kind()
        return kind(args[0]) if len(args) == 1 and type(args[0]) in (list, tuple, dict) else NotImplemented

    return build


def _encoded_bytes(*args: Any) -> Any:
    if len(args) == 2 and type(args[0]) is str and args[1] == "latin1":
        return args[0].encode("latin1")
    return NotImplemented


def _nested_name(*args: Any) -> Any:
    """Protocol 2 spells Outer.Inner as getattr(Outer, "Inner"), and may go on to instantiate it."""
    if len(args) == 2 and type(args[0]) is Global and type(args[1]) is str and args[1].isidentifier():
        return Global.named(args[0].module, f"{args[0].name}.{args[1]}")
    return NotImplemented


_CONTAINERS: Builders = {
    "collections.OrderedDict": _collection(Ordered),
    "builtins.set": _collection(set),
    "builtins.frozenset": _collection(frozenset),
    "builtins.bytes": lambda *args: NotImplemented if args else b"",
    "builtins.getattr": _nested_name,
    "_codecs.encode": _encoded_bytes,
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
        self._builders = {**_CONTAINERS, **builders}
        self._resolve = resolve

    def find_class(self, module: str, name: str) -> Global:
        if (module, name) not in self.globals:
            found = self.globals[module, name] = Global.named(module, name)
            found.build = self._builders.get(found.qualified)
        return self.globals[module, name]

    def persistent_load(self, identifier: Any) -> Any:
        if type(identifier) is int:
            return self._payloads[identifier]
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
