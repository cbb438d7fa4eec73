"""Zip and tar archives of whole checkpoints, as stable-baselines3 saves. Nothing is ever unpacked."""

import io
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from explorer.core import text
from explorer.core.account import SideData, Unread
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.errors import PastLimit
from explorer.core.files import File
from explorer.core.source import ByteSource, MemorySource, Slice
from explorer.formats.containers import opening
from explorer.formats.containers.members import Members, framework_of, member_of
from explorer.formats.containers.trailing import rest_after
from explorer.formats.failures import Damaged, NotACheckpoint, Unsupported
from explorer.formats.lookalikes import of_archive

MAX_MEMBERS = 100_000
# What macOS adds to an archive for a file's attributes. It has that file's ending.
_APPLE_PREFIX = "._"


def read_bundle(file: File, kind: str, sources: Mapping[str, ByteSource]) -> Checkpoint:
    """Each checkpoint lies under its member's name."""
    opened = opening.current()
    if opened.in_archive:
        raise PastLimit("it is an archive inside another archive. Unpack the outer one")
    opened.in_archive = True
    if cause := of_archive(list(sources)):
        raise Unsupported(f"{file.path.name} {cause}")
    if len(sources) > MAX_MEMBERS:
        raise PastLimit(f"it is an archive of more than {MAX_MEMBERS:,} files")
    members = Members()
    for name, source in sources.items():
        if not name.endswith("/") and not name.rpartition("/")[2].startswith(_APPLE_PREFIX):
            members.read(name, member_of(file, name, source))
    if not members.found:
        raise _without_checkpoints(f"{file.path.name} is a {kind} archive", members.unread)
    if any(name.endswith(".distcp") for name in sources):
        raise Unsupported(f"{file.path.name} holds a distributed checkpoint. Unpack it, and open its folder.")
    title = f"{kind.title()} of {text.counted(len(members.found), 'checkpoint')}"
    return members.as_checkpoint(file, Format(kind, title, framework_of(members.found.values())))


def _without_checkpoints(what: str, unread: list[Unread]) -> Exception:
    if not unread:
        return NotACheckpoint(f"{what}, but holds no checkpoint.")
    worst = max(unread, key=lambda one: one.needed)
    kind = Damaged if worst.needed else Unsupported
    return kind(f"{what}, but holds no checkpoint that can be read. {worst.reason}")


def read_tar(file: File) -> Checkpoint:
    import tarfile

    members: dict[str, ByteSource] = {}
    links: dict[str, str] = {}
    unread: list[Unread] = []
    try:
        with tarfile.open(fileobj=_Stream(file), mode="r:") as tar:
            for member in tar:
                name = member.name.removeprefix("./")
                if member.size < 0 or len(tar.members) > MAX_MEMBERS:  # type: ignore[attr-defined]
                    raise PastLimit(f"it is an archive of more than {MAX_MEMBERS:,} files")
                if member.issparse():
                    unread.append(Unread(name, f"{name} is stored as a sparse file. Unpack the archive."))
                elif member.offset_data + member.size > file.size:
                    raise EOFError
                elif member.isreg():
                    members[name] = Slice(file, member.offset_data, member.size)
                elif member.islnk() or member.issym():
                    links[f"{name} (link)"] = member.linkname
            # tarfile stops without a word at a header that is missing or garbled.
            if tar.offset + tarfile.BLOCKSIZE > file.size:
                raise EOFError
            if any(file.read(tar.offset, tarfile.BLOCKSIZE)):
                raise ValueError("one of its tar headers is garbled")
            unread += rest_after(file, tar.offset, "the bytes after the end of the archive")
    except tarfile.TarError as error:
        if "end of data" in str(error) or "truncated" in str(error):
            raise EOFError from None
        raise ValueError("one of its tar headers is garbled") from None
    if {"storages", "tensors", "pickle"} <= members.keys():
        from explorer.formats.pytorch.tar import read_torch_tar

        found = read_torch_tar(file, members)
    elif unread and not members:
        raise _without_checkpoints(f"{file.path.name} is a tar archive", unread)
    else:
        found = read_bundle(file, "tar", members)
    targets = [SideData(name, MemorySource(os.fsencode(target))) for name, target in links.items()]
    return replace(found, side_data=(*found.side_data, *targets), unread=(*found.unread, *unread))


class _Stream(io.BytesIO):
    """As much of a file object as tarfile needs to list an archive."""

    def __init__(self, source: ByteSource) -> None:
        self._source = source

    def read(self, size: Any = -1) -> bytes:
        start = self.tell()
        data = (
            self._source.read(start, size) if (size := max(0, min(size, self._source.size - start))) else b""
        )
        self.seek(start + size)
        return bytes(data)
