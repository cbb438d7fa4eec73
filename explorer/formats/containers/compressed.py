"""A checkpoint of any format inside a gzip or zlib stream. It is inflated as it is read, never whole."""

from dataclasses import replace

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CutShort, PastLimit
from explorer.core.files import Embedded, File
from explorer.core.messages import tr
from explorer.formats import lookalikes
from explorer.formats.containers.specs import GZIP, ZLIB
from explorer.formats.failures import Damaged, NotACheckpoint, Unsupported
from explorer.formats.nesting import context
from explorer.formats.nesting.trailing import unread_after
from explorer.formats.registry import HEAD_BYTES, sniffed
from explorer.formats.spec import FormatSpec, Reader
from explorer.formats.zip import inflate


def read_gzip(file: File) -> Checkpoint:
    return _read(file, GZIP, inflate.GZIP)


def read_zlib(file: File) -> Checkpoint:
    return _read(file, ZLIB, inflate.ZLIB)


def _read(file: File, compression: FormatSpec, wrapping: int) -> Checkpoint:
    """Neither stream states its size, so this takes one pass over it, which also checks its checksum."""
    allowance = context.current().allowance
    stream = inflate.Inflated(file, 0, file.path.name, wrapping)
    read = _reader_for_content(file.path.name, stream, compression)
    end = stream.measure(allowance.unpacked_bytes + 1)
    allowance.unpacked_bytes -= stream.size
    if allowance.unpacked_bytes < 0:
        raise PastLimit(
            tr(
                "it unpacks to more than {size} GiB and {ratio} times its size. Unpack it first",
                size=context.SMALL_UNPACKED_BYTES >> 30,
                ratio=context.MAX_PACKING_RATIO,
            )
        )
    try:
        inner = read(Embedded(stream, file.path))
    except (CutShort, Damaged):
        if end.decompressor.eof:
            raise
        raise EOFError from None
    title = tr("{format}, in {compression}", format=inner.format.title, compression=compression.title)
    name_of_rest = tr("the bytes after the {compression} stream", compression=compression.title)
    return replace(
        inner,
        format=compression.identity._replace(
            title=title, framework=inner.format.framework, inner=inner.format
        ),
        files=(file,),
        cut_short=inner.cut_short or not end.decompressor.eof,
        unread=(*inner.unread, *unread_after(file, end.consumed, name_of_rest)),
    )


def _reader_for_content(name: str, stream: inflate.Inflated, compression: FormatSpec) -> Reader:
    # Text can start with zlib's two bytes, so such a file is not called damaged.
    is_whole = True
    try:
        is_whole = stream.measure(HEAD_BYTES).decompressor.eof
    except Damaged:
        if compression is GZIP:
            raise
    content = sniffed(bytes(stream.read(0, stream.size)))
    if content in (GZIP, ZLIB):
        raise Unsupported(tr("{name} is compressed twice. Unpack it once first.", name=name))
    if content and content.read:
        return content.read
    if compression is ZLIB:
        raise NotACheckpoint(lookalikes.unknown(name))
    if stream.size < HEAD_BYTES and not is_whole:
        raise EOFError
    raise NotACheckpoint(
        tr(
            "{name} is compressed with gzip, and what it holds is not a PyTorch, Paddle, safetensors or "
            "NumPy checkpoint.",
            name=name,
        )
    )
