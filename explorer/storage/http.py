"""Files on web servers, read by ranged requests on fsspec's HTTP session.

fsspec's own `cat_file` would download the whole file from a server that ignores ranges, and hides the
headers that show whether the file is still the same.
"""

import asyncio
import base64
import re
import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote_to_bytes, urljoin

import aiohttp
from fsspec.implementations.http import HTTPFileSystem
from yarl import URL

from explorer.core.errors import Unreadable
from explorer.core.urls import Url
from explorer.core.versions import Version
from explorer.storage import retries
from explorer.storage.ranges import Fetched
from explorer.storage.retries import Interrupted, NotConnected

_CONTENT_RANGE = re.compile(r"bytes[ =](?:(?P<first>\d+)-(?P<last>\d+)|\*)/(?P<size>\d+)", re.IGNORECASE)
_REDIRECTS = (301, 302, 303, 307, 308)
_MOST_REDIRECTS = 10
# Servers that do support ranges may still send all of a small file.
_SMALL_FILE_BYTES = 1 << 20
# A server that sends less than this within the time limit has stalled.
_LEAST_PROGRESS_BYTES = 16 << 10
# A link to a file on the Hub, up to the end of its revision.
_HUB_REVISION = re.compile(r"(?P<repository>[^?]*?/resolve/)(?:refs/(?:pr|convert)/)?[^/?]+/")
_BROKE_OFF = "the server broke off the connection"


class LoginNeeded(PermissionError):
    pass


def fetch(url: Url, start: int, stop: int) -> Fetched:
    headers = {}
    if url.login:
        user, _, password = url.login.partition(":")
        headers["Authorization"] = (
            "Basic " + base64.b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
        )
    link = f"{url.scheme}://{url.host}{url.path}"
    return fetch_link(url, f"{link}?{url.query}" if url.query else link, headers, start, stop)


def kind_of(url: Url) -> str:
    """Object stores forbid what they do not have, so a refusal counts only where a made-up name gets none."""
    try:
        fetch(url, 0, 1)
    except PermissionError as error:
        if isinstance(error, LoginNeeded) and not url.visit.answering:
            raise
        # Many servers forbid every hidden name.
        if _is_forbidden(url.with_name(".no-such-file" if url.name.startswith(".") else "no-such-file")):
            raise FileNotFoundError from None
        raise
    return "file"


def _is_forbidden(url: Url) -> bool:
    try:
        fetch(url, 0, 1)
    except FileNotFoundError:
        return False
    except PermissionError:
        return True
    return False


def fetch_link(url: Url, link: str, credentials: Mapping[str, str], start: int, stop: int) -> Fetched:
    """`link` is where the file `url` is served. Only that link's own server is sent the headers."""
    try:
        return retries.on_loop(_Request(url, link, credentials, range(start, stop)).send())
    except (aiohttp.ClientConnectorCertificateError, aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
        raise
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        if isinstance(error.__cause__, ConnectionResetError):
            raise Interrupted(_BROKE_OFF) from None
        raise NotConnected(str(error)) from None
    except aiohttp.ClientHttpProxyError as error:
        raise NotConnected(f"the proxy answers {error.status}") from None
    except aiohttp.ClientResponseError:
        raise NotConnected("the server's answer is not HTTP") from None
    except aiohttp.ClientError:
        raise Interrupted(_BROKE_OFF) from None


def raise_for_status(url: Url, status: int, headers: Mapping[str, str]) -> None:
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise FileNotFoundError
    if status == HTTPStatus.UNAUTHORIZED:
        raise LoginNeeded
    if status == HTTPStatus.FORBIDDEN:
        raise PermissionError
    if status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS) or status >= 500:
        seconds = _retry_after(headers)
        if seconds > retries.LONGEST_RETRY_AFTER_SECONDS:
            raise Unreadable(
                f"Cannot read {url}: the server answers {status}, and asks for a pause of "
                f"{seconds / 60:.0f} minutes. Try again after that."
            )
        raise Interrupted(f"the server answers {status}", seconds)
    if status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE):
        raise Unreadable(f"Cannot read {url}: the server answers {status}. Check the link in a browser.")


def _retry_after(headers: Mapping[str, str]) -> float:
    asked = headers.get("Retry-After", "")
    if asked.isdecimal():
        return float(asked)
    return max(0, (_moment(asked) or 0) - _server_time(headers))


def _server_time(headers: Mapping[str, str]) -> float:
    return _moment(headers.get("Date", "")) or time.time()


