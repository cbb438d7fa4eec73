"""Opens torch's zip files and the legacy files from before torch 1.6."""

import pickle
from typing import Any

from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.dtypes import DType
from explorer.core.errors import Unreadable
from explorer.core.source import ByteSource, FileSource, MemorySource, Slice
from explorer.formats import archive
from explorer.formats.pickles.arrays import swapped
from explorer.formats.pickles.reader import load
from explorer.formats.pytorch.rebuild import BUILDERS, Storages

ZIP = Format("torch-zip", "PyTorch", "torch")
LEGACY = Format("torch-legacy", "PyTorch (legacy)", "torch")

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_LEGACY_STARTS = tuple(pickle.dumps(_LEGACY_MAGIC, protocol) for protocol in range(6))
_NOT_YET_LOCATED = MemorySource(b"")


def is_legacy(head: bytes) -> bool:
    return head.startswith(_LEGACY_STARTS)


def read_zip(file: FileSource, members: dict[str, archive.Member]) -> Checkpoint:
    pickled = next((name for name in members if name.count("/") == 1 and name.endswith("/data.pkl")), None)
    if pickled is None:
        raise Unreadable(
            f"{file.path.name} is a zip archive, but not one that torch.save wrote. Unpack it first."
        )
    folder = pickled.removesuffix("data.pkl")
    if folder + "constants.pkl" in members:
        raise Unreadable(f"{file.path.name} is a TorchScript program. Save its state_dict() and open that.")

    def record(name: str) -> archive.Member:
        member = members.get(folder + name)
        if member is None:
            raise ValueError(f"its record {name} is missing")
        return member

    big_endian = folder + "byteorder" in members and record("byteorder").read(0, 3) == b"big"

    def source_for(key: str, nbytes: int, dtype: DType | None) -> ByteSource:
        source: ByteSource = record(f"data/{key}")
        if source.size < nbytes:
            raise ValueError(f"its record data/{key} is shorter than the tensor in it")
        if source.size > nbytes:
            source = Slice(source, 0, nbytes)
        if big_endian and dtype is None:
            raise Unreadable(f"{file.path.name} holds big-endian untyped storages, which cannot be read.")
        return swapped(source, dtype) if big_endian and dtype else source

    record("data.pkl").verify()
    root, _, names = load(record("data.pkl"), 0, BUILDERS, Storages(source_for).resolve)
    return Checkpoint.of(file, ZIP, root, names=names)


def read_legacy(file: FileSource) -> Checkpoint:
    position, names = 0, set[str]()

    def next_pickle(*how: Any) -> Any:
        nonlocal position
        value, position, named = load(file, position, *how)
        names.update(named)
        return value

    for _ in ("magic number", "version", "system"):
        next_pickle()
    storages = Storages(lambda *_: _NOT_YET_LOCATED)
    root, keys = next_pickle(BUILDERS, storages.resolve), next_pickle()
    if set(keys) != set(storages.by_key):
        raise ValueError("its list of storages does not match its tensors")
    for key in keys:
        storage = storages.by_key[key]
        if position + 8 + storage.nbytes > file.size:
            raise EOFError
        count = int.from_bytes(file.read(position, 8), "little")
        if count * (storage.dtype.size if storage.dtype else 1) != storage.nbytes:
            raise ValueError("a storage is not as long as its tensor says")
        storage.source = Slice(file, position + 8, storage.nbytes)
        position += 8 + storage.nbytes
    for view in storages.views.values():
        assert view.within is not None
        whole, start = view.within
        view.source = Slice(whole.source, start, view.nbytes)
    return Checkpoint.of(file, LEGACY, root, names=names)
