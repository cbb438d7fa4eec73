"""Finds the records of a zip that has lost its end."""

import struct
from collections.abc import Iterator

from explorer.core import progress
from explorer.core.files import File
from explorer.core.source import CHUNK_BYTES
from explorer.formats.zip.archive import DEFLATE, DESCRIPTOR, FULL, LOCAL, SIGNATURE, STORED, Member, widened
from explorer.formats.zip.inflate import MAX_RATIO

# Among a record's flags.
_HAS_DESCRIPTOR = 8
_LONGEST_DESCRIPTOR = 24


def walk(file: File, sizes: dict[str, int]) -> Iterator[Member]:
    """The records of an archive that has lost its index, from their local headers.

    torch writes a record's size after its data, so that is searched for unless `sizes` has it by then.
    Only a record in `sizes` is given when the file ends inside it, with the bytes that are left.
    """
    header = 0
    while header + LOCAL.size <= file.size:
        progress.check()
        signature, _, flags, method, _, _, crc, packed, size, name_length, extra_length = LOCAL.unpack(
            file.read(header, LOCAL.size)
        )
        start = header + LOCAL.size + name_length + extra_length
        if signature != SIGNATURE or start > file.size or method not in (STORED, DEFLATE):
            return
        described = file.read(header + LOCAL.size, name_length + extra_length)
        name = described[:name_length].decode("utf-8", "replace")
        known = None if method else sizes.get(name)
        if known is not None and start + known + _LONGEST_DESCRIPTOR > file.size:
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
            if FULL in (size, packed):
                size, packed = widened(described[name_length:], size, packed)
            end = start + packed
        if end > file.size or (size > packed * MAX_RATIO if method else size != packed):
            return
        yield Member(file, name, header, size, crc, packed if method else 0)
        header = end


def _descriptor_offsets(file: File, start: int) -> Iterator[int]:
    position, length = start, 1 << 10
    while position < file.size:
        progress.check()
        window = file.read(position, min(length + len(DESCRIPTOR) - 1, file.size - position))
        at = -1
        while (at := window.find(DESCRIPTOR, at + 1)) >= 0:
            yield position + at - start
        position, length = position + length, min(4 * length, CHUNK_BYTES)


def _descriptor(file: File, start: int, packed: int) -> tuple[int, int, int, int] | None:
    """The CRC, both sizes and the end of a record, if a descriptor follows its first `packed` bytes."""
    at = min(start + packed, file.size)
    data = file.read(at, min(_LONGEST_DESCRIPTOR + len(SIGNATURE), file.size - at))
    for fields in ("<4s3L", "<4sL2Q"):
        length = struct.calcsize(fields)
        if len(data) >= length and b"PK".startswith(data[length : length + 2]):
            signature, crc, stated, size = struct.unpack_from(fields, data)
            if (signature, stated) == (DESCRIPTOR, packed) and (size or not packed):
                return crc, packed, size, at + length
    return None
