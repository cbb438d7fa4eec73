"""One of the files of a save. It is parsed only when its contents are wanted."""

import re
from collections.abc import Hashable
from functools import cached_property
from typing import Any

from explorer.core import progress
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.source import ByteSource
from explorer.core.speed import paused_gc
from explorer.formats.detect import read_file
from explorer.formats.failures import Damaged, cut_short, parsing
from explorer.formats.registry import head_of
from explorer.formats.zip import archive
from explorer.storage.locations import open_source


class RankFile(ByteSource):
    """As a source it has no bytes, and only verifies the file's records."""

    size = 0

    def __init__(self, path: Location, is_one_of_many: bool) -> None:
        progress.check()
        self.path = path
        self.file = open_source(path)
        self._is_one_of_many = is_one_of_many

    @cached_property
    def checkpoint(self) -> Checkpoint:
        try:
            with paused_gc():
                found = read_file(self.file)
        finally:
            self._release()
        if found.cut_short:
            raise cut_short(self.file)
        if found.broken:
            raise Damaged(
                tr("{file} is damaged. {reason}", file=self.path.name, reason=found.broken[0].reason)
            )
        if not isinstance(found.root, dict):
            raise self.foreign()
        return found

    @property
    def root(self) -> dict[Any, Any]:
        fields: dict[Any, Any] = self.checkpoint.root
        return fields

    def fingerprint(self) -> Hashable:
        """Equal for files that differ only in the values of their tensors. It parses nothing."""
        index = self._first_record()
        if index is None or not index.crc:
            return self.path
        # torch names an archive's folder for the file that it was saved as.
        saved_as, called = _rank_in(index.name), _rank_in(self.path.name)
        if saved_as not in (None, called):
            raise Damaged(
                tr(
                    "{file} was saved by rank {rank}, and has been renamed.",
                    file=self.path.name,
                    rank=saved_as,
                )
            )
        return index.size, index.crc

    def _first_record(self) -> archive.Member | None:
        try:
            if not head_of(self.file).startswith(archive.SIGNATURE):
                return None
            with parsing(self.file):
                first = next(iter(archive.list_archive(self.file, limit=1).members.values()), None)
                if first is None or not first.name.endswith("/data.pkl"):
                    return None
                first.verify()
            return first
        finally:
            self._release()

    def _release(self) -> None:
        if self._is_one_of_many:
            self.file.release()

    def foreign(self) -> Damaged:
        return Damaged(tr("{file} does not hold what DeepSpeed saves under that name.", file=self.path.name))

    def read_into(self, offset: int, target: memoryview) -> None:
        return

    def verify(self) -> None:
        for _, tensor in self.checkpoint.tensors:
            tensor.verify()


def _rank_in(name: str) -> str | None:
    found = re.search(r"zero_pp_rank_(\d+)_", name)
    return found[1] if found else None
