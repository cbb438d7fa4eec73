"""Files behind URLs, read by ranges."""

from __future__ import annotations

import hashlib
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import NamedTuple, Protocol, TypeVar, cast
from urllib.parse import unquote

from explorer.core import progress
from explorer.core.errors import CheckpointError, Unreachable, Unreadable
from explorer.core.files import File, FileChange
from explorer.core.source import CHUNK_BYTES
from explorer.core.urls import Url, without_credentials
from explorer.storage import retries
from explorer.storage.ranges import Fetched

T = TypeVar("T")

_FIRST_FETCH = 4 << 10
_LARGEST_READ_AHEAD = 8 << 20
_CACHED_BYTES = 48 << 20
_CACHED_RANGES = 128
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "sftp": "sftp", "ssh": "sftp", "hf": "hf"}
# Every other scheme is left to fsspec, in stores.py.
_MODULES = {"http": "http", "https": "http", "sftp": "ssh", "ssh": "ssh", "hf": "hub"}


class _Server(Protocol):
    """What each of those modules has. A call is one try, and raises FileNotFoundError for what is absent."""

    def fetch(self, url: Url, start: int, stop: int) -> Fetched: ...

    def kind_of(self, url: Url) -> str: ...

    def names_in(self, folder: Url) -> list[str]:
        """Not for HTTP, which has no listings."""


class _Range(NamedTuple):
    file: tuple[str, str]
    start: int
    data: bytes


# Shared by all files, so that a hundred shards take no more memory than one. The most recent is last.
_cache: list[_Range] = []
_cache_lock = threading.Lock()


