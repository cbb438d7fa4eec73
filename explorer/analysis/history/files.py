"""Which files and folders of a run may be checkpoints, going by their names alone."""

import os
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from explorer.formats.folders.folder_layouts import (
    are_files_of_one,
    files_of_one_checkpoint,
    is_one_checkpoint,
)
from explorer.formats.folders.shards import SHARD_NAME
from explorer.formats.folders.specs import INDEX_SUFFIX
from explorer.formats.registry import general_suffixes, run_suffixes

_NUMBERED = re.compile(r"(epoch|step|iter|ckpt|checkpoint|model)\D?\d")
# How many folders down a run is searched, and how much of each folder.
_DEPTH = 2
_MAX_ENTRIES = 100_000


class FileStamp(NamedTuple):
    """It changes whenever its file does."""

    size: int
    modified_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "FileStamp":
        return cls(status.st_size, status.st_mtime_ns)


def is_run(folder: Path) -> bool:
    """Whether a folder is a run, rather than one checkpoint in parts."""
    try:
        has_own_checkpoint = (
            files_of_one_checkpoint(folder) or len(list(folder.glob("*" + INDEX_SUFFIX))) == 1
        )
        found = list(candidates(folder))
    except OSError:
        return False
    # A trainer may leave its final model beside the folders of its checkpoints.
    if has_own_checkpoint:
        return any(path.is_dir() for path in found)
    if not found:
        return not is_one_checkpoint(folder)
    return not are_files_of_one(found)


def candidates(folder: Path) -> dict[Path, tuple[FileStamp, ...]]:
    """Each with the stamps of its files. A link to one that is listed anyway is left out."""
    return _search(folder, _DEPTH, _Names(run_suffixes(), general_suffixes()))


class _Names(NamedTuple):
    usual_suffixes: tuple[str, ...]
    # Results and data sets have these too, so a checkpoint needs a number in its name.
    general_suffixes: tuple[str, ...]

    def accepts(self, name: str) -> bool:
        name = name.lower()
        # Shards go by their index.
        if SHARD_NAME.search(name):
            return False
        if Path(name.removesuffix(INDEX_SUFFIX)).suffix in self.usual_suffixes:
            return True
        return name.endswith(self.general_suffixes) and _NUMBERED.search(name) is not None


def _search(folder: Path, depth: int, names: _Names) -> dict[Path, tuple[FileStamp, ...]]:
    found = {}
    for entry in _visible_entries(folder):
        path = Path(entry.path)
        try:
            if entry.is_dir() and (parts := files_of_one_checkpoint(path)):
                found[path] = tuple(FileStamp.of(part.stat()) for part in parts)
            elif entry.is_dir(follow_symlinks=False) and depth:
                found |= _search(path, depth - 1, names)
            elif names.accepts(entry.name) and entry.is_file():
                found[path] = (FileStamp.of(entry.stat()),)
        except OSError:  # The trainer has just removed it.
            continue
    real = {path.resolve() for path in found if not path.is_symlink()}
    return {
        path: stamps for path, stamps in found.items() if not (path.is_symlink() and path.resolve() in real)
    }


def _visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return [entry for entry in islice(entries, _MAX_ENTRIES) if not entry.name.startswith(".")]
