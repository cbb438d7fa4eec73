"""Replaces several files so that no reader ever finds some of the old with some of the new.

No file system renames two files at once. So every name first gets a placeholder, which no loader accepts, and
only then do the names get their new files. Both versions stay in the work folder until all is done.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from explorer.core.messages import tr
from explorer.formats.lookalikes import PLACEHOLDER_START
from explorer.storage.locations import is_file

NEW, OLD = "new", "old"


class Swap:
    """`names` are relative to the work folder's parent. One that has no file in NEW is removed.

    The first name is blocked first and freed last, so it should be one that every loader reads.
    """

    def __init__(self, work: Path, names: Sequence[Path]) -> None:
        self._work, self._names = work, names
        self._placeholder = self._placeholder_text()

    def run(self) -> None:
        all_blocked = False
        try:
            self._block(OLD)
            all_blocked = True
            self._fill(NEW)
        except BaseException:
            if all_blocked:
                self._block(NEW)
            self._fill(OLD)
            raise

    def _block(self, keep_in: str) -> None:
        for name in self._names:
            path, spare = self._work.parent / name, self._work / "placeholder"
            if self._is_blocked(path):
                continue
            with spare.open("wb") as file:
                file.write(self._placeholder)
                file.flush()
                os.fsync(file.fileno())
            if os.path.lexists(path):
                _keep(path, self._work / keep_in / name)
            spare.replace(path)
        self._sync()

    def _fill(self, take_from: str) -> None:
        for name in reversed(self._names):
            path, kept = self._work.parent / name, self._work / take_from / name
            if os.path.lexists(kept):
                kept.replace(path)
            elif self._is_blocked(path):
                path.unlink()
        self._sync()

    def _sync(self) -> None:
        bases = (self._work / OLD, self._work.parent)
        for folder in {(base / name).parent for base in bases for name in self._names}:
            sync_folder(folder)

    def _is_blocked(self, path: Path) -> bool:
        return _is_placeholder_of(self._work, path)

    def _placeholder_text(self) -> bytes:
        root = self._work.parent
        added = [str(name) for name in self._names if not os.path.lexists(root / name)]
        removed = [str(name) for name in self._names if not os.path.lexists(self._work / NEW / name)]
        lines = [
            _first_line(self._work),
            tr("Nothing is lost. In the folder {folder}, do one of these:", folder=root.absolute()),
            "",
            tr(
                "For the old version, move all that is in {kept} into that folder.",
                kept=Path(self._work.name, OLD),
            ),
            *("  " + tr("Then delete {file}", file=name) for name in added),
            "",
            tr(
                "For the new version, move all that is in {kept} into that folder.",
                kept=Path(self._work.name, NEW),
            ),
            *("  " + tr("Then delete {file}", file=name) for name in removed),
        ]
        return os.fsencode("\n".join(lines) + "\n")


def _keep(path: Path, kept: Path) -> None:
    """Gives the file a second name, so that its own is never missing: loaders pass over a missing file."""
    kept.parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink():
        kept.symlink_to(path.readlink())
        return
    try:
        kept.hardlink_to(path)
    except OSError:  # FAT and many network drives have no hard links
        path.replace(kept)


def _first_line(work: Path) -> str:
    """Not translated: a placeholder is recognised by this line, whatever language wrote it."""
    return f"{PLACEHOLDER_START.decode()} See {work.name}"


def _is_placeholder_of(work: Path, path: Path) -> bool:
    start = os.fsencode(_first_line(work))
    with suppress(FileNotFoundError, PermissionError):
        if is_file(path) and not path.is_symlink():
            with path.open("rb") as file:
                return file.read(len(start)) == start
    return False


def is_unfinished(work: Path) -> bool:
    """Whether the work folder holds files whose places are still blocked, or empty."""

    def names(version: str) -> set[Path]:
        return {
            path.relative_to(work / version)
            for path in (work / version).rglob("*")
            if path.is_symlink() or not path.is_dir()
        }

    old, new = names(OLD), names(NEW)
    blocked = any(_is_placeholder_of(work, work.parent / name) for name in old | new)
    return blocked or any(not os.path.lexists(work.parent / name) for name in old & new)


def sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
