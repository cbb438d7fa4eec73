"""Files behind URLs, read by ranges through fsspec."""

from __future__ import annotations

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from explorer.core import progress
from explorer.core.errors import CheckpointError, Unreadable
from explorer.core.files import File, FileChange
from explorer.core.source import CHUNK_BYTES
from explorer.core.urls import Url, without_credentials

T = TypeVar("T")

# How long a server may stay silent.
TIMEOUT_SECONDS = 30.0
# Only HTTP shows a transfer's progress; any other gets the time that this many bytes a second would need.
_SLOWEST_RATE = 100_000
_FIRST_FETCH = 4 << 10
_LARGEST_READ_AHEAD = 8 << 20
_CACHED_BYTES = 48 << 20
_CACHED_RANGES = 128
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "sftp": "sftp", "ssh": "sftp", "hf": "hf"}
# What the file systems call the thing that changes with a file's content, best first.
_STAMPS = ("ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "last_modified", "created")


class Version(NamedTuple):
    size: int
    stamp: str


class _Range(NamedTuple):
    file: tuple[Url, object]
    start: int
    data: bytes


# Shared by all files, so that a hundred shards take no more memory than one. The most recent is last.
_cache: list[_Range] = []
_cache_lock = threading.Lock()
_sftp_lock = threading.Lock()


class RemoteFile(File):
    """Small reads are served from recent ranges, and one that carries on from the last fetches ahead."""

    __slots__ = ("_expected", "_key", "_pinned", "_version")
    path: Url

    def __init__(self, url: Url) -> None:
        self.path = url
        with _explained(url):
            self._pinned = (_call(url, _at_commit) if url.scheme == "hf" else None) or url
            head, self._version = _fetch(self._pinned, 0, _FIRST_FETCH)
        self.size = self._version.size
        # A server that gives no stamp could serve other bytes the next time the file is opened.
        self._key = url, time.time_ns()
        self._expected = range(0)
        self._keep(0, head)

    def read_into(self, offset: int, target: memoryview) -> None:
        self._require_inside(offset, len(target))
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
        with _explained(self.path):
            try:
                data, version = _fetch(self._pinned, offset, stop)
            except FileNotFoundError:
                raise self._changed("deleted") from None
        if version != self._version:
            raise self._changed("replaced")
        if len(data) != stop - offset:
            raise Unreadable(f"The server sent only a part of what was asked of {self.path}. Try again.")
        self._keep(offset, data)
        return offset, data

    def _keep(self, start: int, data: bytes) -> None:
        with _cache_lock:
            _cache.append(_Range(self._key, start, data))
            while len(_cache) > _CACHED_RANGES or sum(len(one.data) for one in _cache) > _CACHED_BYTES:
                del _cache[0]

    def change(self) -> FileChange | None:
        """Takes a request. A server that cannot be reached says nothing about the file."""
        try:
            with _explained(self.path):
                try:
                    return None if _fetch(self.path, 0, 1)[1] == self._version else "replaced"
                except FileNotFoundError:
                    return "deleted"
        except Unreadable:
            return None

    def close(self) -> None:
        with _cache_lock:
            _cache[:] = [one for one in _cache if one.file != self._key]


def is_file(url: Url) -> bool:
    with _explained(url):
        try:
            if not url.is_http:
                return bool(_call(url, lambda system, path: system.info(path))["type"] != "directory")
            _fetch(url, 0, 1)
        except (FileNotFoundError, PermissionError):  # object stores forbid what they do not have
            return False
    return True


def is_dir(url: Url) -> bool:
    """S3's own `isdir` starts with a listing, which someone who may read a file need not be allowed."""
    with _explained(url):
        try:
            return bool(_call(url, lambda system, path: system.info(path))["type"] == "directory")
        except FileNotFoundError:
            return False


def names_in(folder: Url) -> list[str]:
    with _explained(folder):
        paths = _call(folder, lambda system, path: system.ls(path, detail=False))
    return [path.rstrip("/").rpartition("/")[2] for path in paths]


def _fetch(url: Url, start: int, stop: int) -> tuple[bytes, Version]:
    """The bytes that the file has in this range, and the version that they are from."""
    if url.is_http:
        from explorer.core.http import get_range

        data, size, stamp = _awaited(get_range(url, start, stop, TIMEOUT_SECONDS), None)
    else:

        def read(system: Any, path: str) -> tuple[bytes, int, str]:
            before = _version_of(system, url, path) if not start else None
            end = min(stop, before.size) if before else stop
            data = system.cat_file(path, start=start, end=end, **_unbuffered(url)) if end else b""
            after = _version_of(system, url, path)
            if before not in (None, after):
                raise Unreadable(f"{url.name} is still being written. Try again when that is done.")
            return data, *after

        data, size, stamp = _call(url, read, (stop - start) / _SLOWEST_RATE)
    progress.fetched(len(data))
    return data, Version(size, stamp)


def _unbuffered(url: Url) -> dict[str, str]:
    """The Hub's file system reads through a file object, which would fetch megabytes ahead."""
    return {"cache_type": "none"} if url.scheme == "hf" else {}


def _at_commit(hub: Any, path: str) -> Url | None:
    """A file on the Hub cannot change within a commit, so its folder need not be listed for each range."""
    place = hub.resolve_path(path)
    if not hasattr(place, "repo_id"):  # a bucket has no commits
        return None
    commit = hub._api.repo_info(place.repo_id, repo_type=place.repo_type, revision=place.revision).sha
    kind = "" if place.repo_type == "model" else f"{place.repo_type}s/"
    return Url.parse(f"hf://{kind}{place.repo_id}@{commit}/{place.path_in_repo}")


def _version_of(system: Any, url: Url, path: str) -> Version:
    if url.scheme != "hf" or not re.search(r"@[0-9a-f]{40}/", path):
        system.invalidate_cache(path)
    info = system.info(path)
    return Version(info["size"], next((str(info[key]) for key in _STAMPS if info.get(key)), ""))


def _call(url: Url, work: Callable[[Any, str], T], more_seconds: float = 0) -> T:
    """On a thread of its own, which is left behind if the server never answers."""
    future: Future[T] = Future()
    # One SFTP channel serves one request at a time.
    turn: AbstractContextManager[object] = _sftp_lock if _EXTRAS.get(url.scheme) == "sftp" else nullcontext()

    def run() -> None:
        try:
            with turn:
                if future.set_running_or_notify_cancel():
                    future.set_result(work(*_file_system(url)))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True, name="remote").start()
    return _awaited(future, TIMEOUT_SECONDS + more_seconds)


