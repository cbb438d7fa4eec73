"""Builds a tree from a pickle. Only an exact table of names builds anything; the rest stays inert."""

import io
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from explorer.core.errors import PastLimit
from explorer.core.messages import tr
from explorer.core.objects import Global, Ordered, Record, nested_file, new_object
from explorer.core.source import ByteSource, MemorySource
from explorer.core.speed import paused_gc
from explorer.formats.pickles.payloads import SCALAR_BYTES, Payload, kept_outside
from explorer.formats.pickles.skeleton import JOBLIB_ARRAY, Handover, Skeleton

# A builder that returns NotImplemented leaves the call as an inert record.
Builders = Mapping[str, Callable[..., Any]]

MAX_KEY_PARTS = 256
MAX_NAMES = 100_000
_MAX_NAME_LENGTH = 2000
# How many items a pickle may copy: this many, and more for each byte of its code.
_FREE_COPIES, _COPIES_PER_BYTE = 1 << 20, 4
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
                part = pending.pop()
                if type(part) in _NESTING:
                    parts += len(part)
                    if parts > MAX_KEY_PARTS:
                        raise PastLimit(
                            tr("a key in it is a tuple of more than {limit} parts", limit=MAX_KEY_PARTS)
                        )
                    pending += part
    return keys


def _filled(container: Any, items: Sequence[Any]) -> Any:
    if type(container) not in _FILLED:
        raise ValueError(tr("it adds entries to something that cannot hold them"))
    if type(container) is set:
        container.update(_hashable(items))
    elif type(container) is Record:
        for key, value in zip(_hashable(items[::2]), items[1::2], strict=True):
            container[key] = value
    else:
        container.update(zip(_hashable(items[::2]), items[1::2], strict=True))
    return container


def _made_by_new(operands: tuple[Any, ...]) -> Any:
    maker, args = operands[:2]
    is_class = type(maker) is Global or (type(maker) is Record and not nested_file(maker))
    if not is_class or type(args) is not tuple:
        raise ValueError(tr("it makes an object of something that is no class"))
    return new_object(maker, *args, **dict(operands[2])) if len(operands) > 2 else new_object(maker, *args)


def _discarded(operands: Any) -> None:
    """A call whose result is discarded was made for its effect on its first argument."""
    match operands:
        case Record(by_new=False, args=(Record() as target, *_)) if not nested_file(target):
            target.completions = target.completions or []
            target.completions.append(operands)


_CARRY_OUT: dict[Handover, Callable[[Any], Any]] = {
    Handover.FILL: lambda operands: _filled(*operands),
    Handover.SET_ITEM: lambda operands: _filled(operands[0], operands[1:]),
    Handover.NEW: _made_by_new,
    Handover.DICT: lambda operands: _filled({}, operands),
    Handover.FROZENSET: lambda operands: frozenset(_hashable(operands)),
    Handover.DISCARD: _discarded,
}


def _dill_array(*args: Any) -> Any:
    match args:
        case Global() as maker, tuple(arguments), tuple(state), None:
            return Record(maker, arguments, state)
    return NotImplemented


def _nested_bytearray(*args: Any) -> Any:
    if len(args) != 1 or (nested := nested_file(args[0])) is None:
        return NotImplemented
    nested.mutable = True
    return args[0]


class _Containers:
    """The builders of plain values. Their copying is bounded, as one argument can be passed many times."""

    def __init__(self) -> None:
        self.allowance = _FREE_COPIES
        self._names = 0
        # Those that the files nested in the pickle name.
        self.inner_names: set[str] = set()

    def _copying(self, count: int) -> None:
        self.allowance -= count
        if self.allowance < 0:
            raise PastLimit(tr("it copies its own values to many times their size"))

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
        if len(args) != 2 or args[1] != "latin1":
            return NotImplemented
        if type(args[0]) is not str:
            return args[0] if nested_file(args[0]) else NotImplemented
        self._copying(len(args[0]))
        data = args[0].encode("latin1")
        if len(data) <= SCALAR_BYTES:
            return data
        return self.as_file(Payload(MemorySource(data), pickle.BINBYTES[0], data)) or data

    def as_file(self, payload: Payload) -> Record | None:
        from explorer.formats.pickles.nested import read_nested

        record = read_nested(payload)
        if (nested := nested_file(record)) and nested.checkpoint:
            self.inner_names |= nested.checkpoint.names
        return record

    def named(self, module: str, name: str) -> Global:
        self._names += 1
        if self._names > MAX_NAMES or len(module) + len(name) > _MAX_NAME_LENGTH:
            raise PastLimit(
                tr("it names more than {limit:,} classes, or one with an endless name", limit=MAX_NAMES)
            )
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
            "builtins.bytearray": _nested_bytearray,
            "builtins.getattr": self.nested_name,
            "_codecs.encode": self.encoded_bytes,
            "dill._dill._create_array": _dill_array,
        }


