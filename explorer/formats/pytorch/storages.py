"""Loads a pickle of a torch archive, and gives its storages their records."""

from typing import Any

from explorer.core import tree
from explorer.core.account import Unread
from explorer.core.messages import tr
from explorer.core.source import ByteSource, Partial, Slice
from explorer.core.tensor import StoredTensor
from explorer.formats.nesting.context import MAX_PACKING_RATIO, SMALL_INDEX_BYTES, packed_too_tightly
from explorer.formats.pickles.arrays import swapped
from explorer.formats.pickles.reader import Loaded, load
from explorer.formats.pytorch.rebuild import BUILDERS, Storages
from explorer.formats.pytorch.records import Records, missing_record
from explorer.formats.zip.archive import Member


def load_record(member: Member) -> tuple[Loaded, Storages]:
    if member.size > max(SMALL_INDEX_BYTES, MAX_PACKING_RATIO * member.packed_size):
        raise packed_too_tightly()
    member.verify()
    storages = Storages()
    try:
        return load(member, 0, BUILDERS, storages.resolve), storages
    except EOFError:
        raise ValueError(tr("its record {name} has no end", name=member.name)) from None


def locate(storages: Storages, root: Any, records: Records, pattern: str, cut: bool = False) -> None:
    """Gives each storage the record that `pattern` names for its key, or what a `cut` file has left of it."""
    is_big_endian = records.is_big_endian
    # An untyped storage has only its tensors to say how wide its numbers are.
    tensors = tree.index(root).tensors if is_big_endian else []
    viewed_as = {one.storage: one.dtype for _, one in tensors if isinstance(one, StoredTensor)}
    before, after = pattern.split("{}")
    for key, storage in storages.by_key.items():
        name = f"{before}{key}{after}"
        source: ByteSource | None = records.get(name)
        if source is not None and source.size == storage.nbytes and not is_big_endian:
            storage.source = source
            continue
        if source is None and not cut:
            raise missing_record(name)
        if source is not None and source.size < storage.nbytes and not cut:
            raise ValueError(tr("its record {name} is shorter than the tensor in it", name=name))
        source = source or storage.source
        if source.size > storage.nbytes:
            reason = tr("{name} is longer than its storage, so torch cannot load the file.", name=name)
            records.unread.append(Unread(name, reason, needed=True, content=source))
            source = Slice(source, 0, storage.nbytes)
        if is_big_endian and (dtype := storage.dtype or viewed_as.get(storage)):
            if storage.nbytes % dtype.size:
                raise ValueError(tr("its record {name} ends inside a number", name=name))
            source = swapped(source, dtype)
        storage.source = source if source.size == storage.nbytes else Partial(source, 0, source.size)
    storages.locate_views()