def _moment(date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(date)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


@cache
def _system(loop: asyncio.AbstractEventLoop) -> Any:
    """A forked process has a loop of its own. trust_env brings the user's proxy settings and .netrc."""
    return HTTPFileSystem(loop=loop, client_kwargs={"trust_env": True}, skip_instance_cache=True)


def _as_spelled(link: str) -> URL:
    """A signature covers the link as it is spelled, so one that needs no quoting is sent untouched."""
    return URL(link, encoded=link.isascii() and " " not in link)


class _Request:
    def __init__(self, url: Url, link: str, credentials: Mapping[str, str], wanted: range) -> None:
        self._url, self._link, self._credentials, self._wanted = url, link, credentials, wanted

    async def send(self) -> Fetched:
        visit = self._url.visit
        if target := visit.targets.get(str(self._url)):
            try:
                return await self._follow(target)
            except (FileNotFoundError, PermissionError, Unreadable):  # how a signed target expires
                visit.targets.pop(str(self._url), None)
            except Exception:  # the next try may be sent to a better machine
                visit.targets.pop(str(self._url), None)
                raise
        revision = _HUB_REVISION.match(self._link)
        if revision and revision[0] in visit.commits:
            pinned = f"{revision['repository']}{visit.commits[revision[0]]}/"
            return await self._follow(pinned + self._link[revision.end() :])
        return await self._follow(self._link)

    async def _follow(self, link: str) -> Fetched:
        for redirects in range(_MOST_REDIRECTS):
            async with await self._get(link) as response:
                self._note_commit(response.headers)
                if response.status in _REDIRECTS and "Location" in response.headers:
                    link = urljoin(link, response.headers["Location"])
                    continue
                piece = await self._piece_of(response)
            if redirects:
                self._url.visit.targets[str(self._url)] = link
            return piece
        raise Unreadable(
            f"Cannot read {self._url}: the server redirects in a loop, as some do when a login is missing. "
            "Use a direct download link."
        )

    def _note_commit(self, headers: Mapping[str, str]) -> None:
        """The Hub says which commit a branch is at, and the visit's other files are then asked of that."""
        revision, commit = _HUB_REVISION.match(self._link), headers.get("X-Repo-Commit", "")
        if revision and re.fullmatch("[0-9a-f]{40}", commit):
            self._url.visit.commits.setdefault(revision[0], commit)

    async def _get(self, link: str) -> aiohttp.ClientResponse:
        async def authorize(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            # Set this late, credentials overrule .netrc. Among the other headers, aiohttp would refuse both.
            own = _as_spelled(self._link)
            if (request.url.scheme, request.url.host, request.url.port) == (own.scheme, own.host, own.port):
                request.headers.update(self._credentials)
            return await send(request)

        session: aiohttp.ClientSession = await _system(asyncio.get_running_loop()).set_session()
        async with asyncio.timeout(retries.TIMEOUT_SECONDS):
            return await session.get(
                _as_spelled(link),
                headers={
                    "Range": f"bytes={self._wanted.start}-{self._wanted.stop - 1}",
                    "Accept-Encoding": "identity",
                },
                timeout=aiohttp.ClientTimeout(sock_connect=retries.TIMEOUT_SECONDS / 2),
                allow_redirects=False,
                auto_decompress=False,
                middlewares=[authorize],
            )

    async def _piece_of(self, response: aiohttp.ClientResponse) -> Fetched:
        status, headers, start = response.status, response.headers, self._wanted.start
        raise_for_status(self._url, status, headers)
        sent = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", ""))
        if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return Fetched(b"", Version(int(sent["size"]) if sent else 0))
        if not sent and response.content_type == "text/html" and response.content_length != 0:
            raise Unreadable(f"{self._url} is a web page, not the checkpoint. Use its direct download link.")
        if (encoding := headers.get("Content-Encoding", "").lower()) not in ("", "identity", "aws-chunked"):
            raise Unreadable(
                f"The server of {self._url} compresses it ({encoding}) though asked not to, so the file "
                "cannot be read in parts. Download it, and open the copy."
            )
        if (
            sent
            and sent["first"]
            and start - _SMALL_FILE_BYTES <= int(sent["first"]) <= start <= int(sent["last"])
        ):
            # A cache may start at the edge of its own block.
            first, size = int(sent["first"]), int(sent["size"])
            data = await _body(response, min(self._wanted.stop, int(sent["last"]) + 1) - first)
        else:
            first, data = 0, await self._whole_file(response)
            size = len(data)
        data = data[start - first : self._wanted.stop - first]
        if not data and start < size:
            raise Interrupted(_BROKE_OFF)
        # A proxy weakens a tag when it may compress, and the file is still the same.
        tag = headers.get("ETag", "").removeprefix("W/").strip('"')
        modified = _moment(headers.get("Last-Modified", ""))
        return Fetched(data, Version(size, tag, modified), abs(_server_time(headers) - (modified or 0)) < 1)

    async def _whole_file(self, response: aiohttp.ClientResponse) -> bytes:
        limit = max(_SMALL_FILE_BYTES, len(self._wanted))
        # Without either, a body that was cut would pass for a shorter file.
        has_an_end = response.content_length is not None or "Transfer-Encoding" in response.headers
        if response.status == HTTPStatus.OK and has_an_end and (response.content_length or 0) <= limit:
            data = await _body(response, limit + 1)
            if len(data) <= limit:
                if response.content.exception():
                    raise Interrupted(_BROKE_OFF)
                return data
        raise Unreadable(
            f"The server of {self._url} does not support range requests, so the file cannot be read in "
            "parts. Download it, and open the copy."
        )


async def _body(response: aiohttp.ClientResponse, size: int) -> bytes:
    """Up to `size` bytes. Of a body that is cut, what has arrived is still good."""
    blocks, received, last_progress = [], 0, 0
    async with asyncio.timeout(retries.TIMEOUT_SECONDS) as limit:
        while received < size:
            try:
                block = await response.content.read(size - received)
            except aiohttp.ClientError:
                break
            if not block:
                break
            blocks.append(block)
            received += len(block)
            if received - last_progress >= _LEAST_PROGRESS_BYTES:
                last_progress = received
                limit.reschedule(asyncio.get_running_loop().time() + retries.TIMEOUT_SECONDS)
    return b"".join(blocks)
