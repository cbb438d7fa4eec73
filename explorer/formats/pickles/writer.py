"""Writes a tree as a pickle. The standard pickler would import the module of every class it names."""

import pickle
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from explorer.core.errors import Refused
from explorer.core.objects import NO_STATE, Global, Ordered, Record
from explorer.core.source import Buffer
from explorer.formats.pickles.arrays import with_data_as_bytes
from explorer.formats.pickles.skeleton import Payload

_BATCH = 1000
_FLUSH_BYTES = 1 << 20
_TUPLE_CODES = (pickle.EMPTY_TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3)

named = cache(Global.named)

# A step writes a value's own instructions, and yields each child at the point where it belongs.
Steps = Iterator[Any]


def int_code(value: int) -> bytes:
    if 0 <= value < 256:
        return pickle.BININT1 + bytes((value,))
    if -(1 << 31) <= value < 1 << 31:
        return pickle.BININT + value.to_bytes(4, "little", signed=True)
    digits = value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
    if len(digits) < 256:
        return pickle.LONG1 + bytes((len(digits),)) + digits
    return pickle.LONG4 + len(digits).to_bytes(4, "little") + digits


def text_code(value: str) -> bytes:
    data = value.encode("utf-8", "surrogatepass")
    return pickle.BINUNICODE + len(data).to_bytes(4, "little") + data


