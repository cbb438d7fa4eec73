"""Writes files in a private work folder beside their targets, syncs them, and only then names them."""

import os
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from explorer.core.errors import WriteFailed
from explorer.core.messages import tr
from explorer.core.os_errors import cause_of
from explorer.core.progress import Progress
from explorer.core.source import ByteSource
from explorer.output.planning.output_file import OutputFile
from explorer.output.write import swap
from explorer.output.write.sink import CloningSink, Sink
from explorer.storage.local import FileSource

WORK_SUFFIX = ".ckpt-partial"
# It shows other exports that this one is alive. On SMB shares a lock bars every other descriptor, so the
# lock has a file of its own, which nobody reads or writes.
_LOCK = "lock"
# On Windows a private folder's access list would pass to its files, and stay with them.
_PRIVATE = 0o777 if sys.platform == "win32" else 0o700
_BUFFER_BYTES = 1 << 18


class WorkFolder:
    """For outputs under `root`. Leftovers are removed on exit, or after a kill by the next export."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def __enter__(self) -> Self:
        _sweep(self._root)
        with ExitStack() as cleanup:
            while not self._claim(cleanup):
                continue
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def _claim(self, cleanup: ExitStack) -> bool:
        """False if another export swept the new folder away before it was locked."""
        self._work = self._root / f".{os.urandom(6).hex()}{WORK_SUFFIX}"
        cleanup.callback(_sweep, self._root)
        cleanup.callback(_discard, self._work)
        self._work.mkdir(_PRIVATE)
        try:
            lock = cleanup.enter_context((self._work / _LOCK).open("ab"))
        except FileNotFoundError:
            return False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # some network file systems have no locks, and then nothing is swept
                fcntl.flock(lock, fcntl.LOCK_EX)
        return (self._work / _LOCK).exists()

    def path_of(self, path: Path) -> Path:
        return self._work / swap.NEW / path.relative_to(self._root)

    def _prepared(self, path: Path) -> Path:
        written = self.path_of(path)
        written.parent.mkdir(parents=True, exist_ok=True)
        return written

    def write(self, file: OutputFile, progress: Progress) -> set[ByteSource]:
        """Gives the sources that were cloned into a saved edit, and so were not read."""
        with (
            self._prepared(file.path).open("xb", buffering=_BUFFER_BYTES) as written,
            ThreadPoolExecutor(1, "sync") as background,
        ):
            sink = Sink(written, background, progress)
            cloning = CloningSink(sink, self._work)
            if isinstance(file.root, FileSource) and file.root.clone_into(written.fileno()):
                progress.advance(file.size)
            else:
                file.target.write(file, cloning if file.original else sink.write)
            sink.finish()
        return cloning.cloned

    def add_link(self, path: Path, target: Path) -> None:
        self._prepared(path).symlink_to(target)

    def commit(self, paths: Sequence[Path]) -> None:
        """Each path gets what was written for it, or is removed if nothing was."""
        if len(paths) == 1:
            self.path_of(paths[0]).replace(paths[0])
            swap.sync_folder(paths[0].parent)
            return
        try:
            swap.Swap(self._work, [path.relative_to(self._root) for path in paths]).run()
        except OSError as error:
            if not swap.is_unfinished(self._work):
                raise
            raise WriteFailed(
                tr(
                    "Could not replace the files in {folder}, nor put the old ones back: {cause}. "
                    "Nothing is lost: {work_folder} holds them. Open {placeholder} as text for the next "
                    "step.",
                    folder=self._root,
                    cause=cause_of(error),
                    work_folder=self._work,
                    placeholder=paths[0],
                )
            ) from None


def _discard(work: Path) -> None:
    with suppress(OSError):
        if not swap.is_unfinished(work):
            shutil.rmtree(work, ignore_errors=True)


def _sweep(folder: Path) -> None:
    """Discards the work folders of exports that were killed."""
    for work in folder.glob(f".*{WORK_SUFFIX}"):
        if work.is_symlink() or (work / _LOCK).is_symlink():
            continue
        with suppress(OSError):
            if sys.platform == "win32":
                (work / _LOCK).unlink(missing_ok=True)  # which fails while a process has it open
                _discard(work)
            else:
                import fcntl

                with (work / _LOCK).open("a+b", buffering=0) as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _discard(work)
                work.rmdir()  # NFS keeps a file, and so its folder, until the file is closed
