"""Who may read an output: never more people than could read its original, or the file that it replaces."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from explorer.output.planning.output_file import OutputFile
from explorer.storage.locations import is_file


def mode_of(path: Path) -> int:
    return stat.S_IMODE(path.stat().st_mode)


def pass_on(file: OutputFile, written: Path, copies_folder: bool) -> None:
    """A file in a copy of a folder has its original's mode. Any other has that of the file it replaces."""
    replaced = file.path if is_file(file.path) else None
    original = file.original if file.original and is_file(file.original) else None
    mode = mode_of((original if copies_folder else replaced) or written)
    for other in filter(None, (original, replaced)):
        if not mode_of(other) & stat.S_IRGRP:
            mode &= ~stat.S_IRWXG
        if not mode_of(other) & stat.S_IROTH:
            mode &= ~stat.S_IRWXO
    if replaced and sys.platform != "win32":
        status = replaced.stat()
        with suppress(OSError):  # anyone may choose among their own groups, but only root the owner
            os.chown(written, -1, status.st_gid)
            os.chown(written, status.st_uid, -1)
    # The copy may have another owner, whose rights its program must not get.
    set_mode(written, mode & ~(stat.S_ISUID | stat.S_ISGID))


def make_folder(path: Path, mode: int) -> None:
    """As private as `mode` says, but for now its owner can fill it, move it and remove it."""
    path.mkdir(parents=True, exist_ok=True)
    set_mode(path, mode | stat.S_IRWXU)


def set_mode(path: Path, mode: int) -> None:
    with suppress(OSError):  # FAT and some network drives have no modes
        path.chmod(mode)
