"""Temporary copies of remote tensors that are read across their rows, which takes many passes."""

import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import finalize

from explorer.core import progress
from explorer.core.errors import WriteFailed
from explorer.core.messages import tr
from explorer.core.os_errors import cause_of
from explorer.core.recent import Recent
from explorer.core.source import CHUNK_BYTES, ByteSource

# One block may need a matrix from each source of an average, or a piece from each rank.
_spools: Recent[ByteSource, "_Spool"] = Recent(64)


def spooled(source: ByteSource, offset: int, size: int, wanted: int) -> ByteSource:
    """A local source with the same bytes in this range, of which `wanted` will be used.

    What an earlier call has copied is not read again. The copy goes once the whole source has been used.
    """
    spool = _spools.get(source, lambda: _Spool(source.size))
    spool.copy(source, offset, size)
    spool.unused -= wanted
    if spool.unused <= 0:
        _spools.forget(source)
    return spool


class _Spool(ByteSource):
    """A file that has no name, and holes where nothing has been copied."""

    def __init__(self, size: int) -> None:
        self.size = self.unused = size
        with _on_temporary_disk():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        finalize(self, self._file.close)
        self._copied: set[int] = set()
        self._copying, self._seeking = threading.Lock(), threading.Lock()

    def copy(self, source: ByteSource, offset: int, size: int) -> None:
        """In order, so that a record's checksum is summed on the way."""
        starts = range(offset - offset % CHUNK_BYTES, offset + size, CHUNK_BYTES)
        for start in starts:
            progress.check()
            with self._copying:
                if start not in self._copied:
                    source.expect(starts.start, offset + size - starts.start)
                    self._write(start, memoryview(source.read(start, min(CHUNK_BYTES, self.size - start))))
                    self._copied.add(start)

    def _write(self, offset: int, data: memoryview) -> None:
        with self._seeking, _on_temporary_disk():
            self._file.seek(offset)
            while data:
                data = data[self._file.write(data) :]

    def read_into(self, offset: int, target: memoryview) -> None:
        with self._seeking:
            self._file.seek(offset)
            self._file.readinto(target)


@contextmanager
def _on_temporary_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WriteFailed(
            tr("Cannot write {path}: {cause}.", path=tempfile.gettempdir(), cause=cause_of(error))
        ) from None