class PickleWriter:
    """At protocol 2, plain data uses only the instructions that `weights_only=True` accepts.

    A format adds its tensors by overriding `foreign`.
    """

    def __init__(self, write: Callable[[Buffer], None], protocol: int) -> None:
        self.code = bytearray()
        self._write = write
        self._protocol = protocol
        self._memo: dict[object, bytes] = {}
        # The memo goes by id(), which must not be reused by a later temporary.
        self._kept: list[object] = []

    def dump(self, root: Any) -> None:
        code = self.code
        code += pickle.PROTO + bytes((self._protocol,))
        stack: list[Steps] = [iter([root])]
        while stack:
            for value in stack[-1]:
                kind = type(value)
                if kind is int:
                    code += int_code(value)
                elif kind is str:
                    self._text(value)
                elif kind is float:
                    code += pickle.BINFLOAT + struct.pack(">d", value)
                elif kind is bool:
                    code += pickle.NEWTRUE if value else pickle.NEWFALSE
                elif value is None:
                    code += pickle.NONE
                elif id(value) in self._memo:
                    code += self._memo[id(value)]
                else:
                    stack.append(self._steps(value))
                    break
            else:
                stack.pop()
            if len(code) > _FLUSH_BYTES:
                self._flush()
        code += pickle.STOP
        self._flush()

    def foreign(self, value: Any) -> Steps:
        raise Refused(f"This format cannot hold the checkpoint's {value!r}. Drop it.")

    def contents(self, record: Record) -> tuple[tuple[Any, ...], Any]:
        """The arguments and the state to write for a record."""
        return with_data_as_bytes(record)

    def remember(self, value: object) -> None:
        """Memoize the object just built. A cycle through its arguments may have built it already."""
        if id(value) in self._memo:
            self.code += pickle.POP + self._memo[id(value)]
        else:
            self._kept.append(value)
            self._put(id(value))

    def call(self, function: Global, *args: Any) -> Steps:
        yield function
        yield from self._tuple_of(args)
        self.code += pickle.REDUCE

    def stream_bytes(
        self, size: int, chunks: Iterable[Buffer], text: bool = False, mutable: bool = False
    ) -> None:
        if mutable:  # as bytes, an array over them would load read-only
            self.code += pickle.BYTEARRAY8 + size.to_bytes(8, "little")
        elif size < 1 << 32:
            self.code += (pickle.BINUNICODE if text else pickle.BINBYTES) + size.to_bytes(4, "little")
        else:
            self.code += (pickle.BINUNICODE8 if text else pickle.BINBYTES8) + size.to_bytes(8, "little")
        self._flush()
        for chunk in chunks:
            self._write(chunk)

    def _flush(self) -> None:
        self._write(bytes(self.code))
        self.code.clear()

    def _put(self, key: object) -> None:
        slot = len(self._memo)
        if slot < 256:
            put, get, spelled = pickle.BINPUT, pickle.BINGET, bytes((slot,))
        else:
            put, get, spelled = pickle.LONG_BINPUT, pickle.LONG_BINGET, slot.to_bytes(4, "little")
        self.code += put + spelled
        self._memo[key] = get + spelled

    def _text(self, value: str) -> None:
        if value in self._memo:
            self.code += self._memo[value]
        else:
            self.code += text_code(value)
            self._put(value)

    def _steps(self, value: Any) -> Steps:
        kind = type(value)
        if kind is dict or kind is list:
            self.code += pickle.EMPTY_DICT if kind is dict else pickle.EMPTY_LIST
            self.remember(value)
            yield from self._entries(value) if kind is dict else self._items(value)
        elif kind is Ordered:
            yield from self.call(named("collections", "OrderedDict"))
            self.remember(value)
            yield from self._entries(value)
            yield from self._state(value.state)
        elif kind is Record:
            yield from self._record(value)
        else:
            yield from self._immutable(value)
            self.remember(value)

    def _immutable(self, value: Any) -> Steps:
        kind = type(value)
        if kind is tuple:
            yield from self._tuple_of(value)
        elif kind is Global:
            yield from self._global(value)
        elif kind is set or kind is frozenset:
            yield from self.call(named("builtins", kind.__name__), list(value))
        elif kind is bytearray:
            yield from self.call(named("builtins", "bytearray"), bytes(value))
        elif kind is bytes and self._protocol == 2:
            yield from self.call(named("_codecs", "encode"), value.decode("latin1"), "latin1")
        elif kind is bytes:
            self.stream_bytes(len(value), [value])
        elif kind is Payload:
            self.stream_bytes(value.source.size, value.source.chunks(), value.text, value.mutable)
        else:
            yield from self.foreign(value)

    def _tuple_of(self, items: tuple[Any, ...]) -> Steps:
        if len(items) > 3:
            self.code += pickle.MARK
        yield from items
        self.code += pickle.TUPLE if len(items) > 3 else _TUPLE_CODES[len(items)]

    def _global(self, value: Global) -> Steps:
        outer, dot, inner = value.name.rpartition(".")
        if dot:
            yield from self.call(named("builtins", "getattr"), named(value.module, outer), inner)
            return
        if not (value.module + value.name).isprintable():
            raise Refused(f"The checkpoint names a class that cannot be written back: {value.qualified!r}.")
        # Loaders translate Python 2's module names only up to protocol 2.
        module = value.module if self._protocol == 2 else value.qualified.rpartition(".")[0]
        self.code += pickle.GLOBAL + f"{module}\n{value.name}\n".encode()

    def _record(self, record: Record) -> Steps:
        args, state = self.contents(record)
        yield record.maker
        yield from self._tuple_of(args)
        if record.kwargs:
            yield record.kwargs
            self.code += pickle.NEWOBJ_EX
        else:
            self.code += pickle.NEWOBJ if record.by_new else pickle.REDUCE
        built_already = id(record) in self._memo
        self.remember(record)
        if not built_already:
            yield from self._items(record.items or [])
            yield from self._entries(record.entries or {})
            yield from self._state(state)

    def _items(self, items: list[Any]) -> Steps:
        for start in range(0, len(items), _BATCH):
            self.code += pickle.MARK
            yield from items[start : start + _BATCH]
            self.code += pickle.APPENDS

    def _entries(self, entries: dict[Any, Any]) -> Steps:
        pairs = iter(entries.items())
        while batch := list(islice(pairs, _BATCH)):
            self.code += pickle.MARK
            for pair in batch:
                yield from pair
            self.code += pickle.SETITEMS

    def _state(self, state: Any) -> Steps:
        if state is not NO_STATE:
            yield state
            self.code += pickle.BUILD
