"""NumPy arrays and scalars inside pickles, read from their inert records."""

import os
import threading
from bisect import bisect_right
from functools import lru_cache
from math import prod
from typing import Any

from explorer.core.dtypes import DTYPES, DType
from explorer.core.errors import Unreadable
from explorer.core.objects import Record
from explorer.core.source import ByteSource, ByteSwapped, MemorySource
from explorer.core.tensor import MAX_DIMENSIONS, Storage, StoredTensor, Traits, strides_of
from explorer.formats.pickles.skeleton import Payload

_BY_CODE = {dtype.numpy_code: dtype for dtype in DTYPES.values() if dtype.numpy_code}
_TEXT_CHUNK = 256 << 10


def _spellings(name: str) -> tuple[str, str]:
    return f"numpy.core.{name}", f"numpy._core.{name}"


_RECONSTRUCT = _spellings("multiarray._reconstruct")
_FROM_BUFFER = _spellings("numeric._frombuffer")
_SCALAR = _spellings("multiarray.scalar")


def as_array(value: Any) -> StoredTensor | None:
    """The tensor that a pickled array or scalar of numbers stands for; None for any other value."""
    if type(value) is not Record:
        return None
    maker, axes = value.class_name, None
    if maker in _RECONSTRUCT and type(value.state) is tuple and len(value.state) == 5:
        _, shape, described, fortran, data = value.state
    elif maker in _FROM_BUFFER and len(value.args) in (4, 5):
        data, described, shape, order, axes = (*value.args, None)[:5]
        fortran = order == "F"
    elif maker in _SCALAR and len(value.args) == 2:
        (described, data), shape, fortran = value.args, (), False
    else:
        return None
    dtype = _element_type(described)
    if dtype is None or type(shape) is not tuple or len(shape) > MAX_DIMENSIONS:
        return None
    if not all(type(length) is int for length in shape):
        return None
    source = bytes_source(data, prod(shape) * dtype.size)
    if source is None:
        return None
    if described.state[1] == ">":
        source = swapped(source, dtype)
    strides = strides_of(shape, fortran)
    if axes is not None:
        if type(axes) is not tuple or sorted(a for a in axes if type(a) is int) != list(range(len(shape))):
            return None
        shape, strides = (tuple(numbers[axis] for axis in axes) for numbers in (shape, strides))
    tensor = StoredTensor(Storage(source, source.size, dtype), dtype, shape, strides, 0, Traits(origin=value))
    try:
        return tensor.checked()
    except ValueError as error:
        raise Unreadable(f"A NumPy array is damaged: {error}.") from None


def is_scalar(value: Any) -> bool:
    return type(value) is Record and value.class_name in _SCALAR


def with_data_as_bytes(record: Record) -> tuple[tuple[Any, ...], Any]:
    """A record's arguments and state. Python 2's bytes are read as text, which NumPy would not take back."""
    match record.args, record.state:
        case (described, str(data)), state if record.class_name in _SCALAR:
            return (described, data.encode("utf-8", "surrogateescape")), state
        case args, (*head, str(data)) if record.class_name in _RECONSTRUCT:
            return args, (*head, data.encode("utf-8", "surrogateescape"))
    return record.args, record.state


def swapped(source: ByteSource, dtype: DType) -> ByteSource:
    width = dtype.size // 2 if dtype.kind == "complex" else dtype.size
    return ByteSwapped(source, width) if width > 1 else source


def _element_type(described: Any) -> DType | None:
    if type(described) is not Record or described.class_name != "numpy.dtype" or not described.args:
        return None
    code, state = described.args[0], described.state
    described_in_full = type(state) is tuple and len(state) > 1 and type(state[1]) is str
    return _BY_CODE.get(code) if described_in_full and type(code) is str else None


def bytes_source(data: Any, size: int | None = None) -> ByteSource | None:
    """However a pickle spells a run of bytes. Knowing its `size` saves a pass over protocol 2's text."""
    if type(data) is Payload and not data.text:
        return data.source
    match data:
        case Record(class_name="_codecs.encode", args=(Payload(text=True) as payload, "latin1")):
            text = payload.source
            if size is None:
                size = sum(len(bytes(chunk).translate(None, b"\xc2\xc3")) for chunk in text.chunks())
            return _Latin1Text(text, min(size, text.size))
        case bytes() | bytearray():
            return MemorySource(data)
        case str():  # Python 2
            return MemorySource(data.encode("utf-8", "surrogateescape"))
    return None


@lru_cache(maxsize=256)
def _marks(token: bytes) -> tuple[threading.Lock, list[tuple[int, int]]]:
    """Known (decoded, encoded) offsets, so that a read need not start from the beginning."""
    return threading.Lock(), [(0, 0)]


class _Latin1Text(ByteSource):
    """Bytes that protocol 2 stored as UTF-8 text, where those from 0x80 up take two."""

    __slots__ = ("_text", "_token")

    def __init__(self, text: ByteSource, size: int) -> None:
        self._text, self.size = text, size
        # The same in every copy that is sent to another process, so that those share their marks.
        self._token = os.urandom(12)

    def read_into(self, offset: int, target: memoryview) -> None:
        lock, marks = _marks(self._token)
        with lock:
            decoded, encoded = marks[bisect_right(marks, (offset, self._text.size)) - 1]
            while target:
                text = self._text.read(encoded, min(_TEXT_CHUNK, self._text.size - encoded))
                if text and text[-1] >= 0xC0:
                    del text[-1]
                try:
                    data = text.decode().encode("latin1")
                except UnicodeError:
                    data = b""
                if not data:
                    raise Unreadable("A NumPy array is damaged: its bytes do not fill its shape.")
                wanted = data[offset - decoded : offset - decoded + len(target)]
                target[: len(wanted)] = wanted
                target, offset = target[len(wanted) :], offset + len(wanted)
                decoded, encoded = decoded + len(data), encoded + len(text)
                if decoded > marks[-1][0]:
                    marks.append((decoded, encoded))

    def verify(self) -> None:
        self._text.verify()
