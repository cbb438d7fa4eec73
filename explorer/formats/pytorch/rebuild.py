"""What torch's rebuild functions and persistent ids stand for.

Nested tensors and wrapper subclasses have no entry: they stay inert records around their parts.
"""

import re
from functools import partial
from types import SimpleNamespace
from typing import Any

from explorer.core.dtypes import DTYPES, DType
from explorer.core.messages import tr
from explorer.core.objects import Global, Record
from explorer.core.source import MemorySource, what_is_left
from explorer.core.speed import Lazy
from explorer.core.tensor import Encoded, Storage, StoredTensor, Traits
from explorer.formats.pickles.arrays import as_array
from explorer.formats.pickles.reader import BY_NEW, Builders
from explorer.formats.pytorch.views import stored_tensor

_STORAGE_TYPES: dict[str, DType | None] = {
    **{dtype.torch_storage: dtype for dtype in DTYPES.values() if dtype.torch_storage},
    "UntypedStorage": None,
    "_UntypedStorage": None,
}
_NO_BYTES = MemorySource(b"")
# In a legacy file, a persistent id has a sixth field, which may make it a view of its storage.
_VIEW_FIELD = 5


class Storages:
    """Resolves persistent ids, giving the same storage for the same key. Its reader then locates each."""

    def __init__(self) -> None:
        self.by_key: dict[str | int, Storage] = {}
        self._views: dict[str | int, Storage] = {}

    def resolve(self, identifier: Any) -> Any:
        if type(identifier) is str:
            identifier = _parsed(identifier)
        if identifier[0] == "module":  # legacy files attach a class's source text to its first use
            return identifier[1]
        tag, storage_class, key, device, count = identifier[:_VIEW_FIELD]
        if type(key) is not str and type(key) is not int:
            raise _odd_storage()
        storage = self.by_key.get(key)
        if storage is None or not storage.nbytes:
            if tag != "storage" or type(count) is not int or count < 0 or type(device) is not str:
                raise _odd_storage()
            if storage_class.name not in _STORAGE_TYPES:
                raise ValueError(
                    tr("it uses the unknown storage type {storage_class}", storage_class=storage_class)
                )
            dtype = _STORAGE_TYPES[storage_class.name]
            storage = self.by_key[key] = Storage(
                _NO_BYTES, count * dtype.size if dtype else count, dtype, device
            )
        if len(identifier) > _VIEW_FIELD and identifier[_VIEW_FIELD] is not None:
            return self.view(storage, *identifier[_VIEW_FIELD])
        return storage

    def view(self, whole: Storage, key: Any, offset: int, count: int) -> Storage:
        width = whole.dtype.size if whole.dtype else 1
        if (
            type(key) not in (str, int)
            or type(offset) is not int
            or type(count) is not int
            or not 0 <= offset <= offset + count <= whole.nbytes // width
        ):
            raise ValueError(tr("a view reaches past its storage"))
        if key not in self._views:
            view = self._views[key] = Storage(_NO_BYTES, count * width, whole.dtype, whole.device)
            view.within = whole, offset * width
        return self._views[key]

    def locate_views(self) -> None:
        for view in self._views.values():
            assert view.within is not None
            whole, start = view.within
            view.source = what_is_left(whole.source, start, view.nbytes)


def _odd_storage() -> ValueError:
    return ValueError(tr("it describes a storage in a way that torch does not"))


def _parsed(identifier: str) -> tuple[Any, ...]:
    """Protocol 0 has only text for a persistent id, and torch writes the tuple's repr."""
    match = re.fullmatch(
        r"\('storage', <class '[\w.]*\.(\w+)'>, '(\w+)', '([\w:]+)', (\d+)(, None)?\)", identifier
    )
    if match is None:
        raise _odd_storage()
    return "storage", SimpleNamespace(name=match[1]), match[2], match[3], int(match[4])


def _tensor_v3(
    storage: Any, offset: int, shape: Any, strides: Any, grad: bool, hooks: Any, dtype: Any, flags: Any = None
) -> Any:
    if type(dtype) is not Global or dtype.name not in DTYPES:
        return NotImplemented
    return stored_tensor(storage, offset, shape, strides, grad, hooks, flags, dtype=DTYPES[dtype.name])


def _parameter(
    data: Any = None, requires_grad: bool = True, hooks: Any = None, attributes: Any = None
) -> Any:
    if not isinstance(data, StoredTensor | Encoded):
        return NotImplemented
    traits = data.traits._replace(parameter=True, requires_grad=bool(requires_grad), attributes=attributes)
    return data.with_traits(traits)


