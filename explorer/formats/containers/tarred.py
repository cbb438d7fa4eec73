"""Lists a tar archive, and reads it as torch's first format or as a bundle of checkpoints."""

import io
import os
import tarfile
from dataclasses import dataclass, field, replace
from typing import Any

from explorer.core.account import SideData, Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.source import ByteSource, MemorySource, Slice
from explorer.formats.containers.bundles import (
    MAX_MEMBERS,
    read_bundle,
    too_many_members,
    without_checkpoints,
)
from explorer.formats.containers.specs import TAR
from explorer.formats.nesting.trailing import unread_after
from explorer.formats.pytorch.tar import is_torch_tar, read_torch_tar


@dataclass
class _TarListing:
    members: dict[str, ByteSource] = field(default_factory=dict)
    # What each link points at.
    links: dict[str, str] = field(default_factory=dict)
    unread: list[Unread] = field(default_factory=list)


def read_tar(file: File) -> Checkpoint:
    try:
        listing = _list(file)
    except tarfile.TarError as error:
        # Not translated: tarfile's own words, which alone tell a cut from damage.
        if "end of data" in str(error) or "truncated" in str(error):
            raise EOFError from None
        raise _garbled() from None
    if is_torch_tar(listing.members):
        found = read_torch_tar(file, listing.members)
    elif listing.unread and not listing.members:
        raise without_checkpoints(file, TAR, listing.unread)
    else:
        found = read_bundle(file, TAR, listing.members)
    links = [
        SideData(tr("{name} (link)", name=name), MemorySource(os.fsencode(target)))
        for name, target in listing.links.items()
    ]
    return replace(found, side_data=(*found.side_data, *links), unread=(*found.unread, *listing.unread))


def _list(file: File) -> _TarListing:
    listing = _TarListing()
    with tarfile.open(fileobj=_Stream(file), mode="r:") as tar:
        for count, member in enumerate(tar, 1):
            name = member.name.removeprefix("./")
            if member.size < 0 or count > MAX_MEMBERS:
                raise too_many_members()
            if member.issparse():
                listing.unread.append(
                    Unread(name, tr("{name} is stored as a sparse file. Unpack the archive.", name=name))
                )
            elif member.offset_data + member.size > file.size:
                raise EOFError
            elif member.isreg():
                listing.members[name] = Slice(file, member.offset_data, member.size)
            elif member.islnk() or member.issym():
                listing.links[name] = member.linkname
        # tarfile stops without a word at a header that is missing or garbled.
        if tar.offset + tarfile.BLOCKSIZE > file.size:
            raise EOFError
        if any(file.read(tar.offset, tarfile.BLOCKSIZE)):
            raise _garbled()
        listing.unread += unread_after(file, tar.offset, tr("the bytes after the end of the archive"))
    return listing


def _garbled() -> ValueError:
    return ValueError(tr("one of its tar headers is garbled"))


class _Stream(io.BytesIO):
    """As much of a file object as tarfile needs to list an archive."""

    def __init__(self, source: ByteSource) -> None:
        self._source = source

    def read(self, size: Any = -1) -> bytes:
        start = self.tell()
        size = max(0, min(size, self._source.size - start))
        data = self._source.read(start, size) if size else b""
        self.seek(start + size)
        return bytes(data)
