"""Takes the bytes of one output file, and has the disk keep up with them."""

import os
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from explorer.core.cloning import BLOCK_BYTES, SMALLEST_CLONE, CloningWrite
from explorer.core.progress import Progress
from explorer.core.source import Buffer, ByteSource, Slice
from explorer.storage.local import FileSource

# The disk starts on this much while the rest is still being produced.
_SYNC_BYTES = 16 << 20
# Waiting when this far ahead of the disk keeps the progress true and a cancel quick.
_MAX_UNSYNCED_BYTES = 256 << 20
# Beyond this, an output does not stay in the cache, where it would take fresh pages and push its sources out.
_CACHED_BYTES = 256 << 20
_sync_data = getattr(os, "fdatasync", os.fsync)


def _sync(descriptor: int, written: int) -> None:
    _sync_data(descriptor)
    if sys.platform == "linux" and written > _CACHED_BYTES:
        os.posix_fadvise(descriptor, 0, written, os.POSIX_FADV_DONTNEED)


class Sink:
    def __init__(self, file: BinaryIO, background: ThreadPoolExecutor, progress: Progress) -> None:
        self.file, self._background, self.progress = file, background, progress
        self._unsynced = 0
        self._syncing: Future[None] | None = None

    def write(self, data: Buffer) -> None:
        self.file.write(data)
        self._unsynced += len(data)
        self.progress.advance(len(data))
        if self._unsynced <= _SYNC_BYTES:
            return
        if self._syncing:
            if not self._syncing.done() and self._unsynced <= _MAX_UNSYNCED_BYTES:
                return
            self._syncing.result()
        self._syncing = self._background.submit(_sync, self.file.fileno(), self.file.tell())
        self._unsynced = 0

    def finish(self) -> None:
        self.file.flush()
        os.fsync(self.file.fileno())
        if self._syncing:
            self._syncing.result()


class CloningSink(CloningWrite):
    """For a saved edit, most of whose bytes are its source's."""

    def __init__(self, sink: Sink, folder: Path) -> None:
        self._sink, self._folder = sink, folder
        self._can_clone: dict[FileSource, bool] = {}
        self.position = 0
        self.cloned: set[ByteSource] = set()

    def __call__(self, data: Buffer, /) -> None:
        self._sink.write(data)
        self.position += len(data)

    def clonable_start(self, source: ByteSource) -> int | None:
        place = self._clonable_place(source)
        return place[1] if place else None

    def _clonable_place(self, source: ByteSource) -> tuple[FileSource, int] | None:
        match source.size >= SMALLEST_CLONE and source.place():
            case (FileSource() as file, int(start)):
                if file not in self._can_clone:
                    self._can_clone[file] = can_clone(file, self._folder)
                if self._can_clone[file]:
                    return file, start
        return None

    def clone(self, source: ByteSource) -> bool:
        place = self._clonable_place(source)
        if place is None or (place[1] - self.position) % BLOCK_BYTES:
            return False
        file, start = place
        head = -start % BLOCK_BYTES
        whole = (source.size - head) // BLOCK_BYTES * BLOCK_BYTES
        blocks = range(start + head, start + head + whole)
        self(source.read(0, head))
        self._sink.file.flush()
        if file.clone_into(self._sink.file.fileno(), blocks, self.position):
            self.position = self._sink.file.seek(self.position + whole)
            self._sink.progress.advance(whole)
            self.cloned.add(source)
        else:
            for chunk in Slice(source, head, whole).chunks():
                self(chunk)
        self(source.read(head + whole, source.size - head - whole))
        return True


def can_clone(file: FileSource, folder: Path) -> bool:
    """Only a trial tells."""
    with tempfile.TemporaryFile(dir=folder) as trial:
        return file.clone_into(trial.fileno(), range(min(file.size, BLOCK_BYTES)))
