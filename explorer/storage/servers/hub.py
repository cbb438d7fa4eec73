"""Files on the Hugging Face Hub. Its library finds them, and they are read like any link."""

import socket
import ssl
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, TypeVar

from huggingface_hub import HfApi, HfFileSystem
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from explorer.core.errors import Refused, Unreadable
from explorer.core.messages import tr
from explorer.core.urls import Url
from explorer.storage import retries
from explorer.storage.retries import Interrupted, NotConnected
from explorer.storage.servers import http
from explorer.storage.servers.base import Fetched
from explorer.storage.servers.http_answers import raise_for_status

T = TypeVar("T")

_CANNOT_CONNECT = (
    ConnectionRefusedError,
    socket.gaierror,
    ssl.SSLCertVerificationError,
    OfflineModeIsEnabled,
)


def fetch(url: Url, start: int, stop: int) -> Fetched:
    link, credentials = _ask(url, lambda hub, path: (hub.url(path), build_hf_headers(token=hub.token)))
    return http.fetch_link(url, link, credentials, start, stop)


def is_folder(url: Url) -> bool:
    return bool(_ask(url, lambda hub, path: hub.info(path)["type"]) == "directory")


def names_in(folder: Url) -> list[str]:
    paths = _ask(folder, lambda hub, path: hub.ls(path, detail=False))
    return [str(path).rpartition("/")[2] for path in paths]


@lru_cache(maxsize=16)
def _hub(visit: str) -> HfFileSystem:
    """It remembers listings and refusals, so each visit has its own."""
    return HfFileSystem(skip_instance_cache=True)


def _ask(url: Url, question: Callable[[HfFileSystem, str], T]) -> T:
    hub = _hub(url.visit.key)
    try:
        return retries.on_thread(lambda: question(hub, _at_commit(hub, url)))
    except HfHubHTTPError as error:
        raise_for_status(url, error.response.status_code, error.response.headers)
        raise
    except (ValueError, NotImplementedError):
        raise Refused(
            tr("{url} is not an address on the Hub. Write it as hf://OWNER/NAME/FILE.", url=url)
        ) from None
    except Exception as error:
        # The library's HTTP client, and so the class of its errors, differs from version to version.
        if any(isinstance(cause, _CANNOT_CONNECT) for cause in _causes(error)):
            raise NotConnected(str(error)) from None
        if type(error).__module__.startswith(("httpx", "requests")):
            raise Interrupted(tr("the connection to the Hub failed")) from None
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _at_commit(hub: HfFileSystem, url: Url) -> str:
    """The path of `url` in the commit that its revision was at when this visit first asked."""
    path = (url.host + url.path).rstrip("/")
    try:
        place: Any = hub.resolve_path(path)
    except FileNotFoundError:
        raise Unreadable(
            tr(
                "Cannot read {url}: the Hub has no such repository or revision, or it is private. Check "
                "the name, or log in with HF_TOKEN or hf auth login.",
                url=url,
            )
        ) from None
    if not hasattr(place, "repo_id"):  # a bucket has no commits
        return path
    repository = place.repo_id if place.repo_type == "model" else f"{place.repo_type}s/{place.repo_id}"
    revision, commits = f"{repository}@{place.revision}", url.visit.commits
    if revision not in commits:
        found = HfApi(endpoint=hub.endpoint, token=hub.token).repo_info(
            place.repo_id, repo_type=place.repo_type, revision=place.revision
        )
        commits.setdefault(revision, str(found.sha))
    return f"{repository}@{commits[revision]}/{place.path_in_repo}".rstrip("/")
