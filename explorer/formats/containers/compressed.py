"""A checkpoint of any format inside a gzip or zlib stream. It is inflated as it is read, never whole."""

from dataclasses import replace

from explorer.core.checkpoint import Checkpoint, Format
from explorer.core.errors import CutShort, PastLimit
from explorer.core.files import Embedded, File
from explorer.formats import detect, lookalikes
from explorer.formats.containers import opening
from explorer.formats.containers.trailing import rest_after
from explorer.formats.failures import Damaged, NotACheckpoint, Unsupported
from explorer.formats.zip.inflate import GZIP, GZIP_SIGNATURE, ZLIB, Inflated


def read_compressed(file: File) -> Checkpoint:
    """Neither stream states its size, so this takes one pass over it, which also checks its checksum."""
    name, allowance = file.path.name, opening.current().allowance
    kind, wrapping = ("gzip", GZIP) if detect.head_of(file).startswith(GZIP_SIGNATURE) else ("zlib", ZLIB)
    stream = Inflated(file, 0, name, wrapping)
    read = _reader_for_content(file, stream, kind)
    end = stream.measure(allowance.unpacked_bytes + 1)
    allowance.unpacked_bytes -= stream.size
    if allowance.unpacked_bytes < 0:
        raise PastLimit(
            f"it unpacks to more than {opening.SMALL_UNPACKED_BYTES >> 30} GiB and "
            f"{opening.MAX_PACKING_RATIO} times its size. Unpack it first"
        )
    try:
        inner = read(Embedded(stream, file.path))
    except (CutShort, Damaged):
        if end.decompressor.eof:
            raise
        raise EOFError from None
    return replace(
        inner,
        format=Format(kind, f"{inner.format.title}, in {kind}", inner.format.framework),
        files=(file,),
        cut_short=inner.cut_short or not end.decompressor.eof,
        unread=(*inner.unread, *rest_after(file, end.consumed, f"the bytes after the {kind} stream")),
    )


def _reader_for_content(file: File, stream: Inflated, kind: str) -> detect.Reader:
    name = file.path.name
    is_whole = True
    try:
        is_whole = stream.measure(detect.HEAD_BYTES).decompressor.eof
    except Damaged:
        if kind == "gzip":
            raise
    read = detect.reader_for(bytes(stream.read(0, stream.size)))
    if read is detect.read_compressed:
        raise Unsupported(f"{name} is compressed twice. Unpack it once first.")
    if read:
        return read
    if kind == "zlib":  # text can start with its two bytes
        raise NotACheckpoint(f"{name} {lookalikes.UNKNOWN}")
    if stream.size < detect.HEAD_BYTES and not is_whole:
        raise EOFError
    raise NotACheckpoint(f"{name} is compressed with gzip, and what it holds {lookalikes.UNKNOWN}")
