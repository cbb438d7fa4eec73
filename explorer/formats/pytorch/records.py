"""The records of any of torch's zip archives, with an account of those that its reader has not taken."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.formats.failures import Damaged
from explorer.formats.zip.archive import Member

_VERSIONS = (".data/version", "version")
# These describe the container. They differ between saves of the same checkpoint.
_BOOKKEEPING = (
    *_VERSIONS,
    *("byteorder", ".format_version", ".storage_alignment", ".data/serialization_id"),
    *(".data/python_version", "archive_format", "archive_version"),
)
_STORAGE = r"(data|constants)/\d+|\.data/\d+\.storage"


def missing_record(name: str) -> ValueError:
    return ValueError(tr("its record {name} is missing", name=name))


class Records:
    """Their names are relative to the archive's one `folder`."""

    def __init__(self, file: File, members: Mapping[str, Member], folder: str) -> None:
        self.file = file
        self._members, self._folder = members, folder
        self._left = dict(members)
        for name in _BOOKKEEPING:
            self._left.pop(folder + name, None)
        self.unread: list[Unread] = []

    def has(self, name: str) -> bool:
        return self._folder + name in self._members

    def get(self, name: str) -> Member | None:
        name = self._folder + name
        return self._left.pop(name, None) or self._members.get(name)

    def take(self, name: str) -> Member:
        if (member := self.get(name)) is None:
            raise missing_record(name)
        return member

    @property
    def left(self) -> dict[str, Member]:
        untaken = sorted(name for name in self._left if not name.endswith("/"))
        return {name.removeprefix(self._folder): self._members[name] for name in untaken}

    @cached_property
    def is_big_endian(self) -> bool:
        order = self.get("byteorder")
        if order is None:
            return False
        spelled = bytes(order.read(0, min(order.size, 8)))
        if spelled not in (b"little", b"big"):
            raise ValueError(tr("its record byteorder names no byte order"))
        order.verify()
        return spelled == b"big"

    def accounted_in(self, checkpoint: Checkpoint) -> Checkpoint:
        others = self.left
        for name in [name for name in others if re.fullmatch(_STORAGE, name)]:
            reason = tr("{name} holds a storage that no tensor in the file uses.", name=name)
            self.unread.append(Unread(name, reason, content=others.pop(name)))
        checkpoint = replace(checkpoint, unread=(*checkpoint.unread, *self.unread, *self._version_faults()))
        if not others:
            return checkpoint
        from explorer.formats.nesting.members import Members

        members = Members()
        members.leave(self.file, others)
        return members.accounted_in(checkpoint)

    def _version_faults(self) -> list[Unread]:
        version = next(filter(None, map(self.get, _VERSIONS)), None)
        if version is None:
            reason = tr("The record is missing, so torch cannot load the file. An export of it has one.")
            return [Unread("version", reason, needed=True)]
        if not isinstance(self.file.path, Path):  # two bytes are not worth a request
            return []
        try:
            version.verify()
        except Damaged as error:
            return [Unread("version", str(error), needed=True)]
        return []