class RemoteFile(File):
    """Small reads are served from recent ranges, and one that carries on from the last fetches ahead."""

    __slots__ = ("_expected", "_files_opened", "_key", "_version")
    path: Url

    def __init__(self, url: Url) -> None:
        self.path, self._key = url, (url.visit.key, str(url))
        with _explained(url):
            head = _fetch(url, 0, _FIRST_FETCH, retries.OPENING_SECONDS)
            if head.written_this_second:
                retries.pause(1)
                head = _fetch(url, 0, _FIRST_FETCH, retries.OPENING_SECONDS)
        self._version = url.visit.versions.setdefault(str(url), head.version)
        if not head.version.matches(self._version):
            raise self._changed("replaced")
        self.size, self._files_opened = self._version.size, len(url.visit.versions)
        self._expected = range(0)
        self._keep(0, head.data)

    def read_into(self, offset: int, target: memoryview) -> None:
        self._require_inside(offset, len(target))
        visit = self.path.visit
        if self._files_opened != len(visit.versions) and not visit.commits:
            # The files opened since may be from a newer save, which only asking for this one again shows.
            self._files_opened = len(visit.versions)
            visit.targets.pop(str(self.path), None)
            self.close()
        while target:
            start, data = self._range_at(offset, len(target))
            part = memoryview(data)[offset - start : offset - start + len(target)]
            target[: len(part)] = part
            target, offset = target[len(part) :], offset + len(part)

    def expect(self, offset: int, size: int) -> None:
        self._expected = range(offset, offset + size)

    def _range_at(self, offset: int, size: int) -> tuple[int, bytes]:
        expected = self._expected
        ahead = min(expected.stop - offset, _LARGEST_READ_AHEAD) if offset in expected else _FIRST_FETCH
        with _cache_lock:
            for at in reversed(range(len(_cache))):
                file, start, data = _cache[at]
                if start <= offset <= start + len(data) and file == self._key:
                    if offset < start + len(data):
                        _cache.append(_cache.pop(at))
                        return start, data
                    # Longer reads are a scan's, whose next task is being fetched already.
                    if size <= CHUNK_BYTES:
                        ahead = max(ahead, min(2 * len(data), _LARGEST_READ_AHEAD))
        stop = min(self.size, offset + min(max(size, ahead), _CACHED_BYTES // 2))
        piece = self._fetch_again(self.path, offset, stop, retries.READING_SECONDS)
        if piece is None:
            raise self._changed("deleted")
        if not piece.version.matches(self._version) or not piece.data:
            raise self._changed("replaced")
        self._keep(offset, piece.data)
        return offset, piece.data

    @staticmethod
    def _fetch_again(url: Url, start: int, stop: int, seconds: float) -> Fetched | None:
        """None if the file is gone."""
        try:
            with _explained(url), suppress(FileNotFoundError):
                return _fetch(url, start, stop, seconds)
        except Unreadable as error:
            raise Unreachable(str(error)) from None
        return None

    def _keep(self, start: int, data: bytes) -> None:
        with _cache_lock:
            _cache.append(_Range(self._key, start, data))
            while len(_cache) > _CACHED_RANGES or sum(len(one.data) for one in _cache) > _CACHED_BYTES:
                del _cache[0]

    def change(self) -> FileChange | None:
        """Takes a request, and raises Unreachable if that fails."""
        now = self._fetch_again(self.path.anew(), 0, 1, retries.OPENING_SECONDS)
        if now is None:
            return "deleted"
        return None if now.version.matches(self._version) else "replaced"

    def close(self) -> None:
        with _cache_lock:
            _cache[:] = [one for one in _cache if one.file != self._key]


def kind_of(url: Url) -> str | None:
    """Such as "file" or "directory". None only where the server says that it has no such thing."""
    with _explained(url):
        try:
            return _ask(url, _server_of(url).kind_of)
        except FileNotFoundError:
            return None


def names_in(folder: Url) -> list[str]:
    with _explained(folder):
        return _ask(folder, _server_of(folder).names_in)


def _server_of(url: Url) -> _Server:
    return cast(_Server, import_module(f"explorer.storage.{_MODULES.get(url.scheme, 'stores')}"))


def _ask(url: Url, question: Callable[[Url], T]) -> T:
    return retries.persistently(partial(question, url), url.visit, retries.OPENING_SECONDS)


def _fetch(url: Url, start: int, stop: int, seconds: float) -> Fetched:
    def get(start: int, stop: int) -> Fetched:
        piece = retries.persistently(partial(_server_of(url).fetch, url, start, stop), url.visit, seconds)
        progress.fetched(len(piece.data))
        return piece

    def digest_of_end(size: int) -> str:
        digest, offset = hashlib.sha256(), max(0, size - _FIRST_FETCH)
        while offset < size and (data := get(offset, size).data):
            digest.update(data)
            offset += len(data)
        return digest.hexdigest()

    piece = get(start, stop)
    size, tag, modified = piece.version
    if tag or modified is not None:
        return piece
    # The server says nothing of versions, so the file's last bytes stand in. A zip has its checksums there.
    return piece._replace(version=piece.version._replace(tag=digest_of_end(size)))


@contextmanager
def _explained(url: Url) -> Iterator[None]:
    try:
        yield
    except CheckpointError:
        raise
    except ImportError as error:
        raise _package_needed(url.scheme, error) from None
    except FileNotFoundError:
        raise Unreadable(f"{url} does not exist.") from None
    except PermissionError:
        raise Unreadable(
            f"Cannot read {url}: permission denied. Check your credentials; a signed link may have expired."
        ) from None
    except TimeoutError:
        raise Unreadable(
            f"Reading {url} timed out: the server did not answer for {retries.TIMEOUT_SECONDS:g} seconds. "
            "Try again, or download the file."
        ) from None
    except Exception as error:  # each library has errors of its own
        cause = without_credentials(str(error)) or type(error).__name__
        for secret in filter(None, (url.query, url.login.partition(":")[2])):
            cause = cause.replace(secret, "…").replace(unquote(secret), "…")
        if isinstance(error, retries.Interrupted):
            advice = "Try again later."
        else:
            advice = "Check the address and your connection."
        raise Unreadable(f"Cannot read {url}: {cause.rstrip('.')}. {advice}") from None


def _package_needed(scheme: str, error: ImportError) -> Unreadable:
    extra = _EXTRAS.get(scheme)
    how = f'Install it with: pip install "checkpoint-explorer[{extra}]"' if extra else str(error)
    if getattr(sys, "frozen", False):
        how = f"The installers read only files and web links, so this takes the Python package. {how}"
    return Unreadable(f"Reading {scheme}:// needs a package that is not installed. {how}")
