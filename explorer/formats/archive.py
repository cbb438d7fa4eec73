"""The zip container of torch files.

`zipfile` hides where a record's bytes lie, rejects torch's CRC of 0, and is five times slower to list.
"""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from zlib_ng.zlib_ng import crc32

from explorer.core import progress
from explorer.core.errors import PastLimit, Unreadable
from explorer.core.files import File
from explorer.core.source import CHUNK_BYTES, Buffer, ByteSource, Slice
from explorer.formats.inflate import MAX_RATIO, Inflated

SIGNATURE = b"PK\x03\x04"
ALIGNMENT = 64
MAX_DIRECTORY_BYTES = 512 << 20

_LOCAL = struct.Struct("<4s5H3L2H")
_CENTRAL = struct.Struct("<4s6H3L5H2L")
_LISTED = struct.Struct("<4s4x2H4x3L3H8xL")
_END = struct.Struct("<4s4H2LH")
_END64 = struct.Struct("<4sQ2H2L4Q")
_LOCATOR64 = struct.Struct("<4sLQL")
_FULL = 0xFFFFFFFF
_DEFLATE = 8
_VERSION = 45
_UTF8_WITH_DESCRIPTOR = 0x808
_DATE_1980 = 0x21
_ENCRYPTED, _HAS_DESCRIPTOR = 1, 8
_DESCRIPTOR = b"PK\x07\x08"
# An array's header, which was read on opening.
_GAP_BYTES = 16 << 10

_summing = ContextVar("summing", default=False)


class Member(ByteSource):
    """One record. Where its bytes start is known only from its local header, which is read on first use."""

    __slots__ = ("_checked", "_crc", "_data", "_deflated", "_file", "_header", "name")

    def __init__(self, file: File, name: str, header: int, size: int, crc: int, deflated: int) -> None:
        """`deflated` is the compressed size, or 0 for a record that is stored as it is."""
        self._file, self.name, self._header, self.size, self._crc = file, name, header, size, crc
        self._deflated = deflated
        self._data: ByteSource | None = None
        # How many bytes from the start have been summed, and their CRC.
        self._checked = (0, 0)

    @property
    def crc(self) -> int | None:
        return self._crc or None

    @property
    def packed_size(self) -> int:
        return self._deflated or self.size

    def read_into(self, offset: int, target: memoryview) -> None:
        if offset + len(target) > self.size:
            raise self._damaged("is shorter than what it holds")
        (self._data or self._located()).read_into(offset, target)
        if _summing.get():
            if 0 < (gap := offset - self._checked[0]) <= _GAP_BYTES:
                self.read(offset - gap, gap)
            self._sum(offset, target)

    def expect(self, offset: int, size: int) -> None:
        self._located().expect(offset, size)

    def _located(self) -> ByteSource:
        if self._data is None:
            signature, *_, name_length, extra_length = _LOCAL.unpack(
                self._file.read(self._header, _LOCAL.size)
            )
            if signature != SIGNATURE:
                raise self._damaged("is not where the index says")
            start = self._header + _LOCAL.size + name_length + extra_length
            data = Slice(self._file, start, self.packed_size)
            self._data = Inflated(data, self.size, self.name) if self._deflated else data
        return self._data

    def _sum(self, offset: int, data: Buffer) -> None:
        done, running = self._checked
        if self._crc and offset <= done < offset + len(data):
            self._checked = offset + len(data), crc32(data[done - offset :], running)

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
        offset = self._checked[0]
        for chunk in Slice(self, offset, self.size - offset).chunks() if offset < self.size else ():
            progress.check()
            self._sum(offset, chunk)
            offset += len(chunk)
        # Another thread may have set the sum back.
        if self._checked[0] < self.size:
            self.verify()
        elif self._checked[1] != self._crc:
            raise self._damaged("does not match its checksum")

    def _damaged(self, how: str) -> Unreadable:
        return Unreadable(
            f"{self._file.path.name} is damaged: its record {self.name} {how}. Copy or download it again."
        )


@contextmanager
def summing() -> Iterator[None]:
    """Records that this thread reads in order are summed on the way, so `verify` need not read them again."""
    token = _summing.set(True)
    try:
        yield
    finally:
        _summing.reset(token)


class Listing(NamedTuple):
    members: dict[str, Member]
    comment: bytes


