"""How to connect to an SSH server: by the URL and ~/.ssh/config, trusting only a known host."""

import re
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import asyncssh

from explorer.core.urls import Url

_NEGATED_PATTERN = re.compile(r"(?:^|[\s,])!([^\s,]+)")


def connection_options(url: Url) -> dict[str, Any]:
    """The URL overrules ~/.ssh/config. Like ssh, and unlike asyncssh, this passes over a missing key file."""
    address = urlsplit(f"//{url.host}")
    user, _, password = url.login.partition(":")
    # To asyncssh, an empty tuple means that the config decides.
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
    paths = (Path(name).expanduser() for name in names)
    return [path for path in paths if path.is_file()]


def _known_keys(files: list[Path], host: str, address: str, port: int | None) -> Any:
    """As in ssh, only the host's name counts, and a line with no port serves where none has this port."""
    known = asyncssh.SSHKnownHosts()
    for file in files:
        for line in file.read_text(errors="replace").splitlines():
            if port and _excludes(line, f"[{host}]:{port}"):
                continue
            # ssh too passes over a garbled line.
            with suppress(ValueError):
                known.load(line)
    host_keys, authority_keys, revoked_keys, *_ = known.match(host, "", port)
    return host_keys, authority_keys, revoked_keys


def _excludes(line: str, host_and_port: str) -> bool:
    """Whether the line negates this host and port. "*,![host]:2222" must not serve as a line with no port."""
    patterns = _NEGATED_PATTERN.findall(line)
    return any(fnmatch(host_and_port, pattern.replace("[", "[[]")) for pattern in patterns)
