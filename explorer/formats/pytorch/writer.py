"""Writes a tree as a torch zip file."""

import pickle
from collections.abc import Hashable
from functools import lru_cache
from typing import Any

from explorer.core.ahead import Ahead
from explorer.core.dtypes import DType
from explorer.core.objects import Global, Ordered, Record
from explorer.core.shapes import Shape, c_strides
from explorer.core.tensor import Encoded, Storage, StoredTensor, Tensor
from explorer.formats.pickles.names import named
from explorer.formats.pickles.writer import PickleWriter, Steps, int_code, text_code
from explorer.formats.spec import Contents, Write
from explorer.formats.zip.writer import ArchiveWriter


def write_torch(contents: Contents, write: Write) -> None:
    archive = ArchiveWriter(write)
    with archive.member("archive/data.pkl") as write_member:
        pickler = TorchPickler(write_member, contents.keep_devices)
        pickler.dump(contents.root)
    # `.format_version` is left out: it promises torch's exact byte layout, from which offsets get computed.
    for name, content in (("byteorder", b"little"), ("version", b"3\n")):
        with archive.member(f"archive/{name}") as write_member:
            write_member(content)
    with Ahead(data for _, data in pickler.records.values() if isinstance(data, Tensor)) as ahead:
        for key, data in pickler.records.values():
            if isinstance(data, Storage):
                archive.copy(f"archive/data/{key}", data.source, data.nbytes)
                continue
            with archive.member(f"archive/data/{key}", data.nbytes) as write_member:
                for chunk in ahead.chunks(data):
                    write_member(chunk)
    archive.finish()


def _utility(name: str) -> Global:
    return named("torch._utils", name)


def _on_cpu(maker: Any, args: Any) -> Any:
    """A wrapper subclass has no storage, and names its device among its arguments."""
    match getattr(maker, "qualified", None), args:
        case "torch._tensor._rebuild_from_type_v2", (Global() as rebuild, subclass, inner, attributes):
            if rebuild.name == "_rebuild_wrapper_subclass":
                return rebuild, subclass, _on_cpu(rebuild, inner), attributes
        case "torch._utils._rebuild_wrapper_subclass", (*before, Record() as device, requires_grad):
            if device.args != ("meta",):
                return *before, Record(named("torch", "device"), ("cpu",)), requires_grad
    return args


@lru_cache(maxsize=4096)
def _view_code(offset: int, shape: Shape, strides: Shape) -> bytes:
    tuples = (pickle.MARK + b"".join(map(int_code, numbers)) + pickle.TUPLE for numbers in (shape, strides))
    return int_code(offset) + b"".join(tuples)


class TorchPickler(PickleWriter):
    def __init__(self, write: Write, keep_devices: bool, protocol: int = 2) -> None:
        super().__init__(write, protocol, keep_devices)
        # A tensor with no storage behind it is a record of its own.
        self.records: dict[Hashable, tuple[int, Storage | Tensor]] = {}

    def foreign(self, value: Any) -> Steps:
        if isinstance(value, Storage):
            return self.storage(value, value.dtype)
        if not isinstance(value, Tensor):
            return super().foreign(value)
        if value.traits.parameter:
            return self._parameter(value)
        if value.traits.subclass is not None:
            return self._subclass(value)
        return self._plain(value, value.traits.requires_grad)

    def contents(self, record: Record) -> tuple[tuple[Any, ...], Any]:
        args, state = super().contents(record)
        return args if self.keep_devices else _on_cpu(record.maker, args), state

    def _parameter(self, tensor: Tensor) -> Steps:
        traits = tensor.traits
        state = () if traits.attributes is None else (traits.attributes,)
        yield _utility("_rebuild_parameter_with_state" if state else "_rebuild_parameter")
        self.code += pickle.MARK
        yield from self._plain(tensor, False)
        yield from (traits.requires_grad, Ordered(), *state)
        self.code += pickle.TUPLE + pickle.REDUCE

    def _subclass(self, tensor: Tensor) -> Steps:
        yield named("torch._tensor", "_rebuild_from_type_v2")
        self.code += pickle.MARK
        if isinstance(tensor, Encoded) and (origin := tensor.traits.origin):
            yield from (origin.maker, tensor.traits.subclass, origin.args)
        else:
            yield from (self._rebuilder(tensor), tensor.traits.subclass)
            yield from self._arguments(tensor, tensor.traits.requires_grad)
        yield tensor.traits.attributes
        self.code += pickle.TUPLE + pickle.REDUCE

    def _plain(self, tensor: Tensor, requires_grad: bool) -> Steps:
        if isinstance(tensor, Encoded):
            yield tensor.traits.origin
            return
        device = tensor.traits.rebuilt_on if self.keep_devices else None
        if device:
            yield _utility("_rebuild_device_tensor_from_cpu_tensor")
            self.code += pickle.MARK
        yield self._rebuilder(tensor)
        yield from self._arguments(tensor, requires_grad and not device)
        self.code += pickle.REDUCE
        if device:
            yield from (named("torch", tensor.dtype.name), device, requires_grad)
            self.code += pickle.TUPLE + pickle.REDUCE

    @staticmethod
    def _needs_dtype(tensor: Tensor) -> bool:
        stored_as = tensor.storage.dtype if isinstance(tensor, StoredTensor) else tensor.dtype
        return stored_as is not tensor.dtype or tensor.dtype.torch_storage is None

    def _rebuilder(self, tensor: Tensor) -> Global:
        return _utility("_rebuild_tensor_v3" if self._needs_dtype(tensor) else "_rebuild_tensor_v2")

    def _arguments(self, tensor: Tensor, requires_grad: bool) -> Steps:
        self.code += pickle.MARK
        if isinstance(tensor, StoredTensor):
            yield from self.storage(tensor.storage, tensor.storage.dtype)
            self.code += _view_code(tensor.offset, tensor.shape, tensor.strides)
        else:
            yield from self.storage(tensor, tensor.dtype)
            self.code += _view_code(0, tensor.shape, c_strides(tensor.shape))
        yield requires_grad
        yield named("collections", "OrderedDict")
        self.code += pickle.EMPTY_TUPLE + pickle.REDUCE
        if self._needs_dtype(tensor):
            yield named("torch", tensor.dtype.name)
        traits = tensor.traits
        if traits.conjugate or traits.negative:
            flags = {"conj": traits.conjugate, "neg": traits.negative}
            yield {flag: True for flag, is_set in flags.items() if is_set}
        self.code += pickle.TUPLE

    @staticmethod
    def storage_type(data: Storage | Tensor, dtype: DType | None) -> tuple[Global, int]:
        """Its class, and its length as that class counts."""
        if dtype and dtype.torch_storage:
            return named("torch", dtype.torch_storage), data.nbytes // dtype.size
        return named("torch.storage", "UntypedStorage"), data.nbytes

    def storage(self, data: Storage | Tensor, dtype: DType | None) -> Steps:
        storage_class, count = self.storage_type(data, dtype)
        self.code += pickle.MARK
        yield "storage"
        yield storage_class
        identity = data if isinstance(data, Storage) else data.identity
        key, _ = self.records.setdefault(identity, (len(self.records), data))
        self.code += text_code(str(key))
        yield data.device if self.keep_devices else "cpu"
        self.code += int_code(count) + pickle.TUPLE + pickle.BINPERSID
