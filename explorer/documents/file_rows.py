"""Every file and part of a checkpoint, with what was made of it. It runs on a worker."""

from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from explorer.core import text
from explorer.core.account import Content, SideData, Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import joined, sentences, tr, tr_count
from explorer.core.paths import Location
from explorer.core.source import ByteSource
from explorer.training.files.unread import beyond_the_tree
from explorer.training.run.settings import METADATA, Settings


class Use(Enum):
    """In the order in which they are listed."""

    # Not read, and loading or resuming fails without it.
    BROKEN = auto()
    READ = auto()
    UNREAD = auto()
    SIDE_DATA = auto()


class FileRow(NamedTuple):
    name: str
    use: Use
    # None where only a server could say, and for what is no single file.
    size: int | None
    detail: str


def file_rows(checkpoint: Checkpoint, settings: list[Settings]) -> list[FileRow]:
    """`checkpoint` has no edits, and its other halves are joined to it."""
    rows: dict[str, FileRow] = {}
    for row in (
        *_settings(checkpoint, settings),
        *_unread(checkpoint),
        *_read(checkpoint),
        *_side_data(checkpoint),
    ):
        rows.setdefault(row.name, row)
    return sorted(rows.values(), key=lambda row: (row.use.value, text.number_order(row.name)))


def bytes_beside_tree(checkpoint: Checkpoint) -> int:
    """What a check would read besides the checkpoint's own files."""
    others: list[SideData | Unread] = [*checkpoint.duplicates, *checkpoint.unread]
    return sum(_size_of(one.content) or 0 for one in others)


def _settings(checkpoint: Checkpoint, settings: list[Settings]) -> Iterator[FileRow]:
    contents = {one.name: one.content for one in checkpoint.beside_tree}
    for one in settings:
        if not one.name.endswith(METADATA):
            size = _size_of(contents.get(one.name) or checkpoint.path.parent / one.name)
            use = Use.UNREAD if one.problem else Use.READ
            yield FileRow(one.name, use, size, one.problem or tr("Settings, shown in the tree"))


def _unread(checkpoint: Checkpoint) -> Iterator[FileRow]:
    for one in (*checkpoint.unread, *beyond_the_tree(checkpoint)):
        is_checked = not one.needed and isinstance(one.content, Location)
        detail = sentences(one.reason, tr("The Health check opens it by itself.") if is_checked else None)
        yield FileRow(one.name, Use.BROKEN if one.needed else Use.UNREAD, _size_of(one.content), detail)


def _read(checkpoint: Checkpoint) -> Iterator[FileRow]:
    for part in checkpoint.parts_or_whole:
        held = tr_count("{count:,} tensor", "{count:,} tensors", len(part.tensors))
        # How the tensors are shared out among several files is not kept.
        is_counted = len(part.files) == 1 and part.tensors
        detail = joined(" · ", [part.format.title, held if is_counted else ""])
        for file in part.files:
            yield FileRow(_name_in(checkpoint, file.path), Use.READ, file.size, detail)
    for file in checkpoint.files:
        yield FileRow(_name_in(checkpoint, file.path), Use.READ, file.size, checkpoint.format.title)


def _side_data(checkpoint: Checkpoint) -> Iterator[FileRow]:
    read = {file.path.name for file in checkpoint.files}
    # Some are only parts of a file that is listed as read.
    for one in (one for one in checkpoint.duplicates if one.name not in read):
        yield FileRow(one.name, Use.SIDE_DATA, _size_of(one.content), tr("It repeats values of the tree."))
    for one in checkpoint.side_data:
        yield FileRow(one.name, Use.SIDE_DATA, _size_of(one.content), tr("It holds no tensors."))
    for path in checkpoint.other_saves:
        yield FileRow(_name_in(checkpoint, path), Use.SIDE_DATA, None, tr("Another checkpoint of this run."))


def _name_in(checkpoint: Checkpoint, path: Location) -> str:
    folder = str(checkpoint.folder or checkpoint.path.parent).replace("\\", "/").rstrip("/")
    return str(path).replace("\\", "/").removeprefix(folder + "/")


def _size_of(content: Content | None) -> int | None:
    if isinstance(content, ByteSource):
        return content.size
    if isinstance(content, Path):
        with suppress(OSError):
            if content.is_dir():
                return sum(file.stat().st_size for file in content.iterdir())
            return content.stat().st_size
    return None
