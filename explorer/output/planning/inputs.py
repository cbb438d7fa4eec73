"""Knows the files that a run reads by what they are, however they are spelled."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.paths import Location, inside
from explorer.formats.folders.specs import INDEX_SUFFIX
from explorer.formats.json_files import open_json
from explorer.storage.locations import is_folder

# Something that a run reads: a checkpoint that is open, or the name of any file or folder.
Input = Checkpoint | Location


class FileSet:
    """Local files. It finds one through links, relative paths and, where the disk ignores it, case."""

    def __init__(self, paths: Iterable[Location] = ()) -> None:
        self._paths: dict[object, Path] = {
            key: path for path in paths if isinstance(path, Path) for key in _keys(path)
        }

    def union(self, *others: "FileSet") -> "FileSet":
        united = FileSet()
        for files in (self, *others):
            united._paths |= files._paths
        return united

    def find(self, path: Path) -> Path | None:
        """The member that is the same file as `path`."""
        return next((self._paths[key] for key in _keys(path) if key in self._paths), None)

    def __contains__(self, path: Location) -> bool:
        return isinstance(path, Path) and self.find(path) is not None


def _keys(path: Path) -> Iterator[object]:
    yield os.path.normcase(os.path.realpath(path))
    try:
        status = path.stat()
    except OSError:
        return
    if status.st_ino:  # some network drives number no files
        yield status.st_dev, status.st_ino


def files_of(inputs: Iterable[Input]) -> FileSet:
    """With each input's shards, parts, side data and attached halves."""
    return FileSet(path for one in inputs for path in _paths(one))


def _paths(one: Input) -> Iterator[Location]:
    if isinstance(one, Checkpoint):
        yield from (file.path for file in one.files)
        others = [what.content for what in one.beside_tree]
        yield from (content for content in others if isinstance(content, Path))
        for other in (one.path, *one.attached):
            yield from _paths(other)
    elif isinstance(one, Path):
        yield one
        if is_folder(one):
            yield from (Path(folder, name) for folder, _, names in os.walk(one) for name in names)
        elif one.name.endswith(INDEX_SUFFIX):
            yield from listed_shards(one)


def listed_shards(index: Path) -> list[Location]:
    """Nothing for an index that is missing or damaged."""
    try:
        with open_json(index) as opened:
            weight_map = opened.root.get("weight_map") if isinstance(opened.root, dict) else None
        names = set(map(str, weight_map.values())) if isinstance(weight_map, dict) else set()
        return [inside(index.parent, name, index.name) for name in sorted(names)]
    except Unreadable:
        return []