class Loaded(NamedTuple):
    root: Any
    end: int
    names: set[str]
    # Whether it has joblib's arrays, which only joblib can load.
    by_joblib: bool = False


class _CodeStream(io.RawIOBase):
    """Asks for the next piece of code only when the unpickler has carried out all of the last."""

    def __init__(self, pieces: Iterator[bytearray]) -> None:
        self._pieces, self._piece = pieces, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, target: Any) -> int:
        piece = self._piece or memoryview(next(self._pieces, b""))
        count = min(len(piece), len(target))
        target[:count], self._piece = piece[:count], piece[count:]
        return count


class _InertUnpickler(pickle.Unpickler):
    def __init__(
        self,
        pieces: Iterator[bytearray],
        supplied: Iterator[Any],
        find: Callable[[str, str], Global],
        resolve: Callable[[Any], Any] | None,
    ) -> None:
        # Python 2 has one type for text and bytes; these settings let either be recovered.
        code = io.BufferedReader(_CodeStream(pieces))
        super().__init__(code, encoding="utf-8", errors="surrogateescape", buffers=supplied)
        self._find, self._resolve = find, resolve

    def find_class(self, module: str, name: str) -> Global:
        return self._find(module, name)

    def persistent_load(self, identifier: Any) -> Any:
        if type(identifier) is tuple and len(identifier) == 2 and type(identifier[1]) is Handover:
            return _CARRY_OUT[identifier[1]](identifier[0])
        if self._resolve is None:
            raise kept_outside()
        return self._resolve(identifier)


def load(
    source: ByteSource,
    start: int = 0,
    builders: Builders | None = None,
    resolve: Callable[[Any], Any] | None = None,
) -> Loaded:
    """Read the pickle at `start`, while a file is being opened. `resolve` resolves persistent ids."""
    containers = _Containers()
    skeleton = Skeleton(source, start, containers.as_file)
    table = {**containers.builders, **(builders or {})}
    found: dict[tuple[str, str], Global] = {}
    # joblib's description of an array, until its bytes are reached.
    described: list[Record] = []
    by_joblib = False

    def describe_array(maker: Global) -> Record:
        described.append(Record(maker, (), by_new=True))
        return described[-1]

    def find(module: str, name: str) -> Global:
        if name == JOBLIB_ARRAY and module.endswith("joblib.numpy_pickle"):
            wrapper = containers.named(module, name)
            wrapper.build_new = partial(describe_array, wrapper)
            return wrapper
        if (module, name) not in found:
            named = found[module, name] = containers.named(module, name)
            named.build, named.build_new = table.get(named.qualified), table.get(BY_NEW + named.qualified)
        return found[module, name]

    def pieces() -> Iterator[bytearray]:
        nonlocal by_joblib
        for piece in skeleton.pieces():
            containers.allowance += _COPIES_PER_BYTE * len(piece)
            yield piece
            if described and described[-1].fields is not None:
                from explorer.formats.pickles.joblib_arrays import take_array

                load_at = partial(load, source, builders=builders)
                end, names = take_array(described.pop(), source, skeleton.position, load_at)
                skeleton.move_to(end)
                containers.inner_names |= names
                by_joblib = True

    with paused_gc():
        root = _InertUnpickler(pieces(), iter(skeleton.supplied.popleft, None), find, resolve).load()
    names = {named.qualified for named in found.values()} | containers.inner_names
    return Loaded(root, skeleton.position, names, by_joblib)
