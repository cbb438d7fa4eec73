"""Asks a URL's server, of whatever kind, and tries again while a failure may pass."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Literal, TypeVar

from explorer.core import progress
from explorer.core.urls import Url
from explorer.storage import retries
from explorer.storage.failures import explained
from explorer.storage.servers.base import Fetched, Server
from explorer.storage.servers.registry import server_kind

T = TypeVar("T")

_DIGESTED_BYTES = 4 << 10


def is_file(url: Url) -> bool:
    return _what_is(url) == "file"


def is_folder(url: Url) -> bool:
    """On a server without listings, it takes a closing slash to name a folder."""
    if url.path.endswith("/"):
        return True
    return server_kind(url.scheme).has_listings and _what_is(url) == "folder"


def names_in(folder: Url) -> list[str]:
    if not server_kind(folder.scheme).has_listings:
        return []
    with explained(folder):
        return _ask(folder, _server(folder).names_in)


def fetch(url: Url, start: int, stop: int, seconds: float | None) -> Fetched:
    """Tries for `seconds`, or once. It raises the server's own errors, so call it within `explained`."""
    fetched = _fetch(url, start, stop, seconds)
    version = fetched.version
    if version.tag or version.modified is not None:
        return fetched
    # The server says nothing of versions, so the file's last bytes stand in. A zip has its checksums there.
    return fetched._replace(version=version._replace(tag=_digest_of_end(url, version.size, seconds)))


def _server(url: Url) -> Server:
    return server_kind(url.scheme).load()


def _ask(url: Url, question: Callable[[Url], T]) -> T:
    return retries.persistently(partial(question, url), url.visit, retries.OPENING_SECONDS)


def _what_is(url: Url) -> Literal["file", "folder", "absent"]:
    """A file is absent only where the server says so. Any other failure is raised."""
    with explained(url):
        try:
            return "folder" if _ask(url, _server(url).is_folder) else "file"
        except FileNotFoundError:
            return "absent"


def _fetch(url: Url, start: int, stop: int, seconds: float | None) -> Fetched:
    request = partial(_server(url).fetch, url, start, stop)
    fetched = request() if seconds is None else retries.persistently(request, url.visit, seconds)
    progress.fetched(len(fetched.data))
    return fetched


def _digest_of_end(url: Url, size: int, seconds: float | None) -> str:
    digest = hashlib.sha256()
    offset = max(0, size - _DIGESTED_BYTES)
    while offset < size and (data := _fetch(url, offset, size, seconds).data):
        digest.update(data)
        offset += len(data)
    return digest.hexdigest()
