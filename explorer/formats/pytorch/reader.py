"""Opens torch's zip files, the legacy files from before torch 1.6, and storages inside plain pickles."""

import pickle
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from explorer.core import tree
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.errors import PastLimit
from explorer.core.files import Embedded, File
from explorer.core.source import ByteSource, Partial, Slice, what_is_left
from explorer.core.tensor import Storage, StoredTensor
from explorer.formats.archive import Member
from explorer.formats.pickles.arrays import bytes_source, swapped
from explorer.formats.pickles.reader import Loaded, load
from explorer.formats.pytorch.rebuild import BUILDERS, Storages

ZIP = Format("torch-zip", "PyTorch", "torch")
LEGACY = Format("torch-legacy", "PyTorch (legacy)", "torch")
FROM_BYTES = "torch.storage._load_from_bytes"

# Real indexes deflate to a tenth or so. Weights get no such limit, as they are never held whole.
MAX_INDEX_RATIO = 100
_SMALL_INDEX_BYTES = 16 << 20
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_LEGACY_STARTS = tuple(pickle.dumps(_LEGACY_MAGIC, protocol) for protocol in range(6))


def is_legacy(head: bytes) -> bool:
    return head.startswith(_LEGACY_STARTS)


def folder_of(members: Mapping[str, Member]) -> str | None:
    """Where torch's records are. An archive that was unpacked and packed again may have them at any depth."""
    pickles = [name for name in members if name.endswith("data.pkl") and name[-9:-8] in ("", "/")]
    for folder in sorted((name.removesuffix("data.pkl") for name in pickles), key=len):
        if any(folder + name in members for name in ("version", ".data/version", "data/0", "byteorder")):
            return folder
    return None


def load_record(member: Member) -> tuple[Loaded, Storages]:
    if member.size > max(_SMALL_INDEX_BYTES, MAX_INDEX_RATIO * member.packed_size):
        raise PastLimit(f"its index is compressed to less than a {MAX_INDEX_RATIO}th of its size")
    member.verify()
    storages = Storages()
    try:
        return load(member, 0, BUILDERS, storages.resolve), storages
    except EOFError:
        raise ValueError(f"its record {member.name} has no end") from None


def read_zip(file: File, members: Mapping[str, Member], folder: str) -> Checkpoint:
    loaded, storages = load_record(members[folder + "data.pkl"])
    locate(storages, loaded.root, members, folder, "data")
    if folder + "constants.pkl" in members:
        from explorer.formats.pytorch.script import read_script

        return read_script(file, members, folder, loaded)
    return Checkpoint.of(file, ZIP, loaded.root, names=loaded.names)


def locate(
    storages: Storages, root: Any, members: Mapping[str, Member], folder: str, kind: str, cut: bool = False
) -> None:
    """Gives each storage its record. In a file that is `cut` short, that is whatever is left of it."""
    order = members.get(folder + "byteorder")
    spelled = bytes(order.read(0, min(order.size, 8))) if order else b"little"
    if spelled not in (b"little", b"big"):
        raise ValueError("its record byteorder names no byte order")
    if order:
        order.verify()
    # An untyped storage has only its tensors to say how wide its numbers are.
    tensors = tree.index(root).tensors if spelled == b"big" else []
    viewed_as = {one.storage: one.dtype for _, one in tensors if isinstance(one, StoredTensor)}
    prefix = f"{folder}{kind}/"
    for key, storage in storages.by_key.items():
        source: ByteSource | None = members.get(f"{prefix}{key}")
        if not cut and (source is None or source.size < storage.nbytes):
            fault = "missing" if source is None else "shorter than the tensor in it"
            raise ValueError(f"its record {kind}/{key} is {fault}")
        source = source or storage.source
        if source.size > storage.nbytes:
            source = Slice(source, 0, storage.nbytes)
        if spelled == b"big" and (dtype := storage.dtype or viewed_as.get(storage)):
            if storage.nbytes % dtype.size:
                raise ValueError(f"its record {kind}/{key} ends inside a number")
            source = swapped(source, dtype)
        storage.source = source if source.size == storage.nbytes else Partial(source, 0, source.size)
    storages.locate_views()


def read_legacy(file: File) -> Checkpoint:
    position, names = 0, set[str]()

    def next_pickle(*how: Any) -> Any:
        nonlocal position
        value, position, named = load(file, position, *how)
        names.update(named)
        return value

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
    return replace(Checkpoint.of(file, LEGACY, root, names=names), cut_short=position > file.size)


class NestedStorages:
    """Builds what `_load_from_bytes` would: plain `pickle` saves each storage as a legacy file of its own."""

    def __init__(self, file: File) -> None:
        self._file = file
        # By id() of the bytes, which are kept so that it stays theirs.
        self._built: dict[int, tuple[Any, Any]] = {}
        self._names: set[str] = set()

    def __call__(self, *args: Any) -> Any:
        blob = args[0] if len(args) == 1 else None
        if id(blob) not in self._built:
            self._built[id(blob)] = blob, self._storage(blob)
        return self._built[id(blob)][1]

    def _storage(self, blob: Any) -> Any:
        source = bytes_source(blob)
        if source is None or not is_legacy(bytes(source.read(0, min(source.size, 64)))):
            return NotImplemented
        nested = read_legacy(Embedded(source, self._file.path))
        if nested.cut_short:
            raise ValueError("a storage is shorter than it says")
        self._names |= nested.names
        return nested.root if type(nested.root) is Storage else NotImplemented

    @property
    def used(self) -> bool:
        return bool(self._built)

    def names(self, outer: set[str]) -> set[str]:
        """The function runs whatever its bytes say, so it stays listed unless they all held a storage."""
        harmless = self.used and all(built is not NotImplemented for _, built in self._built.values())
        return (outer - {FROM_BYTES} if harmless else outer) | self._names
