"""The tar files of torch's first releases."""

import struct
from collections.abc import Mapping
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.shapes import MAX_DIMENSIONS
from explorer.core.source import ByteSource, Slice
from explorer.formats.nesting.members import Members
from explorer.formats.pickles.reader import load
from explorer.formats.pytorch.rebuild import BUILDERS, Storages
from explorer.formats.pytorch.specs import TORCH_TAR
from explorer.formats.pytorch.views import impossible_shape, stored_tensor

_NEEDED_MEMBERS = {"storages", "tensors", "pickle"}
_OWN_MEMBERS = {"sys_info", *_NEEDED_MEMBERS}
# The count of axes is 32 bits wide, and the 32 that follow it may hold anything.
_AXES_MASK = 0xFFFFFFFF


class _MemberReader:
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
            raise ValueError(tr("one of its members is shorter than what it lists"))
        return Slice(self._source, start, size)

    def numbers(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}q", self.take(8 * count).read(0, 8 * count))


def is_torch_tar(members: Mapping[str, ByteSource]) -> bool:
    return members.keys() >= _NEEDED_MEMBERS


def read_torch_tar(file: File, members: Mapping[str, ByteSource]) -> Checkpoint:
    names: set[str] = set()
    storages = Storages()
    found: dict[int, Any] = {}

    cursor = _MemberReader(members["storages"], names)
    for _ in range(cursor.pickled()):
        key, device, storage_class = cursor.pickled()
        (count,) = cursor.numbers(1)
        storage = found[int(key)] = storages.resolve(("storage", storage_class, key, device, count))
        storage.source = cursor.take(storage.nbytes)
    for key, whole, offset, count in cursor.pickled():
        found[int(key)] = storages.view(storages.by_key[int(whole)], key, offset, count)
    storages.locate_views()

    cursor = _MemberReader(members["tensors"], names)
    for _ in range(cursor.pickled()):
        key, storage_key, _ = cursor.pickled()
        axes = cursor.numbers(1)[0] & _AXES_MASK
        if axes > MAX_DIMENSIONS:
            raise impossible_shape()
        shape, strides, (offset,) = cursor.numbers(axes), cursor.numbers(axes), cursor.numbers(1)
        found[int(key)] = stored_tensor(found[int(storage_key)], offset, shape, strides)

    def resolve(identifier: Any) -> Any:
        # A class comes with its source text.
        return identifier[0] if type(identifier) is tuple else found[int(identifier)]

    root = _MemberReader(members["pickle"], names).pickled(BUILDERS, resolve)
    others = Members()
    others.leave(file, {name: source for name, source in members.items() if name not in _OWN_MEMBERS})
    return others.accounted_in(Checkpoint.of(file, TORCH_TAR.identity, root, names=names))
