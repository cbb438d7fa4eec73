"""The ranges of remote files that were used last."""

import threading
from collections.abc import Hashable
from typing import NamedTuple


class CachedRange(NamedTuple):
    file: Hashable
    start: int
    data: bytes

    @property
    def stop(self) -> int:
        return self.start + len(self.data)


class RangeCache:
    def __init__(self, most_bytes: int, most_ranges: int) -> None:
        self._most_bytes = most_bytes
        self._most_ranges = most_ranges
        # The most recently used is last.
        self._ranges: list[CachedRange] = []
        self._lock = threading.Lock()

    def holding(self, file: Hashable, offset: int) -> CachedRange | None:
        with self._lock:
            for position in reversed(range(len(self._ranges))):
                owner, start, data = self._ranges[position]
                if start <= offset < start + len(data) and owner == file:
                    self._ranges.append(self._ranges.pop(position))
                    return self._ranges[-1]
        return None

    def longest_ending_at(self, file: Hashable, offset: int) -> int:
        """The length of the range that a read at `offset` carries on from, or 0."""
        with self._lock:
            lengths = (len(one.data) for one in self._ranges if one.stop == offset and one.file == file)
            return max(lengths, default=0)

    def keep(self, fetched: CachedRange) -> None:
        with self._lock:
            self._ranges.append(fetched)
            held = sum(len(one.data) for one in self._ranges)
            while len(self._ranges) > self._most_ranges or held > self._most_bytes:
                held -= len(self._ranges.pop(0).data)

    def forget(self, file: Hashable) -> None:
        with self._lock:
            self._ranges = [one for one in self._ranges if one.file != file]
