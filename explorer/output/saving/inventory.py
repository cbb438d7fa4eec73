"""Lists what a copy of a folder must hold: its files, links and folders, hidden and empty ones too."""

import os
from collections.abc import Collection
from pathlib import Path

from explorer.core.errors import Refused, Unreadable
from explorer.core.messages import tr
from explorer.core.os_errors import cause_of
from explorer.core.paths import Location
from explorer.output.write.modes import mode_of
from explorer.output.write.work_folder import WORK_SUFFIX
from explorer.storage.locations import listing


class FolderInventory:
    """All by their paths inside the folder."""

    def __init__(self, folder: Path, left_out: Collection[Location]) -> None:
        self._folder = folder
        self._left_out = left_out
        self.files: list[Path] = []
        self.links: list[Path] = []
        # Parents come first.
        self.folder_modes: dict[Path, int] = {}
        # Pipes, sockets and devices, which hold no data.
        self.special: list[Path] = []
        pending = [Path()]
        try:
            while pending:
                pending += self._add(pending.pop())
        except OSError as error:
            raise Unreadable(
                tr("Cannot read {path}: {cause}.", path=error.filename, cause=cause_of(error))
            ) from None

    def _add(self, name: Path) -> list[Path]:
        """Returns the folders inside."""
        self.folder_modes[name] = mode_of(self._folder / name)
        inner = []
        for child in (name / path.name for path in listing(self._folder / name)):
            path = self._folder / child
            if path in self._left_out:
                continue
            if path.is_symlink():
                self.links.append(child)
            elif path.is_file():
                self.files.append(child)
            elif not path.is_dir():
                self.special.append(child)
            elif not child.name.endswith(WORK_SUFFIX):
                inner.append(child)
        return inner

    def link_target(self, name: Path, out: Path) -> Path:
        """A link into the folder leads into the copy. Any other still leads to where it did."""
        folder, copy = real(self._folder), real(out)
        spelled = (folder / name).readlink()
        target = _one_step(folder / name.parent / spelled)
        if target.is_relative_to(folder):
            return Path(os.path.relpath(target, folder / name.parent))
        if target.is_relative_to(copy) or real(target).is_relative_to(copy):
            raise Refused(
                tr(
                    "{link} is a link into {folder}, where the copy would go. Choose another place.",
                    link=self._folder / name,
                    folder=out,
                )
            )
        if _one_step(copy / name.parent / spelled) == target:
            return spelled
        # A relative link cannot lead to another drive.
        return Path(os.path.relpath(target, copy / name.parent)) if target.drive == copy.drive else target


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises for a loop of links


def _one_step(path: Path) -> Path:
    """Where `path` is, without following it if it is a link itself."""
    return real(path) if path.name == ".." else real(path.parent) / path.name
