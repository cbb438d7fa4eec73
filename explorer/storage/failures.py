"""Puts what went wrong with a server into words, without the URL's credentials."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from explorer.core.errors import CheckpointError, Unreadable
from explorer.core.messages import sentences, tr
from explorer.core.urls import Url, without_credentials
from explorer.storage import retries
from explorer.storage.servers.registry import server_kind


@contextmanager
def explained(url: Url) -> Iterator[None]:
    try:
        yield
    except CheckpointError:
        raise
    except Exception as error:  # each library has errors of its own
        raise Unreadable(_in_words(url, error)) from None


def _in_words(url: Url, error: Exception) -> str:
    if isinstance(error, ImportError):
        return _package_needed(url.scheme, error)
    if isinstance(error, FileNotFoundError):
        return tr("{path} does not exist.", path=url)
    if isinstance(error, PermissionError):
        return tr(
            "Cannot read {url}: permission denied. Check your credentials; a signed link may have expired.",
            url=url,
        )
    if isinstance(error, TimeoutError):
        return tr(
            "Reading {url} timed out: the server did not answer for {seconds:g} seconds. Try again, or "
            "download the file.",
            url=url,
            seconds=retries.TIMEOUT_SECONDS,
        )
    failure = tr("Cannot read {path}: {cause}.", path=url, cause=_cause(url, error))
    if isinstance(error, retries.Interrupted):
        return sentences(failure, tr("Try again later."))
    return sentences(failure, tr("Check the address and your connection."))


def _cause(url: Url, error: Exception) -> str:
    """A library's own words, which may repeat the URL's password or its signed query."""
    cause = without_credentials(str(error)) or type(error).__name__
    password = url.login.partition(":")[2]
    for secret in filter(None, (url.query, password)):
        cause = cause.replace(secret, "…").replace(unquote(secret), "…")
    return cause.rstrip(".")


def _package_needed(scheme: str, error: ImportError) -> str:
    parts = [tr("Reading {scheme}:// needs a package that is not installed.", scheme=scheme)]
    if getattr(sys, "frozen", False):
        parts.append(tr("The installers read only files and web links, so this takes the Python package."))
    if extra := server_kind(scheme).extra:
        parts.append(tr("Install it with: {command}", command=f'pip install "checkpoint-explorer[{extra}]"'))
    else:
        parts.append(str(error))
    return sentences(*parts)