def list_archive(file: File) -> Listing:
    """Raises EOFError if the archive has no end."""
    directory, count, comment = _read_directory(file)
    members, at, room = {}, 0, file.size
    for _ in range(count):
        signature, flags, method, crc, packed, size, name_length, extra_length, comment_length, header = (
            _LISTED.unpack_from(directory, at)
        )
        if signature != b"PK\x01\x02":
            raise ValueError("its zip index is garbled")
        at += _LISTED.size + name_length
        name = directory[at - name_length : at].decode("utf-8", "replace")
        if _FULL in (size, packed, header):
            size, packed, header = _widened(directory[at : at + extra_length], size, packed, header)
        if "\\" in name:  # as PowerShell packs folders
            name = name.replace("\\", "/")
        if flags & _ENCRYPTED:
            raise Unreadable(f"{file.path.name} is a zip archive with a password. Unpack it first.")
        if method not in (0, _DEFLATE):
            raise Unreadable(
                f"{file.path.name} is compressed by a method other than deflate. Unpack it first."
            )
        if header + packed > file.size or (size > packed * MAX_RATIO if method else size != packed):
            raise ValueError(f"its record {name} does not fit in the file")
        if (room := room - packed) < 0 or name in members:
            raise ValueError("its records overlap")
        members[name] = Member(file, name, header, size, crc, packed if method else 0)
        at += extra_length + comment_length
    return Listing(members, comment)


def _read_directory(file: File) -> tuple[bytearray, int, bytes]:
    # Nearly every archive ends with no comment, and the shorter read matters over a network.
    for longest_comment in (1 << 10, 0xFFFF):
        tail_size = min(file.size, longest_comment + _END.size + _LOCATOR64.size)
        tail = file.read(file.size - tail_size, tail_size)
        end = tail.rfind(b"PK\x05\x06", 0, max(0, len(tail) - _END.size + 4))
        if end >= _LOCATOR64.size:
            break
    else:
        raise EOFError
    *_, count, size, start, _ = _END.unpack_from(tail, end)
    stop = file.size - tail_size + end
    if tail.startswith(b"PK\x06\x07", end - _LOCATOR64.size):
        _, _, stop, _ = _LOCATOR64.unpack_from(tail, end - _LOCATOR64.size)
        if stop + _END64.size > file.size:
            raise EOFError
        *_, count, size, start = _END64.unpack(file.read(stop, _END64.size))
    # Otherwise this is the end of an archive inside the file, or some tensor's bytes.
    if start + size != stop:
        raise EOFError
    if size > MAX_DIRECTORY_BYTES:
        raise PastLimit("its list of records is larger than 512 MiB")
    return file.read(start, size), count, bytes(tail[end + _END.size :])


def walk(file: File, sizes: dict[str, int]) -> Iterator[Member]:
    """The records of an archive that has lost its index, from their local headers.

    torch writes a record's size after its data, so that is searched for unless `sizes` has it by then.
    Only a record in `sizes` is given when the file ends inside it, with the bytes that are left.
    """
    header = 0
    while header + _LOCAL.size <= file.size:
        progress.check()
        signature, _, flags, method, _, _, crc, packed, size, name_length, extra_length = _LOCAL.unpack(
            file.read(header, _LOCAL.size)
        )
        start = header + _LOCAL.size + name_length + extra_length
        if signature != SIGNATURE or start > file.size or method not in (0, _DEFLATE):
            return
        described = file.read(header + _LOCAL.size, name_length + extra_length)
        name = described[:name_length].decode("utf-8", "replace")
        known = None if method else sizes.get(name)
        if known is not None and start + known + 24 > file.size:
            whole = _descriptor(file, start, known)
            yield Member(file, name, header, min(known, file.size - start), whole[0] if whole else 0, 0)
            return
        if flags & _HAS_DESCRIPTOR:
            candidates = _descriptor_offsets(file, start) if known is None else [known]
            found = next(filter(None, (_descriptor(file, start, at) for at in candidates)), None)
            if found is None:
                return
            crc, packed, size, end = found
        else:
            if _FULL in (size, packed):
                size, packed = _widened(described[name_length:], size, packed)
            end = start + packed
        if end > file.size or (size > packed * MAX_RATIO if method else size != packed):
            return
        yield Member(file, name, header, size, crc, packed if method else 0)
        header = end


def _descriptor_offsets(file: File, start: int) -> Iterator[int]:
    position, length = start, 1 << 10
    while position < file.size:
        progress.check()
        window = file.read(position, min(length + 3, file.size - position))
        at = -1
        while (at := window.find(_DESCRIPTOR, at + 1)) >= 0:
            yield position + at - start
        position, length = position + length, min(4 * length, CHUNK_BYTES)


def _descriptor(file: File, start: int, packed: int) -> tuple[int, int, int, int] | None:
    """The CRC, both sizes and the end of a record, if a descriptor follows its first `packed` bytes."""
    at = min(start + packed, file.size)
    data = file.read(at, min(28, file.size - at))
    for layout in ("<4s3L", "<4sL2Q"):
        length = struct.calcsize(layout)
        if len(data) >= length and b"PK".startswith(data[length : length + 2]):
            signature, crc, stated, size = struct.unpack_from(layout, data)
            if (signature, stated) == (_DESCRIPTOR, packed) and (size or not packed):
                return crc, packed, size, at + length
    return None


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
            struct.pack("<4sL2Q" if large or size >= _FULL else "<4s3L", _DESCRIPTOR, checksum, size, size)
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
