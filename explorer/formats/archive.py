"""The zip container of torch files.

`zipfile` hides where a record's bytes lie, rejects torch's CRC of 0, and is five times slower to list.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from zlib_ng.zlib_ng import crc32

from explorer.core.errors import Unreadable
from explorer.core.source import Buffer, ByteSource, FileSource, Slice
from explorer.formats.inflate import MAX_RATIO, Inflated

SIGNATURE = b"PK\x03\x04"
ALIGNMENT = 64

_LOCAL = struct.Struct("<4s5H3L2H")
_CENTRAL = struct.Struct("<4s6H3L5H2L")
_LISTED = struct.Struct("<4s6xH4x3L3H8xL")
_END = struct.Struct("<4s4H2LH")
_END64 = struct.Struct("<4sQ2H2L4Q")
_LOCATOR64 = struct.Struct("<4sLQL")
_FULL = 0xFFFFFFFF
_DEFLATE = 8
_VERSION = 45
_UTF8_WITH_DESCRIPTOR = 0x808
_DATE_1980 = 0x21


class Member(ByteSource):
    """One record. Where its bytes start is known only from its local header, which is read on first use."""

    __slots__ = ("_crc", "_data", "_deflated", "_file", "_header", "name")

    def __init__(self, file: FileSource, name: str, header: int, size: int, crc: int, deflated: int) -> None:
        """`deflated` is the compressed size, or 0 for a record that is stored as it is."""
        self._file, self.name, self._header, self.size, self._crc = file, name, header, size, crc
        self._deflated = deflated
        self._data: ByteSource | None = None

    @property
    def crc(self) -> int | None:
        return self._crc or None

    def read_into(self, offset: int, target: memoryview) -> None:
        if self._data is None:
            signature, *_, name_length, extra_length = _LOCAL.unpack(
                self._file.read(self._header, _LOCAL.size)
            )
            if signature != SIGNATURE:
                raise self._damaged("is not where the index says")
            start = self._header + _LOCAL.size + name_length + extra_length
            data = Slice(self._file, start, self._deflated or self.size)
            self._data = Inflated(data, self.size, self.name) if self._deflated else data
        self._data.read_into(offset, target)

    def chunks(self) -> Iterator[Buffer]:
        running = 0
        for chunk in super().chunks():
            running = crc32(chunk, running)
            yield chunk
        if self._crc and running != self._crc:
            raise self._damaged("does not match its checksum")

    def verify(self) -> None:
        for _ in self.chunks() if self._crc else ():
            pass

    def _damaged(self, how: str) -> Unreadable:
        return Unreadable(
            f"{self._file.path.name} is damaged: its record {self.name} {how}. Copy or download it again."
        )


class Listing(NamedTuple):
    members: dict[str, Member]
    comment: bytes


def list_archive(file: FileSource) -> Listing:
    """Raises EOFError if the archive has no end."""
    directory, count, comment = _read_directory(file)
    members, at = {}, 0
    for _ in range(count):
        signature, method, crc, packed, size, name_length, extra_length, comment_length, header = (
            _LISTED.unpack_from(directory, at)
        )
        if signature != b"PK\x01\x02":
            raise ValueError("its zip index is garbled")
        at += _LISTED.size + name_length
        name = directory[at - name_length : at].decode("utf-8", "replace")
        if _FULL in (size, packed, header):
            size, packed, header = _widened(directory[at : at + extra_length], size, packed, header)
        if method not in (0, _DEFLATE):
            raise Unreadable(
                f"{file.path.name} is compressed by a method other than deflate. Unpack it first."
            )
        if header + packed > file.size or (size > packed * MAX_RATIO if method else size != packed):
            raise ValueError(f"its record {name} does not fit in the file")
        members[name] = Member(file, name, header, size, crc, packed if method else 0)
        at += extra_length + comment_length
    return Listing(members, comment)


def _read_directory(file: FileSource) -> tuple[bytearray, int, bytes]:
    tail_size = min(file.size, 0xFFFF + _END.size + _LOCATOR64.size)
    tail = file.read(file.size - tail_size, tail_size)
    end = tail.rfind(b"PK\x05\x06", 0, len(tail) - _END.size + 4)
    if end < 0:
        raise EOFError
    *_, count, size, start, _ = _END.unpack_from(tail, end)
    if end >= _LOCATOR64.size and tail.startswith(b"PK\x06\x07", end - _LOCATOR64.size):
        _, _, end64, _ = _LOCATOR64.unpack_from(tail, end - _LOCATOR64.size)
        *_, count, size, start = _END64.unpack(file.read(end64, _END64.size))
    if start + size > file.size:
        raise EOFError
    return file.read(start, size), count, bytes(tail[end + _END.size :])


def _widened(extra: bytearray, *fields: int) -> list[int]:
    """Fields that overflowed 32 bits, from the zip64 extra field."""
    at = 0
    while (header := struct.unpack_from("<2H", extra, at))[0] != 1:
        at += 4 + header[1]
    wide = list(struct.unpack_from(f"<{fields.count(_FULL)}Q", extra, at + 4))
    return [wide.pop(0) if field == _FULL else field for field in fields]


class ArchiveWriter:
    """Writes uncompressed, aligned records in one pass, as `torch.load(mmap=True)` needs them."""

    def __init__(self, write: Callable[[Buffer], None]) -> None:
        self._write = write
        self._position = 0
        self._directory = bytearray()
        self._count = 0

    @contextmanager
    def member(self, name: str, size: int = 0, crc: int | None = None) -> Iterator[Callable[[Buffer], None]]:
        """Yields the function that writes the record. A `crc` that is already known is not computed again."""
        encoded, header = name.encode(), self._position
        extra = struct.pack("<2H2Q", 1, 16, 0, 0) if size >= _FULL else b""
        padding = -(header + _LOCAL.size + len(encoded) + len(extra) + 4) % ALIGNMENT
        extra += b"FB" + padding.to_bytes(2, "little") + b"Z" * padding
        common = (_VERSION, _UTF8_WITH_DESCRIPTOR, 0, 0, _DATE_1980)
        self._emit(_LOCAL.pack(SIGNATURE, *common, 0, 0, 0, len(encoded), len(extra)) + encoded + extra)
        start, running, large = self._position, 0, size >= _FULL

        def write(chunk: Buffer) -> None:
            nonlocal running
            if crc is None:
                running = crc32(chunk, running)
            self._emit(chunk)

        yield write
        size, checksum = self._position - start, running if crc is None else crc
        self._emit(
            struct.pack("<4sL2Q" if large or size >= _FULL else "<4s3L", b"PK\x07\x08", checksum, size, size)
        )
        wide = [field for field in (size, size, header) if field >= _FULL]
        extra = struct.pack(f"<2H{len(wide)}Q", 1, 8 * len(wide), *wide) if wide else b""
        sizes = (checksum, min(size, _FULL), min(size, _FULL), len(encoded), len(extra))
        self._directory += _CENTRAL.pack(
            b"PK\x01\x02", _VERSION, *common, *sizes, 0, 0, 0, 0, min(header, _FULL)
        )
        self._directory += encoded + extra
        self._count += 1

    def finish(self, comment: bytes = b"") -> None:
        start, size, count = self._position, len(self._directory), self._count
        self._emit(self._directory)
        self._emit(_END64.pack(b"PK\x06\x06", 44, _VERSION, _VERSION, 0, 0, count, count, size, start))
        self._emit(_LOCATOR64.pack(b"PK\x06\x07", 0, start + size, 1))
        short_count = min(count, 0xFFFF)
        self._emit(
            _END.pack(
                b"PK\x05\x06",
                0,
                0,
                short_count,
                short_count,
                min(size, _FULL),
                min(start, _FULL),
                len(comment),
            )
            + comment
        )

    def _emit(self, data: Buffer) -> None:
        self._write(data)
        self._position += len(data)
