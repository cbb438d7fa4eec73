"""What all the files inside one file share while it is opened: the limits on their total, and their depth."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from explorer.core.account import Unread
from explorer.core.errors import PastLimit
from explorer.core.files import File
from explorer.core.objects import Record

MAX_DEPTH = 8
MAX_NESTED_FILES = 10_000
# Real indexes deflate to a tenth or so, and real weights hardly at all. Small ones may do as they like.
MAX_PACKING_RATIO = 100
SMALL_INDEX_BYTES = 16 << 20
SMALL_UNPACKED_BYTES = 4 << 30


@dataclass
class Allowance:
    """What is left for the outermost file and all that it holds."""

    index_bytes: int
    unpacked_bytes: int
    nested_files: int

    def spend_on_index(self, count: int) -> None:
        self.index_bytes -= count
        if self.index_bytes < 0:
            raise PastLimit(f"its index is compressed to less than a {MAX_PACKING_RATIO}th of its size")


@dataclass
class Opening:
    file: File
    allowance: Allowance
    depth: int = 0
    in_archive: bool = False
    # The files that its pickles hold as bytes, each with the reason if it could not be read.
    nested: dict[Record, Unread | None] = field(default_factory=dict)
    has_too_many_nested: bool = False


_current: ContextVar[Opening] = ContextVar("opening")


def current() -> Opening:
    return _current.get()


@contextmanager
def begun(file: File) -> Iterator[Opening]:
    if outer := _current.get(None):
        if outer.depth >= MAX_DEPTH:
            raise PastLimit(f"it lies more than {MAX_DEPTH} levels deep among files that hold files")
        opening = Opening(file, outer.allowance, outer.depth + 1, outer.in_archive)
    else:
        in_proportion = MAX_PACKING_RATIO * file.size
        limits = max(SMALL_INDEX_BYTES, in_proportion), max(SMALL_UNPACKED_BYTES, in_proportion)
        opening = Opening(file, Allowance(*limits, MAX_NESTED_FILES))
    token = _current.set(opening)
    try:
        yield opening
    finally:
        _current.reset(token)
