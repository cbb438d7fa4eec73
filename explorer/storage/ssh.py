"""Files behind sftp:// URLs. asyncssh follows ~/.ssh/config, and only a known host is trusted."""

import asyncio
import re
import stat
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from fnmatch import fnmatch
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import asyncssh

from explorer.core.errors import Unreadable
from explorer.core.urls import Url
from explorer.core.versions import Version
from explorer.storage import retries
from explorer.storage.ranges import Fetched
from explorer.storage.retries import Interrupted, NotConnected

_BROKEN = (
    asyncssh.DisconnectError,
    asyncssh.ChannelOpenError,
    asyncssh.SFTPConnectionLost,
    asyncssh.SFTPNoConnection,
    ConnectionError,
)
_ABSENT = (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath, asyncssh.SFTPNotADirectory)


class _Connection(NamedTuple):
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
                limit.reschedule(asyncio.get_running_loop().time() + retries.TIMEOUT_SECONDS)
            await file.close()
            after = _version_of(await sftp.stat(url.path))
        data = b"".join(blocks[offset] for offset in sorted(blocks))
        if after != before or len(data) != size:
            raise Interrupted("it is still being written")
        return Fetched(data, after, abs(time.time() - (after.modified or 0)) < 1)

    return retries.on_loop(read())


def _version_of(status: asyncssh.SFTPAttrs) -> Version:
    return Version(status.size or 0, modified=status.mtime)


def kind_of(url: Url) -> str:
    async def look() -> str:
        async with _session(url) as (sftp, _):
            status = await sftp.stat(url.path or "/")
        return "directory" if stat.S_ISDIR(status.permissions or 0) else "file"

    return retries.on_loop(look())


def names_in(folder: Url) -> list[str]:
    async def look() -> list[str]:
        async with _session(folder) as (sftp, _):
            return [name for name in await sftp.listdir(folder.path or "/") if name not in (".", "..")]

    return retries.on_loop(look())


@cache
def _idle_connections(loop: asyncio.AbstractEventLoop, login: str, host: str) -> list[_Connection]:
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
            except (*_ABSENT, asyncssh.SFTPPermissionDenied) as error:
                idle.append(connection)
                raise (FileNotFoundError if isinstance(error, _ABSENT) else PermissionError) from None
            except BaseException:
                # What ended this connection has likely ended those that were waiting.
                for doubtful in (connection, *idle):
                    doubtful.ssh.abort()
                idle.clear()
                raise
            idle.append(connection)
    except _BROKEN:
        raise Interrupted("the server broke off the connection") from None


async def _connect(url: Url) -> _Connection:
    options = await asyncio.to_thread(_options, url)
    try:
        ssh = await asyncssh.connect(**options)
    except asyncssh.HostKeyNotVerifiable:
        raise Unreadable(
            f"The key of {url.host} is not among your known hosts, or is revoked there. Connect once with "
            "ssh to check and accept it."
        ) from None
    except asyncssh.PermissionDenied:
        raise Unreadable(
            f"{url.host} accepts none of your keys or passwords. Check the user's name, and add a key that "
            "has a passphrase to the agent with ssh-add."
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


def _options(url: Url) -> dict[str, Any]:
    """The URL overrules ~/.ssh/config. Like ssh, and unlike asyncssh, this passes over a missing key file."""
    address = urlsplit(f"//{url.host}")
    user, _, password = url.login.partition(":")
    typed: dict[str, Any] = {
        "host": address.hostname,
        "port": address.port or (),
        "username": unquote(user) or (),
        "config": _existing(["~/.ssh/config"]),
    }
    config: Any = asyncssh.SSHClientConnectionOptions(**typed, client_keys=None, agent_identities=None).config
    host_files = [
        *config.get("UserKnownHostsFile", ["~/.ssh/known_hosts"]),
        *config.get("GlobalKnownHostsFile", ["/etc/ssh/ssh_known_hosts"]),
    ]
    return {
        **typed,
        "password": unquote(password) or None,
        "client_keys": _existing(config.get("IdentityFile", [])),
        "ignore_encrypted": True,
        "agent_forwarding": False,
        # Left to itself, asyncssh takes "UserKnownHostsFile none" to mean that any host will do.
        "known_hosts": partial(_known_keys, _existing(host_files)),
    }


def _existing(names: list[str]) -> list[Path]:
    return [path for name in names if (path := Path(name).expanduser()).is_file()]


def _known_keys(files: list[Path], host: str, address: str, port: int | None) -> Any:
    """As in ssh, only the host's name counts, and a line with no port serves where none has this port."""
    known = asyncssh.SSHKnownHosts()
    for line in (line for file in files for line in file.read_text(errors="replace").splitlines()):
        # Otherwise "*,![host]:2222" would serve as such a line.
        negated = re.findall(r"(?:^|[\s,])!([^\s,]+)", line)
        if not (port and any(fnmatch(f"[{host}]:{port}", one.replace("[", "[[]")) for one in negated)):
            with suppress(ValueError):  # ssh too passes over a garbled line
                known.load(line)
    return known.match(host, "", port)[:3]
