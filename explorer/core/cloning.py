"""Lets a writer share a source's blocks with its output, where the file system has clones.

Only whole blocks are shared, so the bytes must start as far into a block as they do in their own file.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

from explorer.core.source import Buffer, ByteSource

BLOCK_BYTES = 4 << 10
# Less is copied as quickly, and would grow noticeably by its padding.
SMALLEST_CLONE = 512 << 10


class CloningWrite(ABC):
    """A `Write` that goes straight to a file, of which `position` bytes are written."""

    position: int

    @abstractmethod
    def __call__(self, data: Buffer, /) -> None: ...

    @abstractmethod
    def clonable_start(self, source: ByteSource) -> int | None:
        """Where the source starts in its file, if that file's blocks can be shared with this one."""

    @abstractmethod
    def clone(self, source: ByteSource) -> bool:
        """Appends the source. False, with nothing written, if it has to be copied."""


def padding_for(source: ByteSource, write: Callable[[Buffer], None], after: int) -> int | None:
    """How many bytes must be added, besides `after`, to clone the source. None if it cannot be cloned."""
    if not isinstance(write, CloningWrite) or (start := write.clonable_start(source)) is None:
        return None
    return (start - write.position - after) % BLOCK_BYTES


def cloned(source: ByteSource, write: Callable[[Buffer], None]) -> bool:
    return isinstance(write, CloningWrite) and write.clone(source)
