"""Writes a tree as a pickle. The standard pickler would import the module of every class it names."""

import pickle
import struct
from _compat_pickle import IMPORT_MAPPING, NAME_MAPPING
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from explorer.core import progress
from explorer.core.cloning import BLOCK_BYTES, cloned, padding_for
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.objects import NO_STATE, Global, NestedFile, Ordered, Record
from explorer.core.source import Buffer
from explorer.formats.pickles.arrays import with_data_as_bytes
from explorer.formats.pickles.names import named
from explorer.formats.pickles.nested_writer import writer_of
from explorer.formats.pickles.payloads import Payload
from explorer.formats.spec import Write

_BATCH = 1000
_FLUSH_BYTES = 1 << 20
_TUPLE_CODES = (pickle.EMPTY_TUPLE, pickle.TUPLE1, pickle.TUPLE2, pickle.TUPLE3)
# dill gives a class or function its members as arguments, and fills their closures once all are made.
_DILL_DEFINITIONS = ("dill._dill._create_type", "dill._dill._create_function")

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


def _length_code(size: int, text: bool, mutable: bool) -> bytes:
    if mutable:  # as bytes, an array over them would load read-only
        return pickle.BYTEARRAY8 + size.to_bytes(8, "little")
    if size < 1 << 32:
        return (pickle.BINUNICODE if text else pickle.BINBYTES) + size.to_bytes(4, "little")
    return (pickle.BINUNICODE8 if text else pickle.BINBYTES8) + size.to_bytes(8, "little")


def _idle_code(length: int) -> bytes:
    """Instructions that do nothing, of this length or a block more."""
    pair, odd = pickle.MARK + pickle.POP_MARK, pickle.MARK + pickle.NONE + pickle.POP_MARK
    if length % 2 == 0:
        return pair * (length // 2)
    if length <= len(odd):  # the reader knows the padding by its last pair
        length += BLOCK_BYTES
    return odd + pair * ((length - len(odd)) // 2)


def _in_steady_order(members: set[Any] | frozenset[Any]) -> list[Any]:
    """A set's own order follows hashes, which differ from process to process for anything but numbers."""
    if all(type(member) in (int, float, bool) for member in members):
        return list(members)
    return sorted(members, key=_sort_key)


def _sort_key(member: Any) -> tuple[str, Any]:
    kind = type(member)
    if kind is tuple:
        return kind.__name__, [_sort_key(part) for part in member]
    if kind is frozenset:
        return kind.__name__, sorted(map(_sort_key, member))
    return kind.__name__, member if kind in (str, bytes, int, float) else repr(member)


class PickleWriter:
    """At protocol 2, plain data uses only the instructions that `weights_only=True` accepts.

    A format adds its tensors by overriding `foreign`.
    """

    def __init__(self, write: Write, protocol: int, keep_devices: bool) -> None:
        self.code = bytearray()
        self.keep_devices = keep_devices
        self._write = write
        self._protocol = protocol
        self._memo: dict[object, bytes] = {}
        # The memo goes by id(), which must not be reused by a later temporary.
        self._kept: list[object] = []
        self._being_defined: set[Record] = set()
        self._completions: deque[Record] = deque()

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
        raise Refused(tr("This format cannot hold the checkpoint's {value}. Drop it.", value=repr(value)))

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

    def call(self, function: object, *args: Any) -> Steps:
        yield function
        yield from self._tuple_of(args)
        self.code += pickle.REDUCE

    def stream_bytes(self, size: int, chunks: Iterable[Buffer], text: bool = False) -> None:
        self.code += _length_code(size, text, mutable=False)
        self._flush()
        for chunk in chunks:
            self._write(chunk)

    def _payload(self, payload: Payload) -> None:
        source = payload.source
        length = _length_code(source.size, payload.text, payload.mutable)
        self.code += _idle_code(padding_for(source, self._write, len(self.code) + len(length)) or 0) + length
        self._flush()
        if not cloned(source, self._write):
            for chunk in source.chunks():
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
        elif kind is Record and type(value.maker) is NestedFile:
            yield from self._nested(value)
            self.remember(value)
        elif kind is Record:
            yield from self._completed(value)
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
            yield from self.call(named("builtins", kind.__name__), _in_steady_order(value))
        elif kind is bytearray:
            yield from self.call(named("builtins", "bytearray"), bytes(value))
        elif kind is bytes and self._protocol == 2:
            yield from self.call(named("_codecs", "encode"), value.decode("latin1"), "latin1")
        elif kind is bytes:
            self.stream_bytes(len(value), [value])
        elif kind is Payload:
            self._payload(value)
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
            raise Refused(
                tr(
                    "The checkpoint names a class that cannot be written back: {name}.",
                    name=repr(value.qualified),
                )
            )
        module, name = value.module, value.name
        # Loaders translate Python 2's names only up to protocol 2. dill has a name of its own among them.
        if self._protocol > 2 and (module, name) != ("__builtin__", "__main__"):
            module, name = NAME_MAPPING.get((module, name), (IMPORT_MAPPING.get(module, module), name))
        self.code += pickle.GLOBAL + f"{module}\n{name}\n".encode()

    def _nested(self, record: Record) -> Steps:
        write_file, as_text = writer_of(record, self.keep_devices), self._protocol == 2
        size = 0

        def spelled(chunk: Buffer) -> Buffer:
            return str(chunk, "latin1").encode() if as_text else chunk

        def count(chunk: Buffer) -> None:
            nonlocal size
            progress.check()
            size += len(spelled(chunk))

        # A pickle states a length before the bytes, and they may be too many to hold.
        write_file(count)
        is_mutable = isinstance(record.maker, NestedFile) and record.maker.mutable
        if is_mutable:
            yield named("builtins", "bytearray")
        if as_text:
            yield named("_codecs", "encode")
        self.stream_bytes(size, (), as_text)
        write_file(lambda chunk: self._write(spelled(chunk)))
        if as_text:
            yield "latin1"
            self.code += pickle.TUPLE2 + pickle.REDUCE
        if is_mutable:
            self.code += pickle.TUPLE1 + pickle.REDUCE

    def _completed(self, record: Record) -> Steps:
        """The record, and then the calls that complete it."""
        if record in self._being_defined:
            raise Refused(
                tr(
                    "The checkpoint holds a class or function that dill saved with its code and that refers "
                    "to itself, so it cannot be written back. Drop it, or export clean weights."
                )
            )
        if type(record.maker) is Global and record.maker.qualified in _DILL_DEFINITIONS:
            self._being_defined.add(record)
        yield from self._record(record)
        self._being_defined.discard(record)
        while self._completions and not self._being_defined:
            call = self._completions.popleft()
            yield from self.call(call.maker, *call.args)
            self.code += pickle.POP

    def _record(self, record: Record) -> Steps:
        args, state = self.contents(record)
        yield record.maker
        yield from self._tuple_of(args)
        if record.kwargs:
            yield record.kwargs
        if id(record) in self._memo:  # a cycle through its arguments has built it
            operands = 3 if record.kwargs else 2
            self.code += pickle.POP * operands + self._memo[id(record)]
            return
        if record.kwargs:
            self.code += pickle.NEWOBJ_EX
        else:
            self.code += pickle.NEWOBJ if record.by_new else pickle.REDUCE
        self.remember(record)
        yield from self._items(record.items or [])
        yield from self._entries(record.entries or {})
        yield from self._state(state)
        self._completions += record.completions or ()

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