class _EarlyTensor(StoredTensor):
    """Before torch 0.4, a tensor or parameter was made first and given its state afterwards."""

    __slots__ = ()

    @classmethod
    def like(cls, tensor: Any) -> Any:
        if not isinstance(tensor, StoredTensor):
            return tensor
        return cls(tensor.storage, tensor.dtype, tensor.shape, tensor.strides, tensor.offset, tensor.traits)

    def __setstate__(self, state: Any) -> None:
        match state:
            case (Storage(), _, _, _):
                self._become(stored_tensor(*state))
            case (None, _, _, _):  # an empty tensor had no storage
                pass
            case (StoredTensor() as data, _, _, requires_grad, _):
                self._become(data)
                self.traits = self.traits._replace(requires_grad=bool(requires_grad))
            case (requires_grad, _, _):
                self.traits = self.traits._replace(requires_grad=bool(requires_grad))
            case _:
                raise ValueError(tr("it builds a tensor in a way that torch does not"))

    def _become(self, view: StoredTensor) -> None:
        if self.storage.nbytes:  # a sparse or quantized tensor may have been checked against it
            raise ValueError(tr("it tries to alter a tensor after building it"))
        self.storage, self.dtype, self.offset = view.storage, view.dtype, view.offset
        self.shape, self.strides = view.shape, view.strides


def _empty(dtype: DType, *args: Any) -> Any:
    return NotImplemented if args else _EarlyTensor.like(StoredTensor.over(_NO_BYTES, dtype, (0,)))


def _variable(parameter: bool, *args: Any) -> Any:
    data = args[0] if args else _empty(DTYPES["float32"])
    if parameter:
        return _EarlyTensor.like(_parameter(data, *args[1:]))
    return _EarlyTensor.like(data) if isinstance(data, StoredTensor) else NotImplemented


def _subclass(rebuild: Any, subclass: Any, args: Any, attributes: Any) -> Any:
    known = type(rebuild) is Global and (
        rebuild.qualified in _PLAIN_TENSORS or rebuild.qualified in ENCODED_BUILDERS
    )
    tensor = rebuild(*args) if known else None
    if not isinstance(tensor, StoredTensor | Encoded):
        return NotImplemented
    return tensor.with_traits(tensor.traits._replace(subclass=subclass, attributes=attributes))


def _on_device(data: Any, dtype: Any, device: Any, requires_grad: bool) -> Any:
    tensor = data if type(data) is StoredTensor else as_array(data)
    if tensor is None or type(dtype) is not Global or type(device) is not str:
        return NotImplemented
    if dtype.name != tensor.dtype.name:  # old versions saved bfloat16 as float32
        return NotImplemented
    return tensor.with_traits(Traits(requires_grad=bool(requires_grad), rebuilt_on=device))


_PLAIN_TENSORS: Builders = {
    "torch._utils._rebuild_tensor": stored_tensor,
    "torch._utils._rebuild_tensor_v2": stored_tensor,
    "torch._utils._rebuild_tensor_v3": _tensor_v3,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": _on_device,
    "torch._utils._rebuild_device_tensor_from_numpy": _on_device,
    "torch._utils._rebuild_xla_tensor": _on_device,
}
ENCODED_BUILDERS: Builders = {
    "torch._utils._rebuild_sparse_tensor": Lazy("explorer.formats.pytorch.encoded:sparse"),
    "torch._utils._rebuild_qtensor": Lazy("explorer.formats.pytorch.encoded:quantized"),
    "torch._utils._rebuild_meta_tensor_no_storage": Lazy("explorer.formats.pytorch.encoded:meta"),
}
BUILDERS: Builders = {
    **_PLAIN_TENSORS,
    **{
        f"{module}.{name.replace('Storage', 'Tensor')}": partial(_empty, dtype)
        for name, dtype in _STORAGE_TYPES.items()
        for module in ("torch", "torch.cuda")
        if dtype
    },
    **{
        how + name: partial(_variable, name.endswith("Parameter"))
        for name in ("torch.nn.parameter.Parameter", "torch.autograd.variable.Variable")
        for how in ("", BY_NEW)
    },
    **ENCODED_BUILDERS,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._tensor._rebuild_from_type": _subclass,
    "torch._tensor._rebuild_from_type_v2": _subclass,
}


def is_special_tensor(value: Any) -> bool:
    """Whether this is a tensor that stays a record: nested, a wrapper subclass, or sparse and very large."""
    return (
        type(value) is Record and value.class_name.startswith("torch.") and "._rebuild_" in value.class_name
    )
