"""Writes the zip container of torch and .npz files."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from zlib_ng.zlib_ng import crc32

from explorer.core.cloning import cloned, padding_for
from explorer.core.source import Buffer, ByteSource
from explorer.formats.zip.archive import (
    DESCRIPTOR,
    END,
    END64,
    END64_SIGNATURE,
    END_SIGNATURE,
    FULL,
    LISTED_SIGNATURE,
    LOCAL,
    LOCATOR64,
    LOCATOR64_SIGNATURE,
    SIGNATURE,
    STORED,
    ZIP64_EXTRA,
)

ALIGNMENT = 64
_CENTRAL = struct.Struct("<4s6H3L5H2L")
_VERSION = 45
_UTF8_WITH_DESCRIPTOR = 0x808
_MIDNIGHT, _DATE_1980 = 0, 0x21
# The zip64 end states its own size, less its signature and that field.
_END64_REMAINDER = END64.size - 12
_MAX_SHORT_COUNT = 0xFFFF


class ArchiveWriter:
    """Writes uncompressed, aligned records in one pass, as `torch.load(mmap=True)` needs them."""

    def __init__(self, write: Callable[[Buffer], None]) -> None:
        self._write = write
        self._position = 0
        self._directory = bytearray()
        self._count = 0

    def copy(self, name: str, source: ByteSource, size: int) -> None:
        """A record whose checksum is known is not summed again, and can be cloned."""
        with self.member(name, size, source if source.crc else None) as write:
            if source.crc and cloned(source, self._write):
                self._position += source.size
            else:
                for chunk in source.chunks():
                    write(chunk)

    @contextmanager
    def member(
        self, name: str, size: int = 0, copy_of: ByteSource | None = None
    ) -> Iterator[Callable[[Buffer], None]]:
        """Yields the function that writes the record."""
        crc = copy_of.crc if copy_of else None
        encoded, header = name.encode(), self._position
        extra = struct.pack("<2H2Q", ZIP64_EXTRA, 16, 0, 0) if size >= FULL else b""
        # torch pads with an extra field of its own, whose id and length take four bytes.
        length = LOCAL.size + len(encoded) + len(extra) + 4
        padding = padding_for(copy_of, self._write, length) if copy_of else None
        if padding is None or (header + length + padding) % ALIGNMENT:
            padding = -(header + length) % ALIGNMENT
        extra += b"FB" + padding.to_bytes(2, "little") + b"Z" * padding
        common = (_VERSION, _UTF8_WITH_DESCRIPTOR, STORED, _MIDNIGHT, _DATE_1980)
        self._emit(LOCAL.pack(SIGNATURE, *common, 0, 0, 0, len(encoded), len(extra)) + encoded + extra)
        start, running, large = self._position, 0, size >= FULL

        def write(chunk: Buffer) -> None:
            nonlocal running
            if crc is None:
                running = crc32(chunk, running)
            self._emit(chunk)

        yield write
        size, checksum = self._position - start, running if crc is None else crc
        self._emit(
            struct.pack("<4sL2Q" if large or size >= FULL else "<4s3L", DESCRIPTOR, checksum, size, size)
        )
        wide = [field for field in (size, size, header) if field >= FULL]
        extra = struct.pack(f"<2H{len(wide)}Q", ZIP64_EXTRA, 8 * len(wide), *wide) if wide else b""
        sizes = (checksum, min(size, FULL), min(size, FULL), len(encoded), len(extra))
        self._directory += _CENTRAL.pack(
            LISTED_SIGNATURE, _VERSION, *common, *sizes, 0, 0, 0, 0, min(header, FULL)
        )
        self._directory += encoded + extra
        self._count += 1

    def finish(self, comment: bytes = b"") -> None:
        start, size, count = self._position, len(self._directory), self._count
        self._emit(self._directory)
        self._emit(
            END64.pack(END64_SIGNATURE, _END64_REMAINDER, _VERSION, _VERSION, 0, 0, count, count, size, start)
        )
        self._emit(LOCATOR64.pack(LOCATOR64_SIGNATURE, 0, start + size, 1))
        short_count = min(count, _MAX_SHORT_COUNT)
        self._emit(
            END.pack(
                END_SIGNATURE,
                0,
                0,
                short_count,
                short_count,
                min(size, FULL),
                min(start, FULL),
                len(comment),
            )
            + comment
        )

    def _emit(self, data: Buffer) -> None:
        self._write(data)
        self._position += len(data)
