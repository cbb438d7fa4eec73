"""Which files and folders of a run may be checkpoints, going by their names alone."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from explorer.formats.folders.deepspeed.names import step_in
from explorer.formats.folders.deepspeed.specs import LATEST
from explorer.formats.folders.folder_layouts import is_one_checkpoint
from explorer.formats.folders.hugging_face.specs import MODEL_INDEX
from explorer.formats.folders.specs import INDEX_SUFFIX, SHARD_NAME
from explorer.formats.folders.trainer_files import trainer_parts
from explorer.formats.paddle.sets import SET_SUFFIXES
from explorer.formats.registry import general_suffixes, run_suffixes
from explorer.training.files.names import is_picked_up_on_resume

_NUMBERED = re.compile(r"(epoch|step|iter|ckpt|checkpoint|model)\D?\d")
# The whole name of one save. A run's own folder may have such words too, but among others.
_SAVE = re.compile(r"(?i)([a-z]+[_-])?(checkpoint|ckpt|step|iter|iteration|epoch)s?[=_-]?\d+|\d+|CKPT\+.*")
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
        return not is_one_checkpoint(folder) or _holds_saves(folder, _names(), loose_files=2)
    except OSError:
        return False


def candidates(folder: Path) -> dict[Path, tuple[FileStamp, ...]]:
    """Each with the stamps of its files. A link to one that is listed anyway is left out."""
    return _search(folder, _DEPTH, _names())


class _Names(NamedTuple):
    usual_suffixes: tuple[str, ...]
    # Results and data sets have these too, so a checkpoint needs a number in its name.
    general_suffixes: tuple[str, ...]

    def accepts(self, name: str) -> bool:
        name = name.lower()
        # Shards go by their index.
        if SHARD_NAME.search(name):
            return False
        if Path(name.removesuffix(INDEX_SUFFIX)).suffix in self.usual_suffixes or name.endswith(SET_SUFFIXES):
            return True
        return name.endswith(self.general_suffixes) and _NUMBERED.search(name) is not None


def _names() -> _Names:
    return _Names(run_suffixes(), general_suffixes())


def _holds_saves(folder: Path, names: _Names, loose_files: int) -> bool:
    """For a folder that opens as a checkpoint. It may be a run all the same, and open as its last save."""
    entries = _visible_entries(folder)
    is_named_as_save = _SAVE.fullmatch(folder.name) and not folder.name.isdecimal()
    # The tags that DeepSpeed's pointer chooses among may have any names.
    has_tags = not is_named_as_save and any(entry.name == LATEST for entry in entries)
    saves = [
        entry.name
        for entry in entries
        if entry.is_dir() and (has_tags or _SAVE.fullmatch(entry.name)) and is_one_checkpoint(Path(entry))
    ]
    if len(saves) > 1 or (saves and not _is_own_tag(saves[0], folder)):
        return True
    numbered = {entry.name.partition(".")[0] for entry in entries if _is_loose_save(entry.name, names)}
    return not is_named_as_save and len(numbered) >= loose_files


def _is_own_tag(name: str, folder: Path) -> bool:
    """Under other trainers, DeepSpeed saves one folder inside each of their checkpoints."""
    if step_in(name) is None:
        return not _SAVE.fullmatch(name)
    return bool(trainer_parts(folder)) or re.fullmatch(r"checkpoint-\d+", folder.name) is not None


def _is_loose_save(name: str, names: _Names) -> bool:
    """Whether a file is a save of its own. Ranks and accelerate's objects are numbered too."""
    stem = name.partition(".")[0].lower()
    is_numbered = stem.isdecimal() or _NUMBERED.search(stem)
    return (
        bool(is_numbered) and names.accepts(name) and "rank" not in stem and not is_picked_up_on_resume(name)
    )


def _checkpoint_folders(folders: list[Path], names: _Names) -> set[Path]:
    """A save that was stopped early may have nothing but its name in common with the others."""
    found = set()
    for folder in folders:
        with suppress(OSError):
            if is_one_checkpoint(folder) and not _holds_saves(folder, names, loose_files=1):
                found.add(folder)
    kinds = {_kind_of(folder) for folder in found if _SAVE.fullmatch(folder.name)}
    return found | {folder for folder in folders if _kind_of(folder) in kinds}


def _kind_of(folder: Path) -> str:
    return re.sub(r"\d+", "#", folder.name.removeprefix("tmp-"))


def files_inside(folder: Path, depth: int = _DEPTH) -> dict[str, FileStamp]:
    """By their whole paths, in order. A file that goes meanwhile is left out."""
    found = {}
    with os.scandir(folder) as entries:
        for entry in sorted(islice(entries, _MAX_ENTRIES), key=lambda entry: entry.name):
            with suppress(OSError):
                if not entry.is_dir():
                    found[entry.path] = FileStamp.of(entry.stat())
                elif depth:
                    found |= files_inside(Path(entry), depth - 1)
    return found


def _search(folder: Path, depth: int, names: _Names) -> dict[Path, tuple[FileStamp, ...]]:
    found: dict[Path, tuple[FileStamp, ...]] = {}
    entries = _visible_entries(folder)
    for index in (entry for entry in entries if entry.name == MODEL_INDEX and entry.is_file()):
        # A pipeline's models are one checkpoint, which goes by its index.
        found[Path(index)] = (FileStamp.of(index.stat()),)
        entries = [entry for entry in entries if _SAVE.fullmatch(entry.name)]
    folders = _checkpoint_folders([Path(entry) for entry in entries if os.path.isdir(entry)], names)  # noqa: PTH112
    for entry in entries:
        path = Path(entry.path)
        try:
            if path in folders:
                found[path] = tuple(files_inside(path).values()) or (FileStamp(0, entry.stat().st_mtime_ns),)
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
