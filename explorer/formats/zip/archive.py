"""The zip container of torch files.

`zipfile` hides where a record's bytes lie, rejects torch's CRC of 0, and is five times slower to list.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from zlib_ng.zlib_ng import crc32, crc32_combine

from explorer.core import progress
from explorer.core.errors import PastLimit
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.source import Buffer, ByteSource, MemorySource, Slice
from explorer.formats.failures import Damaged, Unsupported, damaged
from explorer.formats.zip.inflate import MAX_RATIO, Inflated

# What each part starts with: a record, its sizes after its data, its entry in the index, and the three ends.
SIGNATURE = b"PK\x03\x04"
DESCRIPTOR = b"PK\x07\x08"
LISTED_SIGNATURE = b"PK\x01\x02"
END_SIGNATURE = b"PK\x05\x06"
END64_SIGNATURE = b"PK\x06\x06"
LOCATOR64_SIGNATURE = b"PK\x06\x07"

MAX_DIRECTORY_BYTES = 512 << 20
MAX_COMMENT_BYTES = 0xFFFF

LOCAL = struct.Struct("<4s5H3L2H")
_LISTED = struct.Struct("<4s4x2H4x3L3H8xL")
END = struct.Struct("<4s4H2LH")
END64 = struct.Struct("<4sQ2H2L4Q")
LOCATOR64 = struct.Struct("<4sLQL")
_EXTRA_HEADER = struct.Struct("<2H")
# A field with this value has its true one in the extra field with that id.
FULL, ZIP64_EXTRA = 0xFFFFFFFF, 1
# Methods of compression.
STORED, DEFLATE = 0, 8
# Among a record's flags.
_ENCRYPTED = 1
# Skipped bytes up to this many, such as an array's header, are read again to keep the sum going.
_GAP_BYTES = 16 << 10
_PIECE_BYTES = 256 << 10
_SHORT_BYTES = 16 << 10
# Enough for a local header with the names and padding that torch writes.
_HEADER_BYTES = 256

_summing = ContextVar("summing", default=False)


class Member(ByteSource):
    """One record. Where its bytes start is known only from its local header, which is read on first use."""

    __slots__ = ("_checked", "_crc", "_data", "_deflated", "_file", "_header", "_later", "name")

    def __init__(self, file: File, name: str, header: int, size: int, crc: int, deflated: int) -> None:
        """`deflated` is the compressed size, or 0 for a record that is stored as it is."""
        self._file, self.name, self._header, self.size, self._crc = file, name, header, size, crc
        self._deflated = deflated
        self._data: ByteSource | None = None
        # How many bytes from the start have been summed, and their CRC.
        self._checked = (0, 0)
        # By offset, the length and CRC of pieces further on, which threads have read out of order.
        self._later: dict[int, tuple[int, int]] | None = None

    @property
    def crc(self) -> int | None:
        return self._crc or None

    @property
    def packed_size(self) -> int:
        return self._deflated or self.size

    @property
    def is_remote(self) -> bool:
        return self._file.is_remote

    def read_into(self, offset: int, target: memoryview) -> None:
        if offset + len(target) > self.size:
            raise self._damaged(tr("its record {name} is shorter than what it holds", name=self.name))
        (self._data or self._located()).read_into(offset, target)
        if _summing.get():
            if 0 < (gap := offset - self._checked[0]) <= _GAP_BYTES:
                self.read(offset - gap, gap)
            self._sum(offset, target)

    def place(self) -> tuple[ByteSource, int] | None:
        return self._located().place()

    def expect(self, offset: int, size: int) -> None:
        self._located().expect(offset, size)

    def _located(self) -> ByteSource:
        """For one use: a short record comes along with its header, which saves a read."""
        if self._data:
            return self._data
        along = _HEADER_BYTES + self.size if self.size <= _SHORT_BYTES else 0
        head = self._file.read(self._header, max(LOCAL.size, min(along, self._file.size - self._header)))
        signature, *_, name_length, extra_length = LOCAL.unpack_from(head)
        if signature != SIGNATURE:
            raise self._damaged(tr("its record {name} is not where the index says", name=self.name))
        start = LOCAL.size + name_length + extra_length
        if not self._deflated and start + self.size <= len(head):
            return MemorySource(head[start : start + self.size])
        data = Slice(self._file, self._header + start, self.packed_size)
        if self._deflated:
            self._data = Inflated(data, self.size, tr("The compressed record {name}", name=self.name))
        else:
            self._data = data
        return self._data

    def _sum(self, offset: int, data: Buffer) -> None:
        done, running = self._checked
        if self._crc and offset <= done < offset + len(data):
            self._checked = offset + len(data), crc32(data[done - offset :], running)
        elif self._crc and offset > done and len(data) >= _PIECE_BYTES:
            self._later = later = self._later or {}
            later[offset] = len(data), crc32(data)

    def chunks(self) -> Iterator[Buffer]:
        offset = 0
        for chunk in super().chunks():
            self._sum(offset, chunk)
            offset += len(chunk)
            yield chunk
        self.verify()

    def verify(self) -> None:
        if not self._crc:
            self._file.verify()
            return
        offset, running = self._checked
        for start, (length, crc) in sorted((self._later or {}).copy().items()):
            if start >= offset:
                running = crc32_combine(self._summed_on(running, offset, start), crc, length)
                offset = start + length
        running = self._summed_on(running, offset, self.size)
        self._checked, self._later = (self.size, running), None
        if running != self._crc:
            raise self._damaged(tr("its record {name} does not match its checksum", name=self.name))

    def _summed_on(self, running: int, start: int, stop: int) -> int:
        if start < stop:
            for chunk in Slice(self._located(), start, stop - start).chunks():
                progress.check()
                running = crc32(chunk, running)
        return running

    def _damaged(self, cause: str) -> Damaged:
        return damaged(self._file.path.name, cause)


@contextmanager
def summing() -> Iterator[None]:
    """What this thread and its scans read is summed on the way, so `verify` need not read it again."""
    token = _summing.set(True)
    try:
        yield
    finally:
        _summing.reset(token)


class Listing(NamedTuple):
    members: dict[str, Member]
    comment: bytes


def list_archive(file: File, limit: int | None = None) -> Listing:
    """Its records, or only the first `limit`. Raises EOFError if the archive has no end."""
    directory, count, comment = _read_directory(file)
    members, at, room = {}, 0, file.size
    for _ in range(count)[:limit]:
        signature, flags, method, crc, packed, size, name_length, extra_length, comment_length, header = (
            _LISTED.unpack_from(directory, at)
        )
        if signature != LISTED_SIGNATURE:
            raise ValueError(tr("its zip index is garbled"))
        at += _LISTED.size + name_length
        name = directory[at - name_length : at].decode("utf-8", "replace")
        if FULL in (size, packed, header):
            size, packed, header = widened(directory[at : at + extra_length], size, packed, header)
        if "\\" in name:  # as PowerShell packs folders
            name = name.replace("\\", "/")
        if flags & _ENCRYPTED:
            raise Unsupported(
                tr("{file} is a zip archive with a password. Unpack it first.", file=file.path.name)
            )
        if method not in (STORED, DEFLATE):
            raise Unsupported(
                tr(
                    "{file} is compressed by a method other than deflate. Unpack it first.",
                    file=file.path.name,
                )
            )
        if header + packed > file.size or (size > packed * MAX_RATIO if method else size != packed):
            raise ValueError(tr("its record {name} does not fit in the file", name=name))
        room -= packed
        if room < 0:
            raise ValueError(tr("its records overlap"))
        if name in members:
            raise Unsupported(
                tr(
                    "{file} is a zip archive with two records called {name}, and programs differ in which "
                    "they read. Unpack it, and pack the one that you want.",
                    file=file.path.name,
                    name=name,
                )
            )
        members[name] = Member(file, name, header, size, crc, packed if method else 0)
        at += extra_length + comment_length
    return Listing(members, comment)


def _read_directory(file: File) -> tuple[bytes, int, bytes]:
    # Nearly every archive ends with no comment, and the shorter read matters over a network.
    for longest_comment in (1 << 10, MAX_COMMENT_BYTES):
        tail_size = min(file.size, longest_comment + END.size + LOCATOR64.size)
        tail = file.read(file.size - tail_size, tail_size)
        end = tail.rfind(END_SIGNATURE, 0, max(0, len(tail) - END.size + len(END_SIGNATURE)))
        if end >= LOCATOR64.size:
            break
    else:
        raise EOFError
    *_, count, size, start, _ = END.unpack_from(tail, end)
    stop = file.size - tail_size + end
    if tail.startswith(LOCATOR64_SIGNATURE, end - LOCATOR64.size):
        _, _, stop, _ = LOCATOR64.unpack_from(tail, end - LOCATOR64.size)
        if stop + END64.size > file.size:
            raise EOFError
        *_, count, size, start = END64.unpack(file.read(stop, END64.size))
    # Otherwise this is the end of an archive inside the file, or some tensor's bytes.
    if start + size != stop:
        raise EOFError
    if size > MAX_DIRECTORY_BYTES:
        raise PastLimit(tr("its list of records is larger than 512 MiB"))
    return bytes(file.read(start, size)), count, bytes(tail[end + END.size :])


def widened(extra: bytes | bytearray, *fields: int) -> list[int]:
    """Fields that overflowed 32 bits, from the zip64 extra field."""
    at = 0
    while True:
        extra_id, length = _EXTRA_HEADER.unpack_from(extra, at)
        at += _EXTRA_HEADER.size
        if extra_id == ZIP64_EXTRA:
            break
        at += length
    wide = list(struct.unpack_from(f"<{fields.count(FULL)}Q", extra, at))
    return [wide.pop(0) if field == FULL else field for field in fields]
