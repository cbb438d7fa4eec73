"""Opens the files from before torch 1.6. A plain pickle holds one for each of its storages."""

import pickle
from dataclasses import replace
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.objects import CONTENT, nested_file
from explorer.core.source import what_is_left
from explorer.core.tensor import Storage
from explorer.formats.nesting.trailing import rest_after
from explorer.formats.pickles.reader import load
from explorer.formats.pytorch.rebuild import BUILDERS, Storages
from explorer.formats.pytorch.specs import LEGACY_MAGIC, TORCH_LEGACY

FROM_BYTES = "torch.storage._load_from_bytes"
# Before each storage stands the count of its elements.
COUNT_BYTES = 8

_VERSION = 1001
_SYSTEM = {
    "protocol_version": _VERSION,
    "little_endian": True,
    "type_sizes": {"short": 2, "int": 4, "long": 4},
}
_HEADER_VALUES = (LEGACY_MAGIC, _VERSION, _SYSTEM)
# The three pickles with which nearly every legacy file starts.
LEGACY_HEADER = b"".join(pickle.dumps(value, 2) for value in _HEADER_VALUES)


def read_legacy(file: File) -> Checkpoint:
    position, names = 0, set[str]()

    def next_pickle(*how: Any) -> Any:
        nonlocal position
        loaded = load(file, position, *how)
        position = loaded.end
        names.update(loaded.names)
        return loaded.root

    # A plain pickle holds such a file for every tensor, so the usual start is not unpickled each time.
    if file.read(0, min(file.size, len(LEGACY_HEADER))) == LEGACY_HEADER:
        position = len(LEGACY_HEADER)
    else:
        for _ in _HEADER_VALUES:
            next_pickle()
    storages = Storages()
    root, keys = next_pickle(BUILDERS, storages.resolve), next_pickle()
    if type(keys) is not list or {key for key in keys if type(key) in (str, int)} != set(storages.by_key):
        raise ValueError(tr("its list of storages does not match its tensors"))
    if len(keys) != len(storages.by_key):
        raise ValueError(tr("it lists a storage twice"))
    for key in keys:
        storage, start = storages.by_key[key], position + COUNT_BYTES
        if start <= file.size:
            count = int.from_bytes(file.read(position, COUNT_BYTES), "little")
            if count * (storage.dtype.size if storage.dtype else 1) != storage.nbytes:
                raise ValueError(tr("a storage is not as long as its tensor says"))
        storage.source = what_is_left(file, start, storage.nbytes)
        position = start + storage.nbytes
    storages.locate_views()
    found = Checkpoint.of(file, TORCH_LEGACY.identity, root, names=names)
    return replace(found, cut_short=position > file.size, unread=rest_after(file, position))


class NestedStorages:
    """Builds what `_load_from_bytes` would: plain `pickle` saves each storage as a legacy file of its own."""

    def __init__(self) -> None:
        self.used = False
        self._all_storages = True

    def __call__(self, *args: Any) -> Any:
        self.used = True
        nested = nested_file(args[0]) if len(args) == 1 else None
        if nested and nested.checkpoint is None:
            raise ValueError(tr("one of its storages cannot be read"))
        if nested and type(storage := args[0].state[CONTENT]) is Storage:
            return storage
        self._all_storages = False
        return NotImplemented

    def names(self, named: set[str]) -> set[str]:
        """The function runs whatever its bytes say, so it stays listed unless they all held a storage."""
        return named - {FROM_BYTES} if self.used and self._all_storages else named
