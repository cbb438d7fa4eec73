"""A file as a byte source, wherever it is stored."""

from __future__ import annotations

from typing import Literal

from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.source import ByteSource

FileChange = Literal["replaced", "truncated", "deleted"]


class File(ByteSource):
    """One version of a file: reading gives that version's bytes, or fails."""

    __slots__ = ("path",)
    path: Location

    def change(self) -> FileChange | None:
        """What has become of the file under this name since it was opened."""
        return None

    @property
    def just_written(self) -> bool:
        return False

    def release(self) -> None:
        """Stay readable, but hold nothing open."""

    def close(self) -> None:
        return

    def _require_inside(self, offset: int, size: int) -> None:
        if offset < 0 or offset + size > self.size:
            raise Unreadable(
                tr("{name} is cut short: it ends before the data that it lists.", name=self.path.name)
            )

    def _changed(self, change: FileChange | None) -> SourceChanged:
        name = self.path.name
        if change == "deleted":
            return SourceChanged(tr("{name} has been deleted since it was opened. Open it again.", name=name))
        return SourceChanged(tr("{name} has changed since it was opened. Open it again.", name=name))


class Embedded(File):
    """A whole file inside another."""

    __slots__ = ("_source",)

    def __init__(self, source: ByteSource, path: Location) -> None:
        self._source, self.path, self.size = source, path, source.size

    @property
    def is_remote(self) -> bool:
        return self._source.is_remote

    def read_into(self, offset: int, target: memoryview) -> None:
        self._require_inside(offset, len(target))
        self._source.read_into(offset, target)

    def expect(self, offset: int, size: int) -> None:
        self._source.expect(offset, size)

    def verify(self) -> None:
        self._source.verify()
