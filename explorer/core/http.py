"""One ranged request on fsspec's HTTP session.

fsspec's own `cat_file` would download the whole file from a server that ignores ranges, and hides the
headers that show whether the file is still the same.
"""

import asyncio
import re
from concurrent.futures import Future
from functools import cache
from typing import Any

import aiohttp
from fsspec.implementations.http import HTTPFileSystem

from explorer.core.errors import Unreadable
from explorer.core.urls import Url

_CONTENT_RANGE = re.compile(r"bytes (?:(\d+)-\d+|\*)/(\d+)")
_ATTEMPTS = 3
_BUSY = (429, 500, 502, 503, 504)


@cache
def _system(encoded: bool) -> Any:
    # trust_env brings the user's proxy settings and .netrc.
    return HTTPFileSystem(client_kwargs={"trust_env": True}, encoded=encoded)


def get_range(url: Url, start: int, stop: int, patience: float) -> Future[tuple[bytes, int, str]]:
    """The bytes, the file's size, and the stamp of its version."""
    # A signature covers the link as it is spelled, so one that needs no quoting is sent untouched.
    system = _system(encoded=url.with_credentials.isascii() and " " not in url.with_credentials)
    return asyncio.run_coroutine_threadsafe(_persistently(system, url, start, stop, patience), system.loop)


async def _persistently(system: Any, url: Url, start: int, stop: int, patience: float) -> Any:
    """One dropped connection should not end an export of many gigabytes."""
    attempt = 0
    while True:
        attempt += 1
        try:
            return await _request(system, url, start, stop, patience)
        except (aiohttp.ClientPayloadError, aiohttp.ServerDisconnectedError, ConnectionError) as error:
            if attempt == _ATTEMPTS:
                cause = error if type(error) is ConnectionError else "the server broke off the connection"
                raise Unreadable(f"Cannot read {url}: {cause}. Try again.") from None
            await asyncio.sleep(attempt / 4)


async def _request(system: Any, url: Url, start: int, stop: int, patience: float) -> tuple[bytes, int, str]:
    session = await system.set_session()
    async with session.get(
        system.encode_url(url.with_credentials),
        headers={"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"},
        timeout=aiohttp.ClientTimeout(total=None, connect=patience, sock_read=patience),
        auto_decompress=False,
    ) as response:
        status, headers = response.status, response.headers
        stamp = headers.get("ETag") or headers.get("Last-Modified") or ""
        if status in (404, 410):
            raise FileNotFoundError
        if status in (401, 403):
            raise PermissionError
        if status in _BUSY:
            raise ConnectionError(f"the server answers {status}")
        sent = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", ""))
        if status == 416 or (status == 200 and response.content_length == 0):
            return b"", int(sent[2]) if sent else 0, stamp
        if status == 200 and response.content_type == "text/html":
            raise Unreadable(f"{url} is a web page, not the checkpoint. Use its direct download link.")
        if status not in (200, 206):
            raise Unreadable(f"Cannot read {url}: the server answers {status}.")
        if status == 200 or sent is None or sent[1] != str(start):
            raise Unreadable(
                f"The server of {url} does not support range requests, so the file cannot be read in parts. "
                "Download it, and open the copy."
            )
        size = int(sent[2])
        try:
            return await response.content.readexactly(max(0, min(stop, size) - start)), size, stamp
        except asyncio.IncompleteReadError:
            raise ConnectionResetError from None
