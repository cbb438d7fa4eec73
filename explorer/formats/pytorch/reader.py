"""Opens torch's zip files, the legacy files from before torch 1.6, and storages inside plain pickles."""

import pickle
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from explorer.core import tree
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.errors import PastLimit
from explorer.core.files import File
from explorer.core.objects import CONTENT, nested_file
from explorer.core.source import ByteSource, Partial, Slice, what_is_left
from explorer.core.tensor import Storage, StoredTensor
from explorer.formats.containers.opening import MAX_PACKING_RATIO, SMALL_INDEX_BYTES
from explorer.formats.containers.trailing import rest_after
from explorer.formats.pickles.arrays import swapped
from explorer.formats.pickles.reader import Loaded, load
from explorer.formats.pytorch.rebuild import BUILDERS, Storages
from explorer.formats.pytorch.records import Records
from explorer.formats.zip.archive import Member

ZIP = Format("torch-zip", "PyTorch", "torch")
LEGACY = Format("torch-legacy", "PyTorch (legacy)", "torch")
FROM_BYTES = "torch.storage._load_from_bytes"

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_LEGACY_STARTS = tuple(pickle.dumps(_LEGACY_MAGIC, protocol) for protocol in range(6))
_SYSTEM = {"protocol_version": 1001, "little_endian": True, "type_sizes": {"short": 2, "int": 4, "long": 4}}
# The three pickles with which nearly every legacy file starts.
LEGACY_HEADER = b"".join(pickle.dumps(value, 2) for value in (_LEGACY_MAGIC, 1001, _SYSTEM))


def is_legacy(head: bytes) -> bool:
    return head.startswith(_LEGACY_STARTS)


def _folders_with(members: Mapping[str, Member], record: str) -> list[str]:
    """An archive that was unpacked and packed again may have its records at any depth."""
    folders = [name.removesuffix(record) for name in members if name.endswith(record)]
    return sorted((folder for folder in folders if folder[-1:] in ("", "/")), key=len)


def read_zip(file: File, members: Mapping[str, Member]) -> Checkpoint | None:
    """None if the archive is none of torch's."""
    for folder in _folders_with(members, "data.pkl"):
        if any(folder + name in members for name in ("version", ".data/version", "data/0", "byteorder")):
            return _read_saved(Records(file, members, folder))
    for folder in _folders_with(members, ".data/extern_modules"):
        from explorer.formats.pytorch.package import read_package

        return read_package(Records(file, members, folder))
    for mark in ("archive_format", "serialized_exported_program.json"):
        for folder in _folders_with(members, mark):
            from explorer.formats.pytorch.exported import read_exported

            return read_exported(Records(file, members, folder))
    return None


def load_record(member: Member) -> tuple[Loaded, Storages]:
    if member.size > max(SMALL_INDEX_BYTES, MAX_PACKING_RATIO * member.packed_size):
        raise PastLimit(f"its index is compressed to less than a {MAX_PACKING_RATIO}th of its size")
    member.verify()
    storages = Storages()
    try:
        return load(member, 0, BUILDERS, storages.resolve), storages
    except EOFError:
        raise ValueError(f"its record {member.name} has no end") from None


def _read_saved(records: Records) -> Checkpoint:
    index = records.take("data.pkl")
    loaded, storages = load_record(index)
    locate(storages, loaded.root, records, "data/{}")
    records.unread += rest_after(index, loaded.end, "the rest of data.pkl")
    if records.has("constants.pkl"):
        from explorer.formats.pytorch.script import read_script

        return read_script(records, loaded)
    return records.accounted_in(Checkpoint.of(records.file, ZIP, loaded.root, names=loaded.names))


def locate(storages: Storages, root: Any, records: Records, pattern: str, cut: bool = False) -> None:
    """Gives each storage the record that `pattern` names for its key, or what a `cut` file has left of it."""
    is_big_endian = records.is_big_endian
    # An untyped storage has only its tensors to say how wide its numbers are.
    tensors = tree.index(root).tensors if is_big_endian else []
    viewed_as = {one.storage: one.dtype for _, one in tensors if isinstance(one, StoredTensor)}
    for key, storage in storages.by_key.items():
        name = pattern.format(key)
        source: ByteSource | None = records.get(name)
        if not cut and (source is None or source.size < storage.nbytes):
            fault = "missing" if source is None else "shorter than the tensor in it"
            raise ValueError(f"its record {name} is {fault}")
        source = source or storage.source
        if source.size > storage.nbytes:
            reason = f"{name} is longer than its storage, so torch cannot load the file."
            records.unread.append(Unread(name, reason, needed=True, content=source))
            source = Slice(source, 0, storage.nbytes)
        if is_big_endian and (dtype := storage.dtype or viewed_as.get(storage)):
            if storage.nbytes % dtype.size:
                raise ValueError(f"its record {name} ends inside a number")
            source = swapped(source, dtype)
        storage.source = source if source.size == storage.nbytes else Partial(source, 0, source.size)
    storages.locate_views()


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
        for _ in ("magic number", "version", "system"):
            next_pickle()
    storages = Storages()
    root, keys = next_pickle(BUILDERS, storages.resolve), next_pickle()
    if type(keys) is not list or {key for key in keys if type(key) in (str, int)} != set(storages.by_key):
        raise ValueError("its list of storages does not match its tensors")
    if len(keys) != len(storages.by_key):
        raise ValueError("it lists a storage twice")
    for key in keys:
        storage, start = storages.by_key[key], position + 8
        if start <= file.size:
            count = int.from_bytes(file.read(position, 8), "little")
            if count * (storage.dtype.size if storage.dtype else 1) != storage.nbytes:
                raise ValueError("a storage is not as long as its tensor says")
        storage.source = what_is_left(file, start, storage.nbytes)
        position = start + storage.nbytes
    storages.locate_views()
    found = Checkpoint.of(file, LEGACY, root, names=names)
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
            raise ValueError("one of its storages cannot be read")
        if nested and type(storage := args[0].state[CONTENT]) is Storage:
            return storage
        self._all_storages = False
        return NotImplemented

    def names(self, named: set[str]) -> set[str]:
        """The function runs whatever its bytes say, so it stays listed unless they all held a storage."""
        return named - {FROM_BYTES} if self.used and self._all_storages else named
