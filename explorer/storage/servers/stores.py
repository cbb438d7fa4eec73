"""Files in S3, Google Cloud Storage, or any other file system that fsspec knows."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, TypeVar

import fsspec

from explorer.core import text
from explorer.core.errors import CheckpointError, Unreadable
from explorer.core.messages import tr
from explorer.core.urls import Url
from explorer.core.versions import Version
from explorer.storage import retries
from explorer.storage.retries import Interrupted
from explorer.storage.servers.base import Fetched
from explorer.storage.servers.registry import usual_schemes

T = TypeVar("T")

# These transfers show no progress, so each gets the time that this many bytes a second would need.
# A dozen of them may share the link.
_SLOWEST_RATE = 10_000
# What the file systems call the thing that changes with a file's content, best first.
_TAGS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "modify", "created")


def fetch(url: Url, start: int, stop: int) -> Fetched:
    try:
        return _ask(url, partial(_read, url, start, stop), (stop - start) / _SLOWEST_RATE)
    except (CheckpointError, FileNotFoundError, PermissionError, TimeoutError):
        raise
    except Exception as error:
        # Each file system has its own errors, and gives up within seconds. An open file is worth more tries.
        if str(url) not in url.visit.versions:
            raise
        raise Interrupted(str(error) or type(error).__name__) from None


def _read(url: Url, start: int, stop: int, system: Any, path: str) -> Fetched:
    """A range comes without its version, so the version is asked for before it and after it."""
    opened = url.visit.versions.get(str(url))
    before = opened or _version_of(system, path)
    stop = min(stop, before.size)
    try:
        data = system.cat_file(path, start=start, end=stop) if start < stop else b""
    except OSError:
        # The range may lie past the end of a newer, smaller version.
        if _version_of(system, path) == before:
            raise
        data = b""
    after = _version_of(system, path)
    if after != before and opened is None:
        raise Unreadable(tr("{name} is still being written. Try again when that is done.", name=url.name))
    if after == before and start < stop and len(data) != stop - start:
        raise Unreadable(
            tr(
                "The server of {url} did not send the range that was asked for, as happens with a file that "
                "is stored compressed. Download it, and open the copy.",
                url=url,
            )
        )
    return Fetched(data, after)


def _version_of(system: Any, path: str) -> Version:
    system.invalidate_cache()
    info = system.info(path)
    return Version(info["size"], next((str(info[key]) for key in _TAGS if info.get(key)), ""))


def is_folder(url: Url) -> bool:
    """Not with `isdir`: S3's starts with a listing, which someone who may read a file need not be allowed."""
    try:
        return bool(_ask(url, lambda system, path: system.info(path)["type"]) == "directory")
    except PermissionError:
        # To someone who may not list, a store forbids what it does not have.
        if url.visit.versions and not _may_list(url.parent):
            raise FileNotFoundError from None
        raise


def _may_list(folder: Url) -> bool:
    try:
        names_in(folder)
    except PermissionError:
        return False
    return True


def names_in(folder: Url) -> list[str]:
    paths = (path.strip("/") for path in _ask(folder, lambda system, path: system.ls(path, detail=False)))
    # A folder that was made in a web console holds an empty object with its own name.
    return [path.rpartition("/")[2] for path in paths if path != (folder.host + folder.path).strip("/")]


def _ask(url: Url, question: Callable[[Any, str], T], more_seconds: float = 0) -> T:
    if url.scheme not in {*fsspec.available_protocols(), *fsspec.registry}:
        *others, last = usual_schemes()
        raise Unreadable(
            tr(
                "{scheme}:// is not a kind of URL that is known. Use {schemes} or {last_scheme}.",
                scheme=url.scheme,
                schemes=text.listed(others),
                last_scheme=last,
            )
        )
    root = replace(url, path="/").with_credentials
    try:
        return retries.on_thread(
            lambda: question(_file_system(root, url.visit.key), url.with_credentials), more_seconds
        )
    except (CheckpointError, FileNotFoundError, PermissionError):
        raise
    except Exception:
        _file_system.cache_clear()  # the next try gets a new connection
        raise


@lru_cache(maxsize=16)
def _file_system(root: str, visit: str) -> Any:
    """It remembers listings and credentials, so each visit has its own."""
    return fsspec.url_to_fs(root, skip_instance_cache=True)[0]
