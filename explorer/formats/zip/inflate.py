"""Random access to deflated bytes: a zip record, or a gzip or zlib stream."""

from __future__ import annotations

import threading
from bisect import bisect_right
from collections import deque
from operator import attrgetter
from typing import Any

from zlib_ng import zlib_ng

from explorer.core import progress
from explorer.core.messages import tr
from explorer.core.recent import Recent, Token
from explorer.core.source import CHUNK_BYTES, ByteSource
from explorer.formats.failures import Damaged

# What zlib's `wbits` is for each wrapping.
RAW, ZLIB, GZIP = -15, 15, 31
GZIP_SIGNATURE = b"\x1f\x8b\x08"
# One for each of four levels of compression.
ZLIB_SIGNATURES = (b"x\x01", b"x\x5e", b"x\x9c", b"x\xda")
# Deflate cannot do better than this.
MAX_RATIO = 1100

_MAX_MARKS = 256
_MIN_MARK_SPACING = 256 << 10
# Two for each thread of a scan, and as many to spare.
_MAX_CURSORS = 16
_MIN_FEED_BYTES, _MAX_FEED_BYTES = 8 << 10, 64 << 10
_POSITION = attrgetter("position")


class Cursor:
    """A place in the stream. It holds about 100 kB."""

    def __init__(self, position: int, consumed: int, decompressor: Any) -> None:
        self.position, self.consumed, self.decompressor = position, consumed, decompressor

    def copy(self) -> Cursor:
        return Cursor(self.position, self.consumed, self.decompressor.copy())


class _Places:
    """Where inflating can resume: marks spread over the stream, and both ends of the latest reads."""

    def __init__(self, wrapping: int) -> None:
        self.lock = threading.Lock()
        self.cursors: deque[Cursor] = deque(maxlen=_MAX_CURSORS)
        self._marks = [Cursor(0, 0, zlib_ng.decompressobj(wrapping))]
        self._spacing = _MIN_MARK_SPACING

    def before(self, offset: int) -> Cursor:
        mark = self._marks[bisect_right(self._marks, offset, key=_POSITION) - 1]
        return max([mark, *(one for one in self.cursors if one.position <= offset)], key=_POSITION).copy()

    def passing(self, cursor: Cursor) -> None:
        if cursor.position >= self._marks[-1].position + self._spacing:
            self._marks.append(cursor.copy())
        if len(self._marks) > _MAX_MARKS:
            self._marks = self._marks[::2]
            self._spacing = self._marks[1].position


_places: Recent[Token, _Places] = Recent(8)


class Inflated(ByteSource):
    __slots__ = ("_name", "_packed", "_token", "_wrapping")

    def __init__(self, packed: ByteSource, size: int, name: str, wrapping: int = RAW) -> None:
        """`name` is a noun phrase that can start a sentence."""
        self._packed, self.size, self._name, self._wrapping = packed, size, name, wrapping
        self._token = Token()

    @property
    def is_remote(self) -> bool:
        return self._packed.is_remote

    def read_into(self, offset: int, target: memoryview) -> None:
        # A short record needs no places to resume from, and there may be very many.
        if self.size <= _MIN_FEED_BYTES:
            self._fill(Cursor(0, 0, zlib_ng.decompressobj(self._wrapping)), offset, target, None)
            return
        places = self._known_places()
        with places.lock:
            cursor = places.before(offset)
        self._advance(cursor, offset, places)
        start = cursor.copy()
        self._fill(cursor, offset, target, places)
        with places.lock:
            places.cursors += (start, cursor)

    def measure(self, limit: int) -> Cursor:
        """For a stream that does not state its size: inflates up to `limit` bytes, and takes that size.

        The stream's own checksum is checked if its end is reached.
        """
        places = self._known_places()
        cursor = places.before(self.size)
        self._advance(cursor, limit, places)
        self.size = cursor.position
        return cursor

    def _known_places(self) -> _Places:
        return _places.get(self._token, lambda: _Places(self._wrapping))

    def _fill(self, cursor: Cursor, offset: int, target: memoryview, places: _Places | None) -> None:
        self._advance(cursor, offset, places)
        self._advance(cursor, offset + len(target), places, target)
        if cursor.position < offset + len(target):
            raise self._damaged()

    def _advance(
        self, cursor: Cursor, stop: int, places: _Places | None, target: memoryview | None = None
    ) -> None:
        """To `stop`, or to the end of the stream if that comes first."""
        start = cursor.position
        while cursor.position < stop and (data := self._next(cursor, stop - cursor.position)):
            if target is not None:
                target[cursor.position - start : cursor.position - start + len(data)] = data
            cursor.position += len(data)
            if places:
                with places.lock:
                    places.passing(cursor)

    def _next(self, cursor: Cursor, wanted: int) -> bytes:
        feed_bytes = max(_MIN_FEED_BYTES, min(wanted, _MAX_FEED_BYTES))
        while True:
            progress.check()
            fed = self._packed.read(cursor.consumed, min(feed_bytes, self._packed.size - cursor.consumed))
            if cursor.decompressor.eof:
                # A gzip file may be several streams, one after the other.
                if self._wrapping != GZIP or not fed.startswith(GZIP_SIGNATURE):
                    return b""
                cursor.decompressor = zlib_ng.decompressobj(GZIP)
            decompressor = cursor.decompressor
            try:
                data: bytes = decompressor.decompress(fed, min(wanted, CHUNK_BYTES))
            except zlib_ng.error:  # type: ignore[misc]
                raise self._damaged() from None
            unused = decompressor.unused_data if decompressor.eof else decompressor.unconsumed_tail
            cursor.consumed += len(fed) - len(unused)
            if data or not fed:
                return data

    def _damaged(self) -> Damaged:
        return Damaged(
            tr("{name} is damaged: it cannot be unpacked. Copy or download the file again.", name=self._name)
        )
