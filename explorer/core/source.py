"""Where bytes come from. Reads are ranged, never mapped: a mapped file that shrinks kills the process."""

from __future__ import annotations

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from explorer.core.errors import CheckpointError, SourceChanged, Unreadable

CHUNK_BYTES = 1 << 20

Buffer = bytes | bytearray | memoryview


class ByteSource(ABC):
    """A run of bytes that several threads can read at once."""

    __slots__ = ("size",)
    size: int

    @abstractmethod
    def read_into(self, offset: int, target: memoryview) -> None:
        """Fill all of `target`, or raise."""

    @property
    def crc(self) -> int | None:
        """The CRC-32 that a full pass of `chunks` is checked against, if one was stored."""
        return None

    def verify(self) -> None:
        """Raise if these bytes, or the record that they are part of, fail a stored checksum."""
        return

    def read(self, offset: int, size: int) -> bytearray:
        data = bytearray(size)
        self.read_into(offset, memoryview(data))
        return data

    def chunks(self) -> Iterator[Buffer]:
        """All bytes in order. Each chunk is overwritten by the next."""
        buffer = memoryview(bytearray(min(self.size, CHUNK_BYTES)))
        for offset in range(0, self.size, CHUNK_BYTES):
            chunk = buffer[: self.size - offset]
            self.read_into(offset, chunk)
            yield chunk


class FileSource(ByteSource):
    """One version of a file: reading fails once its content has been rewritten."""

    __slots__ = ("_file", "_version", "path")

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        try:
            if not stat.S_ISREG(path.stat().st_mode):
                what = "a folder" if path.is_dir() else "not a regular file"
                raise Unreadable(f"{path} is {what}. Open a checkpoint file instead.")
            self._file = path.open("rb", buffering=0)
        except FileNotFoundError:
            raise Unreadable(f"{path} does not exist.") from None
        except OSError as error:
            raise Unreadable(f"Cannot read {path}: {error.strerror}.") from None
        self._version = _version(self._file.fileno())
        self.size = self._version[0]
        if not hasattr(os, "preadv"):
            self._file.close()

    def read_into(self, offset: int, target: memoryview) -> None:
        if offset < 0 or offset + len(target) > self.size:
            raise Unreadable(f"{self.path.name} is cut short: it ends before the data that it lists.")
        try:
            if hasattr(os, "preadv"):
                descriptor = self._file.fileno()
                while target and (count := os.preadv(descriptor, [target], offset)):
                    target, offset = target[count:], offset + count
                unchanged = not target and _version(descriptor) == self._version
            else:
                # On Windows a handle left open would block the trainer from replacing the file.
                with self.path.open("rb") as file:
                    file.seek(offset)
                    unchanged = (
                        file.readinto(target) == len(target) and _version(file.fileno()) == self._version
                    )
        except OSError as error:
            raise Unreadable(f"Cannot read {self.path.name}: {error.strerror}.") from None
        except ValueError:
            raise CheckpointError(f"{self.path.name} has been closed.") from None
        if not unchanged:
            raise SourceChanged(f"{self.path.name} has changed since it was opened. Open it again.")

    def close(self) -> None:
        self._file.close()

    def __del__(self) -> None:
        # Tensors and queued jobs outlive the tab that opened the file; the last of them closes it.
        if hasattr(self, "_file"):
            self._file.close()


def _version(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


class MemorySource(ByteSource):
    __slots__ = ("_data",)

    def __init__(self, data: Buffer) -> None:
        self._data = data
        self.size = len(data)

    def read_into(self, offset: int, target: memoryview) -> None:
        target[:] = memoryview(self._data)[offset : offset + len(target)]


class Repeated(ByteSource):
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

    def read_into(self, offset: int, target: memoryview) -> None:
        self._source.read_into(self._start + offset, target)

    def verify(self) -> None:
        self._source.verify()


class Chain(ByteSource):
    __slots__ = ("_parts",)

    def __init__(self, parts: Sequence[ByteSource]) -> None:
        self._parts = parts
        self.size = sum(part.size for part in parts)

    def read_into(self, offset: int, target: memoryview) -> None:
        for part in self._parts:
            count = min(part.size - offset, len(target))
            if count > 0:
                part.read_into(offset, target[:count])
                target = target[count:]
            offset = max(0, offset - part.size)


class ByteSwapped(ByteSource):
    """Big-endian numbers of `width` bytes, read as little-endian."""

    __slots__ = ("_source", "_width")

    def __init__(self, source: ByteSource, width: int) -> None:
        self._source, self._width, self.size = source, width, source.size

    def read_into(self, offset: int, target: memoryview) -> None:
        import numpy as np

        self._source.read_into(offset, target)
        np.frombuffer(target, f"u{self._width}").byteswap(inplace=True)

    def verify(self) -> None:
        self._source.verify()
