"""Zip and tar archives of whole checkpoints, as stable-baselines3 saves. Nothing is ever unpacked."""

import io
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from explorer.core import progress, text
from explorer.core.account import SideData
from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.errors import PastLimit, Unreadable
from explorer.core.files import Embedded, File
from explorer.core.source import ByteSource, Slice
from explorer.formats import detect
from explorer.formats.lookalikes import of_archive

MAX_MEMBERS = 100_000


def read_bundle(file: File, kind: str, members: Mapping[str, ByteSource]) -> Checkpoint:
    """Each checkpoint lies under its member's name."""
    if isinstance(file, Embedded):
        raise PastLimit("it is an archive of checkpoints inside another archive. Unpack the outer one")
    if cause := of_archive(list(members)):
        raise Unreadable(f"{file.path.name} {cause}")
    if len(members) > MAX_MEMBERS:
        raise PastLimit(f"it is an archive of more than {MAX_MEMBERS:,} files")
    found, others = {}, []
    for name, source in members.items():
        progress.check()
        # The name is only shown: nothing is ever opened by it.
        member = Embedded(source, file.path / name.rpartition("/")[2])
        if detect.reader_for(detect.head_of(member)):
            found[name] = detect.read_file(member)
            if found[name].cut_short:
                raise Unreadable(f"{name} in {file.path.name} is cut short. Unpack it to salvage it.")
        elif source.size:
            others.append(SideData(name, source))
    if not found:
        raise Unreadable(f"{file.path.name} is a {kind} archive, but holds no checkpoint.")
    if any(name.endswith(".distcp") for name in found):
        raise Unreadable(f"{file.path.name} holds a distributed checkpoint. Unpack it, and open its folder.")
    frameworks = {one.format.framework for one in found.values()} - {None}
    title = f"{kind.title()} of {text.counted(len(found), 'checkpoint')}"
    whole = Checkpoint.of(
        file,
        Format(kind, title, frameworks.pop() if len(frameworks) == 1 else None),
        {name: one.root for name, one in found.items()},
        names=(name for one in found.values() for name in one.names),
    )
    return replace(
        whole,
        side_data=(*others, *(what for one in found.values() for what in one.side_data)),
        unread=tuple(what for one in found.values() for what in one.unread),
        notes=tuple(note for one in found.values() for note in one.notes),
    )


def read_tar(file: File) -> Checkpoint:
    import tarfile

    members: dict[str, ByteSource] = {}
    try:
        with tarfile.open(fileobj=_Stream(file), mode="r:") as tar:
            for member in tar:
                if member.size < 0 or len(tar.members) > MAX_MEMBERS:  # type: ignore[attr-defined]
                    raise PastLimit(f"it is an archive of more than {MAX_MEMBERS:,} files")
                if member.offset_data + member.size > file.size:
                    raise EOFError
                if member.isreg() and not member.issparse():
                    members[member.name.removeprefix("./")] = Slice(file, member.offset_data, member.size)
            # tarfile stops without a word at a header that is missing or garbled.
            if tar.offset + tarfile.BLOCKSIZE > file.size:
                raise EOFError
            if any(file.read(tar.offset, tarfile.BLOCKSIZE)):
                raise ValueError("one of its tar headers is garbled")
    except tarfile.TarError as error:
        if "end of data" in str(error) or "truncated" in str(error):
            raise EOFError from None
        raise ValueError("one of its tar headers is garbled") from None
    if {"storages", "tensors", "pickle"} <= members.keys():
        from explorer.formats.pytorch.tar import read_torch_tar

        return read_torch_tar(file, members)
    return read_bundle(file, "tar", members)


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
