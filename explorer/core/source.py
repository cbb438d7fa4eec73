"""Runs of bytes, and views of them. All can be pickled, to be read in another process."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

CHUNK_BYTES = 1 << 20

Buffer = bytes | bytearray | memoryview


class ByteSource(ABC):
    """A run of bytes that several threads can read at once."""

    __slots__ = ("__weakref__", "size")
    size: int

    @abstractmethod
    def read_into(self, offset: int, target: memoryview) -> None:
        """Fill all of `target`, or raise."""

    @property
    def crc(self) -> int | None:
        """The CRC-32 that a full pass of `chunks` is checked against, if one was stored."""
        return None

    @property
    def is_remote(self) -> bool:
        """Whether reading its bytes again would fetch them again."""
        return False

    def verify(self) -> None:
        """Raise if these bytes, or the record that they are part of, fail a stored checksum."""
        return

    def records(self, offset: int, size: int) -> Iterator[tuple[ByteSource, int]]:
        """The sources that really hold this range, each with the number of its bytes that are in it."""
        yield self, size

    def place(self) -> tuple[ByteSource, int] | None:
        """The file that holds these bytes as they are, and where they start in it."""
        return None

    def expect(self, offset: int, size: int) -> None:
        """A hint that this range is about to be read, in order."""
        return

    def read(self, offset: int, size: int) -> bytearray:
        data = bytearray(size)
        self.read_into(offset, memoryview(data))
        return data

    def chunks(self) -> Iterator[Buffer]:
        """All bytes in order. Each chunk is overwritten by the next."""
        buffer = memoryview(bytearray(min(self.size, CHUNK_BYTES)))
        for offset in range(0, self.size, CHUNK_BYTES):
            if offset:  # some callers only look at the first chunk
                self.expect(0, self.size)
            chunk = buffer[: self.size - offset]
            self.read_into(offset, chunk)
            yield chunk


class MemorySource(ByteSource):
    __slots__ = ("_data",)

    def __init__(self, data: Buffer) -> None:
        self._data = data
        self.size = len(data)

    def read_into(self, offset: int, target: memoryview) -> None:
        target[:] = memoryview(self._data)[offset : offset + len(target)]

    def __reduce__(self) -> tuple[Any, ...]:
        return MemorySource, (bytes(self._data),)


class RepeatedElement(ByteSource):
    """One element's bytes, over and over."""

    __slots__ = ("_element",)

    def __init__(self, element: bytes, count: int) -> None:
        self._element, self.size = element, len(element) * count

    def read_into(self, offset: int, target: memoryview) -> None:
        target[:] = self._element * (len(target) // len(self._element))


class Slice(ByteSource):
    __slots__ = ("_source", "_start")

    def __init__(self, source: ByteSource, start: int, size: int) -> None:
        self._source, self._start, self.size = source, start, size

    @property
    def is_remote(self) -> bool:
        return self._source.is_remote

    def read_into(self, offset: int, target: memoryview) -> None:
        self._source.read_into(self._start + offset, target)

    def records(self, offset: int, size: int) -> Iterator[tuple[ByteSource, int]]:
        return self._source.records(self._start + offset, size)

    def place(self) -> tuple[ByteSource, int] | None:
        whole = self._source.place()
        return (whole[0], whole[1] + self._start) if whole else None

    def expect(self, offset: int, size: int) -> None:
        self._source.expect(self._start + offset, size)

    def verify(self) -> None:
        self._source.verify()


class Chain(ByteSource):
    __slots__ = ("_is_verified", "_parts", "_starts")

    def __init__(self, parts: Sequence[ByteSource]) -> None:
        self._parts = parts
        *self._starts, self.size = accumulate((part.size for part in parts), initial=0)
        # Hundreds of tensors may be views of one chain of hundreds of parts.
        self._is_verified = False

    @property
    def is_remote(self) -> bool:
        return any(part.is_remote for part in self._parts[:1])

    def _spans(self, offset: int, size: int) -> Iterator[tuple[ByteSource, int, int]]:
        at, stop = bisect_right(self._starts, offset) - 1, offset + size
        while offset < stop:
            within = offset - self._starts[at]
            if (count := min(self._parts[at].size - within, stop - offset)) > 0:
                yield self._parts[at], within, count
                offset += count
            at += 1

    def read_into(self, offset: int, target: memoryview) -> None:
        for part, within, count in self._spans(offset, len(target)):
            part.read_into(within, target[:count])
            target = target[count:]

    def records(self, offset: int, size: int) -> Iterator[tuple[ByteSource, int]]:
        for part, within, count in self._spans(offset, size):
            yield from part.records(within, count)

    def verify(self) -> None:
        if not self._is_verified:
            for part in self._parts:
                part.verify()
            self._is_verified = True


class Partial(Slice):
    """What a file that is cut short still has of a storage."""

    __slots__ = ()


class ByteSwapped(ByteSource):
    """Big-endian numbers of `width` bytes, read as little-endian."""

    __slots__ = ("_source", "_width")

    def __init__(self, source: ByteSource, width: int) -> None:
        self._source, self._width, self.size = source, width, source.size

    @property
    def is_remote(self) -> bool:
        return self._source.is_remote

    def read_into(self, offset: int, target: memoryview) -> None:
        import numpy as np

        self._source.read_into(offset, target)
        np.frombuffer(target, f"u{self._width}").byteswap(inplace=True)

    def verify(self) -> None:
        self._source.verify()


def what_is_left(source: ByteSource, start: int, size: int) -> ByteSource:
    """Of a part of a source that may end before it does."""
    present = max(0, min(size, source.size - start))
    return (Slice if present == size else Partial)(source, start, present)
