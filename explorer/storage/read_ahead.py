"""Reads a remote file through the cache, with the ranges that come next already in flight."""

import os
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from contextvars import copy_context
from functools import cache

from explorer.storage import retries
from explorer.storage.range_cache import CachedRange, RangeCache, Stream

SMALLEST_FETCH = 4 << 10
_LARGEST_FETCH = 2 << 20
# For all streams together.
_MOST_AHEAD = 24 << 20
_CACHE_BYTES = 64 << 20
# A request takes about as long as receiving this much.
_REQUEST_BYTES = 256 << 10
# Opening any file takes a few requests.
_FREE_REQUESTS = 16

# Takes a start, a stop, and whether to try again after a failure. Gives at least one byte, or raises.
Fetch = Callable[[int, int, bool], bytes]


@cache
def _cache_of(process: int) -> RangeCache:
    """One for all files, so that many shards take no more memory. What is in flight never reaches a fork."""
    return RangeCache(_CACHE_BYTES, most_ranges=256)


class ReadAhead:
    """A reader fetches the range that it lacks itself, so retries, errors and cancelling stay on its thread.

    What is fetched ahead gets one try, and is left to the reader if that fails.
    """

    def __init__(self, file: Hashable, size: int, head: bytes) -> None:
        self._file, self._size = file, size
        self._misses = 0
        # It shrinks while the server turns requests away.
        self._allowed_ahead = _MOST_AHEAD
        self.expected = range(0)
        self._cache.fill(self._cache.add(CachedRange(file, 0, len(head), was_read=True)), head)

    @property
    def _cache(self) -> RangeCache:
        return _cache_of(os.getpid())

    def forget(self) -> None:
        self._cache.forget(self._file)

    def read_into(self, offset: int, target: memoryview, fetch: Fetch) -> None:
        while target:
            held = self._range_at(range(offset, offset + len(target)), fetch)
            part = memoryview(retries.result_of(held.data))[offset - held.start :][: len(target)]
            target[: len(part)] = part
            held.stream.bytes_read += len(part)
            target, offset = target[len(part) :], offset + len(part)
            held.was_read_to_end |= offset == held.stop

    def _range_at(self, wanted: range, fetch: Fetch) -> CachedRange:
        with self._cache.lock:
            held = self._cache.holding(self._file, wanted.start)
            if held and held.was_read:
                return held
            current = held or self._add_missing(wanted)
            current.was_read = True
            ahead = self._add_ahead(current, wanted)
        for one in ahead:
            arguments = (self._try_to_fill, one, fetch)
            threading.Thread(target=copy_context().run, args=arguments, daemon=True, name="remote").start()
        if not held:
            self._fill(current, fetch, persist=True)
        return current

    def _add_missing(self, wanted: range) -> CachedRange:
        self._misses += 1
        self._cache.need_again(self._file, wanted.start)
        stream = self._cache.stream_at(self._file, wanted.start)
        stop = max(wanted.start + SMALLEST_FETCH, wanted.stop + self._guess(stream, wanted))
        gap, *_ = self._cache.missing(self._file, range(wanted.start, min(stop, self._size)))
        return self._add(gap[:_LARGEST_FETCH], stream)

    def _add_ahead(self, current: CachedRange, wanted: range) -> list[CachedRange]:
        stream = current.stream
        share = min(self._allowed_ahead, _MOST_AHEAD // len(self._cache.streams_ahead() | {stream}))
        reach = min(wanted.stop + self._guess(stream, wanted), current.stop + share)
        if self._is_worth_fetching_whole():
            span = range(self._size)
        else:
            span = range(current.stop, min(reach, self._size))
        return [
            self._add(gap[start : start + _LARGEST_FETCH], stream)
            for gap in self._cache.missing(self._file, span)
            for start in range(0, len(gap), _LARGEST_FETCH)
        ]

    def _add(self, span: range, stream: Stream) -> CachedRange:
        return self._cache.add(CachedRange(self._file, span.start, span.stop, stream))

    def _guess(self, stream: Stream, wanted: range) -> int:
        """How much is likely to be read after `wanted`. The longer a stream has run, the more."""
        expected, run, certain = self.expected, stream.bytes_read, 0
        if wanted.start in expected:
            # Reading one tensor to its end does not show that its neighbour comes next.
            run -= wanted.start - expected.start
            certain = expected.stop - wanted.stop
        return max(0, certain, 4 * run)

    def _is_worth_fetching_whole(self) -> bool:
        """For a small file that is read in no order, once its requests have cost as much as all of it."""
        has_paid = (self._misses - _FREE_REQUESTS) * _REQUEST_BYTES > self._size
        if has_paid and self._size <= _MOST_AHEAD:
            self._misses = 0
            return True
        return False

    def _try_to_fill(self, waiting: CachedRange, fetch: Fetch) -> None:
        with suppress(Exception):
            self._fill(waiting, fetch, persist=False)

    def _fill(self, waiting: CachedRange, fetch: Fetch, persist: bool) -> None:
        data = b""
        try:
            data = fetch(waiting.start, waiting.stop, persist)
        finally:
            allowed = self._allowed_ahead + len(data) // 8 if data else self._allowed_ahead // 2
            self._allowed_ahead = min(allowed, _MOST_AHEAD)
            self._cache.fill(waiting, data)
