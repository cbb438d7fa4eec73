"""Writes a tree as plain `pickle` saves torch tensors: each storage is a legacy torch file of its own."""

import pickle
from collections.abc import Hashable
from itertools import chain
from typing import Any

from explorer.core.dtypes import DType
from explorer.core.tensor import Storage, StoredTensor, Tensor
from explorer.formats.pickles.names import named
from explorer.formats.pickles.writer import Steps
from explorer.formats.pytorch.legacy import COUNT_BYTES, LEGACY_HEADER
from explorer.formats.pytorch.writer import TorchPickler
from explorer.formats.spec import Contents, Write


def write_torch_pickle(contents: Contents, write: Write) -> None:
    _PlainPickler(write, contents.keep_devices).dump(contents.root)


class _PlainPickler(TorchPickler):
    def __init__(self, write: Write, keep_devices: bool) -> None:
        super().__init__(write, keep_devices, protocol=4)
        # What stands for each storage in the memo.
        self._written: dict[Hashable, object] = {}

    def foreign(self, value: Any) -> Steps:
        if isinstance(value, StoredTensor) and value.traits.origin is not None:  # a NumPy array
            return iter([value.traits.origin])
        return super().foreign(value)

    def storage(self, data: Storage | Tensor, dtype: DType | None) -> Steps:
        identity = data if isinstance(data, Storage) else data.identity
        if identity in self._written:
            yield self._written[identity]
            return
        storage_class, count = self.storage_type(data, dtype)
        start = bytearray(LEGACY_HEADER)
        described = ("storage", storage_class, "0", data.device if self.keep_devices else "cpu", count, None)
        TorchPickler(start.extend, keep_devices=True).dump(described)
        start[-1:] = (
            pickle.BINPERSID + pickle.STOP + pickle.dumps(["0"], 2) + count.to_bytes(COUNT_BYTES, "little")
        )
        values = data.source if isinstance(data, Storage) else data
        yield named("torch.storage", "_load_from_bytes")
        self.stream_bytes(len(start) + data.nbytes, chain([start], values.chunks()))
        self.code += pickle.TUPLE1 + pickle.REDUCE
        self.remember(self._written.setdefault(identity, object()))
