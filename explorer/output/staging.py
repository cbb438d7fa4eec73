"""Writes files beside their targets, syncs them, and only then gives them their names."""

import os
import shutil
import sys
import time
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self

from explorer.core.errors import Refused
from explorer.core.progress import Progress
from explorer.core.source import Buffer
from explorer.output.targets import Write

_SUFFIX = ".ckpt-partial"
# The disk starts on this much while the rest is still being produced.
_SYNC_BYTES = 16 << 20
# Windows has no lock that outlasts closing the file, so there a leftover is known by its age.
_ABANDONED_SECONDS = 3600
_sync_data = getattr(os, "fdatasync", os.fsync)


# Leave to replace whatever is in the way, or only the files that the user was asked about.
Force = bool | Collection[Path]


def may_replace(force: Force, path: Path) -> bool:
    return path in force if isinstance(force, Collection) else bool(force)


class Staging:
    """What is not committed is removed on exit; what a kill leaves, by the next export there."""

    def __init__(self, new_folder: Path | None) -> None:
        self._new_folder = new_folder
        self._staged: dict[Path, Path] = {}
        self._cleanup = ExitStack()
        self._swept: set[Path] = set()
        self.committed: list[Path] = []

    def __enter__(self) -> Self:
        if self._new_folder:
            self._folder = self._beside(self._new_folder)
            self._folder.mkdir()
            self._cleanup.callback(shutil.rmtree, self._folder, ignore_errors=True)
            self._claim(self._folder)
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def staged(self, path: Path) -> Path:
        return self._staged[path]

    @contextmanager
    def writing(self, path: Path, progress: Progress) -> Iterator[Write]:
        if self._in_new_folder(path):
            assert self._new_folder is not None
            staged = self._folder / path.relative_to(self._new_folder)
            staged.parent.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            staged = self._beside(path)
            self._cleanup.callback(staged.unlink, missing_ok=True)
        self._staged[path] = staged
        with staged.open("xb", buffering=1 << 18) as file, ThreadPoolExecutor(1, "sync") as background:
            if not self._in_new_folder(path):
                self._claim(staged)
            sink = _Sink(file, background, progress)
            yield sink.write
            sink.finish()

    def commit(self, force: Force) -> None:
        moves = {path: staged for path, staged in self._staged.items() if not self._in_new_folder(path)}
        for path in moves:
            if not may_replace(force, path):
                require_absent(path)
        if self._new_folder:
            require_absent(self._new_folder)
            moves = {self._new_folder: self._folder, **moves}
        for path, staged in moves.items():
            with suppress(FileNotFoundError):
                shutil.copymode(path, staged)
            staged.replace(path)
            self.committed.append(path)
        for folder in {path.parent for path in moves}:
            _sync_folder(folder)

    def _in_new_folder(self, path: Path) -> bool:
        return self._new_folder is not None and path.is_relative_to(self._new_folder)

    def _beside(self, path: Path) -> Path:
        if path.parent not in self._swept:
            self._swept.add(path.parent)
            _sweep(path.parent)
        # Cut in bytes: a name near the limit must still fit with what is added.
        name = os.fsencode(path.name)[-160:].decode(errors="ignore")
        return path.with_name(f".{name}.{os.urandom(4).hex()}{_SUFFIX}")

    def _claim(self, path: Path) -> None:
        """A lock shows other exports that this one is alive; it goes with the process."""
        if sys.platform != "win32":
            import fcntl

            descriptor = os.open(path, os.O_RDONLY)
            self._cleanup.callback(os.close, descriptor)
            with suppress(OSError):  # some network file systems have no locks, and then nothing is swept
                fcntl.flock(descriptor, fcntl.LOCK_SH)


def require_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise Refused(f"{path} exists already. Choose another name, or replace it with --force.")


def _sweep(folder: Path) -> None:
    for path in folder.glob(f".*{_SUFFIX}"):
        with suppress(OSError), ExitStack() as held:
            if sys.platform == "win32":
                if time.time() - path.stat().st_mtime < _ABANDONED_SECONDS:
                    continue
            else:
                import fcntl

                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class _Sink:
    def __init__(self, file: BinaryIO, background: ThreadPoolExecutor, progress: Progress) -> None:
        self._file, self._background, self._progress = file, background, progress
        self._unsynced = 0
        self._syncing: Future[None] | None = None

    def write(self, data: Buffer) -> None:
        self._file.write(data)
        self._unsynced += len(data)
        self._progress.advance(len(data))
        # Waiting when far ahead of the disk keeps the progress true and a cancel quick.
        if self._unsynced > _SYNC_BYTES and (
            not self._syncing or self._syncing.done() or self._unsynced > 16 * _SYNC_BYTES
        ):
            if self._syncing:
                self._syncing.result()
            self._syncing, self._unsynced = self._background.submit(_sync_data, self._file.fileno()), 0

    def finish(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())
        if self._syncing:
            self._syncing.result()
