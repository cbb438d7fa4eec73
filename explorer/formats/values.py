"""Plain values however a file spells them: as Python, as NumPy scalars, or as one-element tensors."""

import struct
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

from explorer.core import text
from explorer.core.messages import tr
from explorer.core.objects import NO_STATE, Global, Ordered, Record
from explorer.core.tensor import Storage, Tensor
from explorer.core.tree import children
from explorer.formats.pickles.arrays import as_array, is_scalar
from explorer.formats.pickles.payloads import byte_count

_STRUCT_CODES = {"float32": "<f", "float64": "<d", "int64": "<q", "int32": "<i"}
# A longer integer may not fit in a float.
_MAX_INTEGER_BITS = 1000
_SHOWN_ITEMS = 12
_SHOWN_CHARACTERS = 200
_BRACKETS: dict[type, tuple[str, str]] = {list: ("[", "]"), tuple: ("(", ")")}
# Read once: the window paints a rate that is a tensor many times, and its file may be remote or gone by then.
_numbers: WeakKeyDictionary[Tensor, float] = WeakKeyDictionary()


def number(value: Any) -> float | None:
    """The number that `value` holds, or None. Integers stay integers."""
    if type(value) is float or (type(value) is int and value.bit_length() < _MAX_INTEGER_BITS):
        return value
    if is_scalar(value):
        value = as_array(value)
    if not isinstance(value, Tensor) or value.numel != 1 or value.dtype.kind not in ("float", "int"):
        return None
    if value not in _numbers:
        _numbers[value] = _only_element(value)
    return _numbers[value]


def _only_element(tensor: Tensor) -> float:
    if tensor.dtype.name not in _STRUCT_CODES:
        return float(tensor.numpy().item()) if tensor.dtype.kind == "float" else int(tensor.numpy().item())
    found: float = struct.unpack(_STRUCT_CODES[tensor.dtype.name], next(tensor.chunks()))[0]
    return found


def describe(value: Any, depth: int = 2) -> str:
    """One printable line for any value in a tree. Tensor values are not read."""
    kind: type = type(value)
    if type(value) is float:
        return text.number(value, 15) + (".0" if value.is_integer() and abs(value) < 1e15 else "")
    if kind is int:
        if value.bit_length() < _MAX_INTEGER_BITS:
            return str(value)
        return tr("an integer of {bits:,} bits", bits=value.bit_length())
    if kind is str:
        shown = value if len(value) <= _SHOWN_CHARACTERS else value[:_SHOWN_CHARACTERS] + "…"
        return f'"{text.printable(shown)}"'
    if kind is bytes or kind is bytearray:
        return repr(bytes(value)) if len(value) <= _SHOWN_ITEMS else byte_count(len(value))
    if isinstance(value, Tensor):
        return f"{value.dtype.name} {list(value.shape)}"
    if kind is Storage:
        return tr("storage of {size}", size=text.size(value.nbytes))
    if kind is Record:
        return _describe_record(value, depth)
    if isinstance(value, dict | list | tuple | set | frozenset):
        opening, closing = _BRACKETS.get(kind, ("{", "}"))
        return opening + _describe_items(value, depth) + closing
    return text.printable(repr(value))


def describe_held(value: Any) -> str:
    """A tensor of one element is shown as its number, which takes reading it."""
    return describe(value if (held := number(value)) is None else held)


def _describe_items(container: Any, depth: int) -> str:
    if not depth and container:
        return "…"
    shown = islice(children(container), _SHOWN_ITEMS)
    if isinstance(container, dict):
        items = [f"{describe(key, 0)}: {describe(item, depth - 1)}" for key, item in shown]
    else:
        items = [describe(item, depth - 1) for _, item in shown]
    if len(container) > _SHOWN_ITEMS:
        items.append(tr("… {count:,} in all", count=len(container)))
    return ", ".join(items)


def _describe_record(record: Record, depth: int) -> str:
    if (held := number(record)) is not None:
        return describe(held)
    if (array := as_array(record)) is not None:
        return tr("NumPy array {dtype} {shape}", dtype=array.dtype.name, shape=list(array.shape))
    name = text.printable(record.class_name)
    if record.state is NO_STATE and not record.entries and not record.items and depth:
        return f"{name}({_describe_items(record.args, depth)})"
    return name


def type_name(value: Any) -> str:
    if type(value) is Record:
        return "NumPy" if record_is_numpy(value) else text.printable(value.class_name.rpartition(".")[2])
    special = {Ordered: "dict", Global: "name", Storage: "storage", type(None): "None"}
    return special.get(type(value), type(value).__name__)


def record_is_numpy(record: Record) -> bool:
    return record.class_name.startswith(("numpy.core.", "numpy._core."))
