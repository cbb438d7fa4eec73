"""What all the files inside one file share while it is opened: the limits, and the way to read each."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import PastLimit
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.objects import Record
from explorer.core.speed import Declaration
from explorer.formats.spec import Reader

MAX_DEPTH = 8
MAX_NESTED_FILES = 10_000
# Real indexes deflate to a tenth or so, and real weights hardly at all. Small ones may do as they like.
MAX_PACKING_RATIO = 100
SMALL_INDEX_BYTES = 16 << 20
SMALL_UNPACKED_BYTES = 4 << 30

# Reads a file of any format, or with one reader alone.
ReadFile = Callable[[File, Reader | None], Checkpoint]


def packed_too_tightly() -> PastLimit:
    return PastLimit(
        tr("its index is compressed to less than a {ratio}th of its size", ratio=MAX_PACKING_RATIO)
    )


class Allowance(Declaration):
    """What is left for the outermost file and all that it holds."""

    index_bytes: int
    unpacked_bytes: int
    nested_files: int

    def spend_on_index(self, count: int) -> None:
        self.index_bytes -= count
        if self.index_bytes < 0:
            raise packed_too_tightly()


class Opening:
    """One file, while it is being read."""

    def __init__(
        self, file: File, read_file: ReadFile, allowance: Allowance, depth: int = 0, in_archive: bool = False
    ) -> None:
        self.file = file
        # For the files inside it. It is passed in, as the readers lie below the code that picks among them.
        self.read_file = read_file
        self.allowance = allowance
        self.depth = depth
        self.in_archive = in_archive
        # The files that its pickles hold as bytes, each with the reason if it could not be read.
        self.nested: dict[Record, Unread | None] = {}
        self.has_too_many_nested = False


_current: ContextVar[Opening] = ContextVar("opening")


def current() -> Opening:
    return _current.get()


@contextmanager
def begun(file: File, read_file: ReadFile) -> Iterator[Opening]:
    if outer := _current.get(None):
        if outer.depth >= MAX_DEPTH:
            raise PastLimit(
                tr("it lies more than {limit} levels deep among files that hold files", limit=MAX_DEPTH)
            )
        opening = Opening(file, read_file, outer.allowance, outer.depth + 1, outer.in_archive)
    else:
        in_proportion = MAX_PACKING_RATIO * file.size
        allowance = Allowance(
            index_bytes=max(SMALL_INDEX_BYTES, in_proportion),
            unpacked_bytes=max(SMALL_UNPACKED_BYTES, in_proportion),
            nested_files=MAX_NESTED_FILES,
        )
        opening = Opening(file, read_file, allowance)
    token = _current.set(opening)
    try:
        yield opening
    finally:
        _current.reset(token)