def _awaited(future: Future[T], seconds: float | None) -> T:
    started = time.monotonic()
    try:
        while not wait([future], 0.1).done:
            progress.check()
            if seconds is not None and time.monotonic() - started > seconds:
                raise TimeoutError
        return future.result()
    finally:
        future.cancel()


def _file_system(url: Url) -> tuple[Any, str]:
    import fsspec

    if url.scheme not in {*fsspec.available_protocols(), *fsspec.registry}:
        raise Unreadable(
            f"{url.scheme}:// is not a kind of URL that is known. Use https, s3, gs, sftp or hf."
        )
    try:
        kind = fsspec.get_filesystem_class(url.scheme)
    except ImportError as error:
        extra = _EXTRAS.get(url.scheme)
        how = f'Install it with: pip install "checkpoint-explorer[{extra}]"' if extra else str(error)
        if getattr(sys, "frozen", False):
            how = f"The installers read only files and web links, so this takes the Python package. {how}"
        raise Unreadable(f"Reading {url.scheme}:// needs a package that is not installed. {how}") from None
    if _EXTRAS.get(url.scheme) == "sftp":
        from explorer.core.ssh import connection_options

        return _connected(kind, connection_options(url, TIMEOUT_SECONDS)), url.path
    options = kind._get_kwargs_from_urls(url.with_credentials)
    return _connected(kind, tuple(options.items())), kind._strip_protocol(url.with_credentials)


@lru_cache(maxsize=16)
def _connected(kind: Any, options: tuple[tuple[str, Any], ...]) -> Any:
    """fsspec keeps its instances by thread, and every call here has a new one."""
    return kind(**dict(options), skip_instance_cache=True)


@contextmanager
def _explained(url: Url) -> Iterator[None]:
    try:
        yield
    except CheckpointError:
        raise
    except FileNotFoundError:
        raise Unreadable(f"{url} does not exist.") from None
    except PermissionError:
        raise Unreadable(
            f"Cannot read {url}: permission denied. Check your credentials; a signed link may have expired."
        ) from None
    except Exception as error:  # each file system has errors of its own
        _connected.cache_clear()
        if isinstance(error, TimeoutError):
            raise Unreadable(
                f"Reading {url} timed out: the server did not answer for {TIMEOUT_SECONDS:g} seconds. Try "
                "again, or download the file."
            ) from None
        cause = without_credentials(str(error)) or type(error).__name__
        for secret in filter(None, (url.query, url.login.partition(":")[2])):
            cause = cause.replace(secret, "…").replace(unquote(secret), "…")
        raise Unreadable(f"Cannot read {url}: {cause.rstrip('.')}.") from None
