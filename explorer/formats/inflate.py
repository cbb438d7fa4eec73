"""Random access to a deflated zip record."""

import os
import threading
from bisect import bisect_right
from functools import lru_cache
from typing import Any, NamedTuple

from zlib_ng import zlib_ng

from explorer.core.errors import Unreadable
from explorer.core.source import CHUNK_BYTES, ByteSource

_MAX_MARKS = 256
_FEED_BYTES = 128 << 10
# Deflate cannot do better than this.
MAX_RATIO = 1100


class _Mark(NamedTuple):
    inflated: int
    consumed: int
    decompressor: Any


@lru_cache(maxsize=8)
def _marks(token: bytes) -> tuple[threading.Lock, list[_Mark]]:
    """Places to resume from, kept for the records in use only: each holds 40 kB."""
    return threading.Lock(), [_Mark(0, 0, zlib_ng.decompressobj(-15))]


class Inflated(ByteSource):
    __slots__ = ("_name", "_packed", "_token")

    def __init__(self, packed: ByteSource, size: int, name: str) -> None:
        self._packed, self.size, self._name = packed, size, name
        # The same in every copy that is sent to another process, so that those share their marks.
        self._token = os.urandom(12)

    def read_into(self, offset: int, target: memoryview) -> None:
        lock, marks = _marks(self._token)
        with lock:
            at = bisect_right(marks, offset, key=lambda mark: mark.inflated) - 1
            position, consumed, decompressor = (
                marks[at].inflated,
                marks[at].consumed,
                marks[at].decompressor.copy(),
            )
            end = offset + len(target)
            while position < end:
                fed = self._packed.read(consumed, min(_FEED_BYTES, self._packed.size - consumed))
                try:
                    data = decompressor.decompress(
                        fed, min(CHUNK_BYTES, (offset if position < offset else end) - position)
                    )
                except zlib_ng.error:  # type: ignore[misc]
                    data = fed = bytearray()
                if not data and (not fed or decompressor.eof):
                    raise Unreadable(
                        f"The compressed record {self._name} is damaged. Copy or download the file again."
                    )
                if position >= offset:
                    target[position - offset : position - offset + len(data)] = data
                position, consumed = (
                    position + len(data),
                    consumed + len(fed) - len(decompressor.unconsumed_tail),
                )
                if position > marks[-1].inflated and (
                    position == end or position - marks[-1].inflated > self.size // _MAX_MARKS
                ):
                    # The last mark trails the reader until it is far enough from the one before.
                    if len(marks) > 1 and marks[-1].inflated - marks[-2].inflated < max(
                        CHUNK_BYTES, self.size // _MAX_MARKS
                    ):
                        marks.pop()
                    marks.append(_Mark(position, consumed, decompressor.copy()))
