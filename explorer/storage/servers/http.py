"""Files on web servers, read by ranged requests on fsspec's HTTP session.

fsspec's own `cat_file` would download the whole file from a server that ignores ranges, and hides the
headers that show whether the file is still the same.
"""

import asyncio
import base64
import re
from collections.abc import Mapping
from functools import cache
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote_to_bytes, urljoin

import aiohttp
from fsspec.implementations.http import HTTPFileSystem
from yarl import URL

from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.urls import Url
from explorer.storage import retries
from explorer.storage.retries import BROKE_OFF, Interrupted, NotConnected
from explorer.storage.servers.base import Fetched
from explorer.storage.servers.http_answers import LoginNeeded, read_range

_REDIRECTS = (
    HTTPStatus.MOVED_PERMANENTLY,
    HTTPStatus.FOUND,
    HTTPStatus.SEE_OTHER,
    HTTPStatus.TEMPORARY_REDIRECT,
    HTTPStatus.PERMANENT_REDIRECT,
)
_MOST_REDIRECTS = 10
# A link to a file on the Hub, up to the end of its revision.
_HUB_REVISION = re.compile(r"(?P<repository>[^?]*?/resolve/)(?:refs/(?:pr|convert)/)?[^/?]+/")
_COMMIT = re.compile("[0-9a-f]{40}")


def fetch(url: Url, start: int, stop: int) -> Fetched:
    credentials = {}
    if url.login:
        user, _, password = url.login.partition(":")
        encoded = base64.b64encode(unquote_to_bytes(f"{user}:{password}"))
        credentials["Authorization"] = "Basic " + encoded.decode()
    link = f"{url.scheme}://{url.host}{url.path}"
    if url.query:
        link += f"?{url.query}"
    return fetch_link(url, link, credentials, start, stop)


def is_folder(url: Url) -> bool:
    """Never, since HTTP has no folders. What this finds out is whether the file is there."""
    try:
        fetch(url, 0, 1)
    except PermissionError as error:
        if isinstance(error, LoginNeeded) and not url.visit.answering:
            raise
        if _forbids_absent_files(url):
            raise FileNotFoundError from None
        raise
    return False


def _forbids_absent_files(url: Url) -> bool:
    """Object stores forbid what they do not have, and many servers forbid every hidden name."""
    made_up = ".no-such-file" if url.name.startswith(".") else "no-such-file"
    try:
        fetch(url.with_name(made_up), 0, 1)
    except FileNotFoundError:
        return False
    except PermissionError:
        return True
    return False


def fetch_link(url: Url, link: str, credentials: Mapping[str, str], start: int, stop: int) -> Fetched:
    """`link` is where the file `url` is served. Only that link's own server is sent the `credentials`."""
    try:
        return retries.on_loop(_RangeRequest(url, link, credentials, range(start, stop)).send())
    except (aiohttp.ClientConnectorCertificateError, aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
        raise
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        if isinstance(error.__cause__, ConnectionResetError):
            raise Interrupted(BROKE_OFF) from None
        raise NotConnected(str(error)) from None
    except aiohttp.ClientHttpProxyError as error:
        raise NotConnected(tr("the proxy answers {status}", status=error.status)) from None
    except aiohttp.ClientResponseError:
        raise NotConnected(tr("the server's answer is not HTTP")) from None
    except aiohttp.ClientError:
        raise Interrupted(BROKE_OFF) from None


@cache
def _file_system(loop: asyncio.AbstractEventLoop) -> Any:
    """A forked process has a loop of its own. trust_env brings the user's proxy settings and .netrc."""
    return HTTPFileSystem(loop=loop, client_kwargs={"trust_env": True}, skip_instance_cache=True)


def _as_spelled(link: str) -> URL:
    """A signature covers the link as it is spelled, so one that needs no quoting is sent untouched."""
    return URL(link, encoded=link.isascii() and " " not in link)


class _RangeRequest:
    def __init__(self, url: Url, link: str, credentials: Mapping[str, str], wanted: range) -> None:
        self._url = url
        self._link = link
        self._credentials = credentials
        self._wanted = wanted

    async def send(self) -> Fetched:
        """Goes straight to where the link last redirected, for as long as that works."""
        targets = self._url.visit.targets
        if target := targets.get(str(self._url)):
            try:
                return await self._follow(target)
            except (FileNotFoundError, PermissionError, Unreadable):
                # This is how a signed target expires.
                targets.pop(str(self._url), None)
            except Exception:
                # The next try may be sent to a better machine.
                targets.pop(str(self._url), None)
                raise
        return await self._follow(self._at_noted_commit())

    async def _follow(self, link: str) -> Fetched:
        for redirects in range(_MOST_REDIRECTS):
            async with await self._get(link) as response:
                self._note_commit(response.headers)
                if response.status in _REDIRECTS and "Location" in response.headers:
                    link = urljoin(link, response.headers["Location"])
                    continue
                fetched = await read_range(self._url, response, self._wanted)
            if redirects:
                self._url.visit.targets[str(self._url)] = link
            return fetched
        raise Unreadable(
            tr(
                "Cannot read {url}: the server redirects in a loop, as some do when a login is missing. "
                "Use a direct download link.",
                url=self._url,
            )
        )

    def _note_commit(self, headers: Mapping[str, str]) -> None:
        """The Hub says which commit a branch is at. The visit's other files are read from that commit."""
        revision, commit = _HUB_REVISION.match(self._link), headers.get("X-Repo-Commit", "")
        if revision and _COMMIT.fullmatch(commit):
            self._url.visit.commits.setdefault(revision[0], commit)

    def _at_noted_commit(self) -> str:
        revision, commits = _HUB_REVISION.match(self._link), self._url.visit.commits
        if revision is None or revision[0] not in commits:
            return self._link
        return f"{revision['repository']}{commits[revision[0]]}/{self._link[revision.end() :]}"

    async def _get(self, link: str) -> aiohttp.ClientResponse:
        session: aiohttp.ClientSession = await _file_system(asyncio.get_running_loop()).set_session()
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
                middlewares=[self._authorize],
            )

    async def _authorize(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Credentials set this late overrule .netrc. Among the other headers, the two would be refused."""
        own = _as_spelled(self._link)
        if (request.url.scheme, request.url.host, request.url.port) == (own.scheme, own.host, own.port):
            request.headers.update(self._credentials)
        return await send(request)
