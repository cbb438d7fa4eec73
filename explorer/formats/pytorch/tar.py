"""The tar files of torch's first releases."""

import struct
from collections.abc import Mapping
from typing import Any

from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.files import File
from explorer.core.source import ByteSource, Slice
from explorer.core.tensor import MAX_DIMENSIONS
from explorer.formats.containers.members import Members
from explorer.formats.pickles.reader import load
from explorer.formats.pytorch.rebuild import BUILDERS, Storages

TAR = Format("torch-tar", "PyTorch (tar)", "torch")
_OWN_MEMBERS = ("sys_info", "storages", "tensors", "pickle")


class _Cursor:
    def __init__(self, source: ByteSource, names: set[str]) -> None:
        self._source, self._names, self._position = source, names, 0

    def pickled(self, *how: Any) -> Any:
        loaded = load(self._source, self._position, *how)
        self._position = loaded.end
        self._names |= loaded.names
        return loaded.root

    def take(self, size: int) -> ByteSource:
        start, self._position = self._position, self._position + size
        if self._position > self._source.size:
            raise ValueError("one of its members is shorter than what it lists")
        return Slice(self._source, start, size)

    def numbers(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}q", self.take(8 * count).read(0, 8 * count))


def read_torch_tar(file: File, members: Mapping[str, ByteSource]) -> Checkpoint:
    names: set[str] = set()
    storages = Storages()
    found: dict[int, Any] = {}

    cursor = _Cursor(members["storages"], names)
    for _ in range(cursor.pickled()):
        key, device, storage_class = cursor.pickled()
        storage = found[int(key)] = storages.resolve(
            ("storage", storage_class, key, device, *cursor.numbers(1))
        )
        storage.source = cursor.take(storage.nbytes)
    for key, whole, offset, count in cursor.pickled():
        found[int(key)] = storages.view(storages.by_key[int(whole)], key, offset, count)
    storages.locate_views()

    cursor = _Cursor(members["tensors"], names)
    for _ in range(cursor.pickled()):
        key, storage_key, _ = cursor.pickled()
        axes = cursor.numbers(1)[0] & 0xFFFFFFFF  # the upper half may hold anything
        if axes > MAX_DIMENSIONS:
            raise ValueError("a tensor has an impossible shape")
        shape, strides, (offset,) = cursor.numbers(axes), cursor.numbers(axes), cursor.numbers(1)
        found[int(key)] = BUILDERS["torch._utils._rebuild_tensor"](
            found[int(storage_key)], offset, shape, strides
        )

    def resolve(identifier: Any) -> Any:
        # A class comes with its source text.
        return identifier[0] if type(identifier) is tuple else found[int(identifier)]

    root = _Cursor(members["pickle"], names).pickled(BUILDERS, resolve)
    others = Members()
    others.leave(file, {name: source for name, source in members.items() if name not in _OWN_MEMBERS})
    return others.accounted_in(Checkpoint.of(file, TAR, root, names=names))
