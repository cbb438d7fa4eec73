"""Files behind sftp:// URLs."""

import asyncio
import stat
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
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
# Silence is counted between blocks, and some servers would send 4 MiB as one.
_LARGEST_BLOCK = 256 << 10
# How much the server may send before it hears back. The usual 2 MiB would leave a distant link mostly idle.
_WINDOW_BYTES = 32 << 20


@dataclass(eq=False)
class _Connection:
    ssh: asyncssh.SSHClientConnection
    sftp: asyncssh.SFTPClient
    # The opening of a URL that used it last, and the time limits of its requests that are running.
    visit: str = ""
    limits: set[asyncio.Timeout] = field(default_factory=set)

    def heard_from(self) -> None:
        """A request that waits its turn behind others has not been met with silence."""
        for limit in self.limits:
            if not limit.expired():
                retries.extend(limit)


class _Host(NamedTuple):
    connections: list[_Connection]
    # Requests that start together wait for one login.
    logging_in: asyncio.Lock


def fetch(url: Url, start: int, stop: int) -> Fetched:
    async def read() -> Fetched:
        async with _session(url) as connection:
            sftp, blocks = connection.sftp, {}
            block_size = min(sftp.limits.max_read_len, _LARGEST_BLOCK)
            # Not in a `with`, which would wait for a frozen server to close the file.
            status, file = await asyncio.gather(
                sftp.stat(url.path), sftp.open(url.path, "rb", block_size=block_size)
            )
            before = _version_of(status)
            size = max(0, min(stop, before.size) - start)
            async for offset, block in await file.read_parallel(size, start):
                blocks[offset] = block
                connection.heard_from()
            status, _ = await asyncio.gather(sftp.stat(url.path), file.close())
        data, after = b"".join(blocks[offset] for offset in sorted(blocks)), _version_of(status)
        if after != before or len(data) != size:
            raise Interrupted(tr("it is still being written"))
        return Fetched(data, after, written_this_second=abs(time.time() - (after.modified or 0)) < 1)

    return retries.on_loop(read())


def _version_of(status: asyncssh.SFTPAttrs) -> Version:
    return Version(status.size or 0, modified=status.mtime)


def is_folder(url: Url) -> bool:
    async def look() -> bool:
        async with _session(url) as connection:
            status = await connection.sftp.stat(url.path or "/")
        return stat.S_ISDIR(status.permissions or 0)

    return retries.on_loop(look())


def names_in(folder: Url) -> list[str]:
    async def look() -> list[str]:
        async with _session(folder) as connection:
            names = await connection.sftp.listdir(folder.path or "/")
        return [name for name in names if name not in (".", "..")]

    return retries.on_loop(look())


@cache
def _host(loop: asyncio.AbstractEventLoop, login: str, host: str) -> _Host:
    """A forked process has a loop of its own."""
    return _Host([], asyncio.Lock())


@asynccontextmanager
async def _session(url: Url) -> AsyncIterator[_Connection]:
    host = _host(asyncio.get_running_loop(), url.login, url.host)
    try:
        async with asyncio.timeout(retries.TIMEOUT_SECONDS) as limit:
            connection = await _connection_for(url, host)
            connection.limits.add(limit)
            try:
                yield connection
            except _ABSENT:
                raise FileNotFoundError from None
            except asyncssh.SFTPPermissionDenied:
                raise PermissionError from None
            except BaseException:
                # What ended this connection has likely ended those that were waiting.
                for doubtful in [one for one in host.connections if one is connection or not one.limits]:
                    doubtful.ssh.abort()
                    host.connections.remove(doubtful)
                raise
            finally:
                connection.limits.remove(limit)
    except _BROKEN:
        raise Interrupted(BROKE_OFF) from None


async def _connection_for(url: Url, host: _Host) -> _Connection:
    """One checkpoint's requests share a connection, so one that freezes holds up no other checkpoint."""
    async with host.logging_in:
        own = [one for one in host.connections if one.visit == url.visit.key]
        idle = [one for one in host.connections if not one.limits]
        if not own and not idle:
            idle.append(await _connect(url))
            host.connections.extend(idle)
    connection = (own or idle)[0]
    connection.visit = url.visit.key
    return connection


async def _connect(url: Url) -> _Connection:
    options = await asyncio.to_thread(connection_options, url)
    try:
        ssh = await asyncssh.connect(**options, window=_WINDOW_BYTES)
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
        return _Connection(ssh, await ssh.start_sftp_client(path_errors="surrogateescape"))
    except BaseException:
        ssh.abort()
        raise
