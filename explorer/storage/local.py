"""Local files. Reads are ranged, never mapped: a mapped file that shrinks kills the process."""

import io
import os
import stat
import sys
import time
from pathlib import Path
from typing import Any

from explorer.core.errors import CheckpointError, Unreadable
from explorer.core.files import File, FileChange
from explorer.core.messages import tr
from explorer.core.os_errors import cause_of

# A checkpoint of more files than this holds none of them open: macOS allows a process 256.
MANY_FILES = 64
_RECENT_SECONDS = 10
# Linux's request to share another file's blocks. Python names it from 3.12 on.
_FICLONERANGE = 0x4020940D


class FileSource(File):
    """A local file. In another process it is the same path and version, opened anew for each read."""

    __slots__ = ("_closed", "_file", "_inode", "_version")
    path: Path

    def __init__(self, path: Path) -> None:
        self._file: io.FileIO | None = None
        self._closed = False
        try:
            self.path = path.absolute()
            _require_regular(path)
            self._file = path.open("rb", buffering=0)
        except OSError as error:
            raise Unreadable(_why_unopened(path, error)) from None
        status = os.fstat(self._file.fileno())
        self.size = status.st_size
        self._version = _version(status)
        self._inode: int | None = status.st_ino
        if not hasattr(os, "preadv"):
            # On Windows an open handle would block the trainer's rename.
            self.release()

    def read_into(self, offset: int, target: memoryview) -> None:
        self._require_inside(offset, len(target))
        if self._closed:
            raise self._was_closed()
        try:
            if self._file is not None:
                descriptor = self._file.fileno()
                while target and (count := os.preadv(descriptor, [target], offset)):
                    target, offset = target[count:], offset + count
                unchanged = not target and _version(os.fstat(descriptor)) == self._version
            else:
                with self.path.open("rb") as file:
                    file.seek(offset)
                    unchanged = file.readinto(target) == len(target) and self._is(os.fstat(file.fileno()))
        except FileNotFoundError:
            if self._inode is None:
                raise Unreadable(
                    tr("{path} does not exist on the machine that has to read it.", path=self.path)
                ) from None
            raise self._changed("deleted") from None
        except OSError as error:
            raise Unreadable(
                tr("Cannot read {path}: {cause}.", path=self.path.name, cause=cause_of(error))
            ) from None
        except ValueError:
            # Another thread has closed it meanwhile.
            raise self._was_closed() from None
        if not unchanged:
            raise self._changed(self.change())

    def place(self) -> tuple[File, int]:
        return self, 0

    def clone_into(self, descriptor: int, span: range | None = None, at: int = 0) -> bool:
        """Makes a file share this one's blocks, or those of `span`. False if the file system cannot."""
        if sys.platform != "linux":
            return False
        import fcntl
        import struct

        span = span or range(self.size)
        try:
            with self.path.open("rb") as file:
                if not self._is(os.fstat(file.fileno())):
                    return False
                request = struct.pack("qQQQ", file.fileno(), span.start, len(span), at)
                fcntl.ioctl(descriptor, _FICLONERANGE, request)
                unchanged = self._is(os.fstat(file.fileno()))
        except OSError:
            return False
        if not unchanged:
            raise self._changed(self.change())
        return True

    def _was_closed(self) -> CheckpointError:
        return CheckpointError(tr("{name} has been closed.", name=self.path.name))

    def _is(self, status: os.stat_result) -> bool:
        return _version(status) == self._version and self._inode in (None, status.st_ino)

    def change(self) -> FileChange | None:
        try:
            status = self.path.stat()
        except OSError:
            return "deleted"
        if self._is(status):
            return None
        return "truncated" if status.st_size < self.size and status.st_ino == self._inode else "replaced"

    @property
    def just_written(self) -> bool:
        _, modified_ns = self._version
        return abs(time.time() - modified_ns / 1e9) < _RECENT_SECONDS

    def release(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None

    def close(self) -> None:
        self._closed = True
        if self._file is not None:
            self._file.close()

    def __del__(self) -> None:
        # Tensors and queued jobs outlive the tab that opened the file; the last of them closes it.
        self.close()

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        # Machines that share a file do not always agree on its inode, so a copy that is sent has none.
        held = {"path": self.path, "size": self.size, "_version": self._version}
        return None, {**held, "_file": None, "_inode": None, "_closed": False}


def _require_regular(path: Path) -> None:
    """Opening a pipe or a device could wait for ever."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        raise Unreadable(tr("{path} is a folder. Open a checkpoint file instead.", path=path))
    if not stat.S_ISREG(mode):
        raise Unreadable(tr("{path} is not a regular file. Open a checkpoint file instead.", path=path))


def _why_unopened(path: Path, error: OSError) -> str:
    if isinstance(error, PermissionError):
        return tr("Cannot read {path}: permission denied. Ask its owner for read access.", path=path)
    if not isinstance(error, FileNotFoundError):
        return tr("Cannot read {path}: {cause}.", path=path, cause=cause_of(error))
    if os.path.islink(path):  # noqa: PTH114 - Path.is_symlink may raise
        return tr("{path} does not exist: it is a link to a file that is not there.", path=path)
    return tr("{path} does not exist.", path=path)


def _version(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns
