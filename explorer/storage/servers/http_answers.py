"""Reads a web server's answer to a request for a range: its status, its dates and its body."""

import asyncio
import re
import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import aiohttp

from explorer.core.errors import Unreadable
from explorer.core.messages import sentences, tr
from explorer.core.urls import Url
from explorer.core.versions import Version
from explorer.storage import retries
from explorer.storage.retries import BROKE_OFF, Interrupted
from explorer.storage.servers.base import Fetched

_CONTENT_RANGE = re.compile(r"bytes[ =](?:(?P<first>\d+)-(?P<last>\d+)|\*)/(?P<size>\d+)", re.IGNORECASE)
_ANSWERS = (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT, HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
_TRY_LATER = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_UNCOMPRESSED = ("", "identity", "aws-chunked")
# Servers that do support ranges may still send all of a small file.
_SMALL_FILE_BYTES = 1 << 20
# A server that sends less than this within the time limit has stalled.
_LEAST_PROGRESS_BYTES = 16 << 10


class LoginNeeded(PermissionError):
    """The server asks for a login, where a plain PermissionError may also hide an absent file."""


def raise_for_status(url: Url, status: int, headers: Mapping[str, str]) -> None:
    if status in _ANSWERS:
        return
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise FileNotFoundError
    if status == HTTPStatus.UNAUTHORIZED:
        raise LoginNeeded
    if status == HTTPStatus.FORBIDDEN:
        raise PermissionError
    if status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _TRY_LATER:
        raise Unreadable(
            tr(
                "Cannot read {url}: the server answers {status}. Check the link in a browser.",
                url=url,
                status=status,
            )
        )
    seconds = _retry_after(headers)
    if seconds > retries.LONGEST_RETRY_AFTER_SECONDS:
        raise Unreadable(
            tr(
                "Cannot read {url}: the server answers {status}, and asks for a pause of {minutes:.0f} "
                "minutes. Try again after that.",
                url=url,
                status=status,
                minutes=seconds / 60,
            )
        )
    raise Interrupted(tr("the server answers {status}", status=status), seconds)


async def read_range(url: Url, response: aiohttp.ClientResponse, wanted: range) -> Fetched:
    headers = response.headers
    raise_for_status(url, response.status, headers)
    sent = _CONTENT_RANGE.fullmatch(headers.get("Content-Range", ""))
    if response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
        return Fetched(b"", Version(int(sent["size"]) if sent else 0))
    _require_plain_bytes(url, response, is_range=sent is not None)
    if sent and _holds(sent, wanted.start):
        first, size = int(sent["first"]), int(sent["size"])
        body = await _body(response, min(wanted.stop, int(sent["last"]) + 1) - first)
    else:
        body = await _whole_file(url, response, limit=max(_SMALL_FILE_BYTES, len(wanted)))
        first, size = 0, len(body)
    data = body[wanted.start - first : wanted.stop - first]
    if not data and wanted.start < size:
        raise Interrupted(BROKE_OFF)
    # A proxy weakens a tag when it may compress, and the file is still the same.
    tag = headers.get("ETag", "").removeprefix("W/").strip('"')
    modified = _timestamp(headers.get("Last-Modified", ""))
    written_this_second = abs(_server_time(headers) - (modified or 0)) < 1
    return Fetched(data, Version(size, tag, modified), written_this_second)


def _holds(sent: re.Match[str], start: int) -> bool:
    """Whether the range sent holds the byte at `start`. A cache may begin at its own block's edge."""
    if not sent["first"]:
        return False
    return start - _SMALL_FILE_BYTES <= int(sent["first"]) <= start <= int(sent["last"])


def _require_plain_bytes(url: Url, response: aiohttp.ClientResponse, is_range: bool) -> None:
    if not is_range and response.content_type == "text/html" and response.content_length != 0:
        problem = tr("{url} is a web page, not the checkpoint. Use its direct download link.", url=url)
        advice = None if url.suffix else tr("If it is a folder, end the URL with a slash.")
        raise Unreadable(sentences(problem, advice))
    encoding = response.headers.get("Content-Encoding", "").lower()
    if encoding not in _UNCOMPRESSED:
        raise Unreadable(
            tr(
                "The server of {url} compresses it ({encoding}) though asked not to, so the file cannot be "
                "read in parts. Download it, and open the copy.",
                url=url,
                encoding=encoding,
            )
        )


async def _whole_file(url: Url, response: aiohttp.ClientResponse, limit: int) -> bytes:
    # Without either of these headers, a body that was cut would pass for a shorter file.
    has_an_end = response.content_length is not None or "Transfer-Encoding" in response.headers
    if response.status == HTTPStatus.OK and has_an_end and (response.content_length or 0) <= limit:
        data = await _body(response, limit + 1)
        if len(data) <= limit:
            if response.content.exception():
                raise Interrupted(BROKE_OFF)
            return data
    raise Unreadable(
        tr(
            "The server of {url} does not support range requests, so the file cannot be read in parts. "
            "Download it, and open the copy.",
            url=url,
        )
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
                retries.extend(limit)
    return b"".join(blocks)


def _retry_after(headers: Mapping[str, str]) -> float:
    """The header holds seconds, or a date by the server's clock."""
    asked = headers.get("Retry-After", "")
    if asked.isdecimal():
        return float(asked)
    return max(0, (_timestamp(asked) or 0) - _server_time(headers))


def _server_time(headers: Mapping[str, str]) -> float:
    return _timestamp(headers.get("Date", "")) or time.time()


def _timestamp(date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(date)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
