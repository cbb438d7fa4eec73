"""Files behind URLs, read by ranges."""

from contextlib import suppress

from explorer.core.errors import Unreachable, Unreadable
from explorer.core.files import File, FileChange
from explorer.core.source import CHUNK_BYTES
from explorer.core.urls import Url
from explorer.storage import client, retries
from explorer.storage.failures import explained
from explorer.storage.range_cache import CachedRange, RangeCache
from explorer.storage.servers.base import Fetched

_SMALLEST_FETCH = 4 << 10
_LARGEST_READ_AHEAD = 8 << 20
_LARGEST_FETCH = 24 << 20

# Shared by all files, so that a hundred shards take no more memory than one.
_cache = RangeCache(most_bytes=2 * _LARGEST_FETCH, most_ranges=128)


class RemoteFile(File):
    """Small reads are served from recent ranges. A read that carries on from the last one fetches ahead."""

    __slots__ = ("_expected", "_files_opened", "_key", "_version")
    path: Url

    def __init__(self, url: Url) -> None:
        self.path = url
        self._key = (url.visit.key, str(url))
        head = _fetch_head(url)
        self._version = url.visit.versions.setdefault(str(url), head.version)
        if not head.version.matches(self._version):
            raise self._changed("replaced")
        self.size = self._version.size
        self._files_opened = len(url.visit.versions)
        self._expected = range(0)
        _cache.keep(CachedRange(self._key, 0, head.data))

    def read_into(self, offset: int, target: memoryview) -> None:
        self._require_inside(offset, len(target))
        visit = self.path.visit
        if self._files_opened != len(visit.versions) and not visit.commits:
            # The files opened since may be from a newer save. Only asking for this one again can show that.
            self._files_opened = len(visit.versions)
            visit.targets.pop(str(self.path), None)
            _cache.forget(self._key)
        while target:
            _, start, data = _cache.holding(self._key, offset) or self._fetch_range(offset, len(target))
            part = memoryview(data)[offset - start : offset - start + len(target)]
            target[: len(part)] = part
            target, offset = target[len(part) :], offset + len(part)

    def expect(self, offset: int, size: int) -> None:
        self._expected = range(offset, offset + size)

    def change(self) -> FileChange | None:
        """Takes a request, and raises Unreachable if that fails."""
        current = _fetch_again(self.path.anew(), 0, 1, retries.OPENING_SECONDS)
        if current is None:
            return "deleted"
        return None if current.version.matches(self._version) else "replaced"

    def close(self) -> None:
        _cache.forget(self._key)

    def _fetch_range(self, offset: int, size: int) -> CachedRange:
        length = min(max(size, self._read_ahead(offset, size)), _LARGEST_FETCH)
        fetched = _fetch_again(self.path, offset, min(self.size, offset + length), retries.READING_SECONDS)
        if fetched is None:
            raise self._changed("deleted")
        if not fetched.version.matches(self._version) or not fetched.data:
            raise self._changed("replaced")
        kept = CachedRange(self._key, offset, fetched.data)
        _cache.keep(kept)
        return kept

    def _read_ahead(self, offset: int, size: int) -> int:
        """How much is worth fetching for a read of `size` bytes."""
        expected = self._expected
        ahead = expected.stop - offset if offset in expected else _SMALLEST_FETCH
        # Longer reads are a scan's, whose next task is being fetched already.
        if size <= CHUNK_BYTES:
            ahead = max(ahead, 2 * _cache.longest_ending_at(self._key, offset))
        return min(ahead, _LARGEST_READ_AHEAD)


def _fetch_head(url: Url) -> Fetched:
    with explained(url):
        head = client.fetch(url, 0, _SMALLEST_FETCH, retries.OPENING_SECONDS)
        if head.written_this_second:
            # From the next second on, another save would show in the file's time.
            retries.pause(1)
            head = client.fetch(url, 0, _SMALLEST_FETCH, retries.OPENING_SECONDS)
    return head


def _fetch_again(url: Url, start: int, stop: int, seconds: float) -> Fetched | None:
    """None if the file is gone. It has opened before, so any other failure is the server's, and no damage."""
    try:
        with explained(url), suppress(FileNotFoundError):
            return client.fetch(url, start, stop, seconds)
    except Unreadable as error:
        raise Unreachable(str(error)) from None
    return None
