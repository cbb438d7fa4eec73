"""What follows the end of a pickle or an array. Loaders never look at it."""

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr, tr_count
from explorer.core.source import ByteSource, Slice

_MAX_PADDING_BYTES = 1 << 16
REST_NAME = tr("the rest of the file")


class UnreadRest(Unread):
    """The bytes that follow a whole save in its own file. They may be another save."""

    __slots__ = ()


def rest_after(source: ByteSource, end: int) -> tuple[Unread, ...]:
    return tuple(map(UnreadRest._make, unread_after(source, end, REST_NAME)))


def unread_after(source: ByteSource, end: int, name: str) -> tuple[Unread, ...]:
    """Nothing if there is only padding, such as a newline."""
    size = source.size - end
    if size <= 0 or (size <= _MAX_PADDING_BYTES and not source.read(end, size).strip(b"\0\r\n ")):
        return ()
    reason = tr_count(
        "What was saved is followed by {count:,} byte that could not be read.",
        "What was saved is followed by {count:,} bytes that could not be read.",
        size,
    )
    return (Unread(name, reason, content=Slice(source, end, size)),)


def rest_of(checkpoint: Checkpoint) -> ByteSource | None:
    for one in checkpoint.unread:
        if isinstance(one, UnreadRest) and isinstance(one.content, ByteSource):
            return one.content
    return None
