"""Builds a plain tensor as a view of its storage."""

from typing import Any

from explorer.core.dtypes import DTYPES, DType
from explorer.core.messages import tr
from explorer.core.objects import Record
from explorer.core.shapes import MAX_DIMENSIONS
from explorer.core.tensor import PLAIN, Storage, StoredTensor, Traits

_REQUIRES_GRAD = Traits(requires_grad=True)


def impossible_shape() -> ValueError:
    return ValueError(tr("a tensor has an impossible shape"))


def lengths(value: Any) -> tuple[int, ...]:
    if type(value) is Record and value.class_name == "torch.Size":
        value = value.args[0]
    if len(value) > MAX_DIMENSIONS:
        raise impossible_shape()
    return tuple(value)


def stored_tensor(
    storage: Any,
    offset: int,
    shape: Any,
    strides: Any,
    requires_grad: bool = False,
    hooks: Any = None,
    flags: Any = None,
    *unknown: Any,
    dtype: DType | None = None,
) -> Any:
    """Takes the arguments of `_rebuild_tensor` and `_rebuild_tensor_v2`."""
    if type(storage) is not Storage or unknown:
        return NotImplemented
    dtype = dtype or storage.dtype or DTYPES["uint8"]
    if storage.within:
        storage, start = storage.within
        offset += start // dtype.size
    traits = _REQUIRES_GRAD if requires_grad else PLAIN
    if flags:
        traits = traits._replace(conjugate=bool(flags.get("conj")), negative=bool(flags.get("neg")))
    if type(shape) is not tuple or type(strides) is not tuple:
        shape, strides = lengths(shape), lengths(strides)
    return StoredTensor(storage, dtype, shape, strides, offset, traits).checked()
