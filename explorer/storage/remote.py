"""Files behind URLs, read by ranges."""

from contextlib import suppress

from explorer.core.errors import Unreachable, Unreadable
from explorer.core.files import File, FileChange
from explorer.core.urls import Url
from explorer.storage import client, retries
from explorer.storage.failures import explained
from explorer.storage.read_ahead import SMALLEST_FETCH, ReadAhead
from explorer.storage.servers.base import Fetched


class RemoteFile(File):
    __slots__ = ("_files_opened", "_reader", "_version")
    path: Url

    def __init__(self, url: Url) -> None:
        self.path = url
        head = _fetch_head(url)
        self._version = url.visit.versions.setdefault(str(url), head.version)
        if not head.version.matches(self._version):
            raise self._changed("replaced")
        self.size = self._version.size
        self._files_opened = len(url.visit.versions)
        self._reader = ReadAhead((url.visit.key, str(url)), self.size, head.data)

    def read_into(self, offset: int, target: memoryview) -> None:
        self._require_inside(offset, len(target))
        visit = self.path.visit
        if self._files_opened != len(visit.versions) and not visit.commits:
            # The files opened since may be from a newer save. Only asking for this one again can show that.
            self._files_opened = len(visit.versions)
            visit.targets.pop(str(self.path), None)
            self._reader.forget()
        self._reader.read_into(offset, target, self._fetch)

    @property
    def is_remote(self) -> bool:
        return True

    def expect(self, offset: int, size: int) -> None:
        self._reader.expected = range(offset, offset + size)

    def change(self) -> FileChange | None:
        """Takes a request, and raises Unreachable if that fails."""
        current = _fetch_again(self.path.anew(), 0, 1, retries.OPENING_SECONDS)
        if current is None:
            return "deleted"
        return None if current.version.matches(self._version) else "replaced"

    def close(self) -> None:
        self._reader.forget()

    def _fetch(self, start: int, stop: int, persist: bool) -> bytes:
        fetched = _fetch_again(self.path, start, stop, retries.READING_SECONDS if persist else None)
        if fetched is None:
            raise self._changed("deleted")
        if not fetched.version.matches(self._version) or not fetched.data:
            raise self._changed("replaced")
        return fetched.data


def _fetch_head(url: Url) -> Fetched:
    with explained(url):
        head = client.fetch(url, 0, SMALLEST_FETCH, retries.OPENING_SECONDS)
        if head.written_this_second:
            # From the next second on, another save would show in the file's time.
            retries.pause(1)
            head = client.fetch(url, 0, SMALLEST_FETCH, retries.OPENING_SECONDS)
    return head


def _fetch_again(url: Url, start: int, stop: int, seconds: float | None) -> Fetched | None:
    """None if the file is gone. It has opened before, so any other failure is the server's, and no damage."""
    try:
        with explained(url), suppress(FileNotFoundError):
            return client.fetch(url, start, stop, seconds)
    except Unreadable as error:
        raise Unreachable(str(error)) from None
    return None
