"""Files behind sftp:// URLs."""

import asyncio
import stat
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import NamedTuple

import asyncssh

from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.urls import Url
from explorer.core.versions import Version
from explorer.storage import retries
from explorer.storage.retries import BROKE_OFF, Interrupted, NotConnected
from explorer.storage.servers.base import Fetched
from explorer.storage.servers.ssh_config import connection_options

_BROKEN = (
    asyncssh.DisconnectError,
    asyncssh.ChannelOpenError,
    asyncssh.SFTPConnectionLost,
    asyncssh.SFTPNoConnection,
    ConnectionError,
)
_ABSENT = (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath, asyncssh.SFTPNotADirectory)


class _SftpConnection(NamedTuple):
    ssh: asyncssh.SSHClientConnection
    sftp: asyncssh.SFTPClient


def fetch(url: Url, start: int, stop: int) -> Fetched:
    async def read() -> Fetched:
        async with _session(url) as (sftp, limit):
            before = _version_of(await sftp.stat(url.path))
            size = max(0, min(stop, before.size) - start)
            # Not in a `with`, which would wait for a frozen server to close the file.
            file = await sftp.open(url.path, "rb")
            blocks = {}
            async for offset, block in await file.read_parallel(size, start):
                blocks[offset] = block
                retries.extend(limit)
            await file.close()
            after = _version_of(await sftp.stat(url.path))
        data = b"".join(blocks[offset] for offset in sorted(blocks))
        if after != before or len(data) != size:
            raise Interrupted(tr("it is still being written"))
        return Fetched(data, after, written_this_second=abs(time.time() - (after.modified or 0)) < 1)

    return retries.on_loop(read())


def _version_of(status: asyncssh.SFTPAttrs) -> Version:
    return Version(status.size or 0, modified=status.mtime)


def is_folder(url: Url) -> bool:
    async def look() -> bool:
        async with _session(url) as (sftp, _):
            status = await sftp.stat(url.path or "/")
        return stat.S_ISDIR(status.permissions or 0)

    return retries.on_loop(look())


def names_in(folder: Url) -> list[str]:
    async def look() -> list[str]:
        async with _session(folder) as (sftp, _):
            return [name for name in await sftp.listdir(folder.path or "/") if name not in (".", "..")]

    return retries.on_loop(look())


@cache
def _idle_connections(loop: asyncio.AbstractEventLoop, login: str, host: str) -> list[_SftpConnection]:
    """A forked process has a loop of its own."""
    return []


@asynccontextmanager
async def _session(url: Url) -> AsyncIterator[tuple[asyncssh.SFTPClient, asyncio.Timeout]]:
    """A request has its connection to itself, so one that freezes holds up no other."""
    idle = _idle_connections(asyncio.get_running_loop(), url.login, url.host)
    try:
        async with asyncio.timeout(retries.TIMEOUT_SECONDS) as limit:
            connection = idle.pop() if idle else await _connect(url)
            try:
                yield connection.sftp, limit
            except _ABSENT:
                idle.append(connection)
                raise FileNotFoundError from None
            except asyncssh.SFTPPermissionDenied:
                idle.append(connection)
                raise PermissionError from None
            except BaseException:
                # What ended this connection has likely ended those that were waiting.
                for doubtful in (connection, *idle):
                    doubtful.ssh.abort()
                idle.clear()
                raise
            idle.append(connection)
    except _BROKEN:
        raise Interrupted(BROKE_OFF) from None


async def _connect(url: Url) -> _SftpConnection:
    options = await asyncio.to_thread(connection_options, url)
    try:
        ssh = await asyncssh.connect(**options)
    except asyncssh.HostKeyNotVerifiable:
        raise Unreadable(
            tr(
                "The key of {host} is not among your known hosts, or is revoked there. Connect once with "
                "ssh to check and accept it.",
                host=url.host,
            )
        ) from None
    except asyncssh.PermissionDenied:
        raise Unreadable(
            tr(
                "{host} accepts none of your keys or passwords. Check the user's name, and add a key that "
                "has a passphrase to the agent with ssh-add.",
                host=url.host,
            )
        ) from None
    except (ConnectionResetError, asyncssh.ConnectionLost, TimeoutError):
        raise
    except (OSError, asyncssh.Error) as error:
        raise NotConnected(str(error)) from None
    try:
        return _SftpConnection(ssh, await ssh.start_sftp_client(path_errors="surrogateescape"))
    except BaseException:
        ssh.abort()
        raise
