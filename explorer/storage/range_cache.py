"""The ranges of remote files that were used last, and those that are on their way."""

import threading
from collections import deque
from collections.abc import Hashable
from concurrent.futures import Future
from dataclasses import dataclass, field

# A read this soon after a range carries on from it: records have headers between them.
_GAP_BYTES = 64 << 10


@dataclass(eq=False)
class Stream:
    """Reads that follow each other through a file."""

    bytes_read: int = 0


@dataclass(eq=False)
class CachedRange:
    file: Hashable
    start: int
    stop: int
    stream: Stream = field(default_factory=Stream)
    # It may turn out shorter than the range, and is empty if the fetch failed.
    data: Future[bytes] = field(default_factory=Future)
    was_read: bool = False
    was_read_to_end: bool = False
    # How many bytes the cache had taken in before it.
    added_at: int = 0


class RangeCache:
    """Hold `lock` from finding that a range is missing until it is added, so that it is fetched once."""

    def __init__(self, most_bytes: int, most_ranges: int) -> None:
        self._most_bytes = most_bytes
        self._most_ranges = most_ranges
        # The most recently used is last.
        self._ranges: list[CachedRange] = []
        # Ranges that were read and have been dropped since. One thread of a scan must not fetch ahead into
        # what another has finished with.
        self._finished: deque[tuple[Hashable, range]] = deque(maxlen=most_ranges)
        self._bytes_added = 0
        self.lock = threading.RLock()

    def holding(self, file: Hashable, offset: int) -> CachedRange | None:
        with self.lock:
            for position in reversed(range(len(self._ranges))):
                one = self._ranges[position]
                if one.start <= offset < one.stop and one.file == file:
                    self._ranges.append(self._ranges.pop(position))
                    return one
        return None

    def stream_at(self, file: Hashable, offset: int) -> Stream:
        """The stream that a read at `offset` carries on, or a new one."""
        with self.lock:
            before = (one for one in reversed(self._ranges) if 0 <= offset - one.stop <= _GAP_BYTES)
            return next((one.stream for one in before if one.file == file), Stream())

    def streams_ahead(self) -> set[Stream]:
        """Those for which something has been fetched that they have yet to read."""
        with self.lock:
            return {one.stream for one in self._ranges if not one.was_read and not self._is_stale(one)}

    def missing(self, file: Hashable, wanted: range) -> list[range]:
        """The parts that are neither here nor finished with."""
        with self.lock:
            known = [range(one.start, one.stop) for one in self._ranges if one.file == file]
            known += [span for owner, span in self._finished if owner == file]
        gaps, offset = [], wanted.start
        for span in sorted(known, key=lambda span: span.start):
            gaps.append(range(offset, min(span.start, wanted.stop)))
            offset = max(offset, span.stop)
        return [gap for gap in (*gaps, range(offset, wanted.stop)) if gap]

    def need_again(self, file: Hashable, offset: int) -> None:
        """If `offset` had been finished with, another pass over the file has begun."""
        with self.lock:
            if any(offset in span and owner == file for owner, span in self._finished):
                others = [entry for entry in self._finished if entry[0] != file]
                self._finished = deque(others, self._finished.maxlen)

    def add(self, added: CachedRange) -> CachedRange:
        with self.lock:
            added.added_at = self._bytes_added
            self._bytes_added += added.stop - added.start
            self._ranges.append(added)
            held = sum(one.stop - one.start for one in self._ranges)
            while len(self._ranges) > self._most_ranges or held > self._most_bytes:
                spent = (one for one in self._ranges if one.was_read_to_end or self._is_stale(one))
                dropped = next(spent, self._ranges[0])
                self._ranges.remove(dropped)
                held -= dropped.stop - dropped.start
                if dropped.was_read:
                    self._finished.append((dropped.file, range(dropped.start, dropped.stop)))
        return added

    def _is_stale(self, one: CachedRange) -> bool:
        return self._bytes_added - one.added_at > 2 * self._most_bytes

    def fill(self, waiting: CachedRange, data: bytes) -> None:
        with self.lock:
            waiting.stop = waiting.start + len(data)
            if not data and waiting in self._ranges:
                self._ranges.remove(waiting)
        waiting.data.set_result(data)

    def forget(self, file: Hashable) -> None:
        with self.lock:
            self._ranges = [one for one in self._ranges if one.file != file]
