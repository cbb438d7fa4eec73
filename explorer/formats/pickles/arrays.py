"""NumPy arrays and scalars inside pickles, read from their inert records."""

from math import prod
from typing import Any

from explorer.core.dtypes import DTYPES, DType
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.objects import NestedFile, Record, nested_file
from explorer.core.shapes import MAX_DIMENSIONS, strides_of
from explorer.core.source import ByteSource, ByteSwapped, MemorySource
from explorer.core.tensor import Storage, StoredTensor, Traits
from explorer.core.tree import CONTAINERS, children, join, named_children
from explorer.formats.pickles.payloads import Payload

_BY_CODE = {dtype.numpy_code: dtype for dtype in DTYPES.values() if dtype.numpy_code}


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
        raise Unreadable(tr("A NumPy array is damaged: {cause}.", cause=error)) from None


def is_over_buffer(record: Record) -> bool:
    return record.class_name in _FROM_BUFFER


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
            return payload.decoded(size)
        case Record(maker=NestedFile(source=source)):
            return source
        case bytes() | bytearray():
            return MemorySource(data)
        case str():  # Python 2
            return MemorySource(data.encode("utf-8", "surrogateescape"))
    return None


def unlisted_arrays(root: Any) -> list[tuple[str, StoredTensor]]:
    """The NumPy arrays that stay records, as those in a torch file do, with their paths."""
    found, pending, seen = [], [("", root)], set()
    while pending:
        path, value = pending.pop()
        if id(value) in seen or is_scalar(value):
            continue
        seen.add(id(value))
        if (array := as_array(value)) is not None:
            found.append((path, array))
            continue
        below = [(name, child) for name, child in named_children(value) if type(child) in CONTAINERS]
        pending += [(join(path, name), child) for name, child in reversed(below)]
    return found


def arrays_to_keep(root: Any, beside_torch_tensors: bool) -> set[StoredTensor]:
    """The listed tensors that were NumPy arrays, and that a torch file must hold as such.

    Arrays in dicts and lists are a model's weights, unless torch tensors lie beside them. An object expects
    its own back as they were, and a nested file is written as a whole.
    """
    found, pending, seen = set(), [(root, beside_torch_tensors)], set()
    while pending:
        value, expected = pending.pop()
        if isinstance(value, StoredTensor) and expected and value.traits.origin is not None:
            found.add(value)
        elif type(value) in CONTAINERS and (id(value), expected) not in seen and not nested_file(value):
            seen.add((id(value), expected))
            is_object = type(value) is Record and value.entries is None
            pending += [(child, expected or is_object) for _, child in children(value)]
    return found
