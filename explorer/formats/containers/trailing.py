"""What follows the end of a pickle or an array. Loaders never look at it."""

from explorer.core.account import Unread
from explorer.core.source import ByteSource, Slice
from explorer.core.text import counted

REST = "the rest of the file"
_MAX_PADDING_BYTES = 1 << 16


def rest_after(source: ByteSource, end: int, name: str = REST) -> tuple[Unread, ...]:
    """Nothing if there is only padding, such as a newline."""
    size = source.size - end
    if size <= 0 or (size <= _MAX_PADDING_BYTES and not source.read(end, size).strip(b"\0\r\n ")):
        return ()
    reason = f"What was saved is followed by {counted(size, 'byte')} that could not be read."
    return (Unread(name, reason, content=Slice(source, end, size)),)
