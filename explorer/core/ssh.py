"""How an sftp:// URL connects. Left alone, fsspec would trust any host and send it the password."""

from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from explorer.core.errors import Unreadable
from explorer.core.urls import Url


def connection_options(url: Url, patience: float) -> tuple[tuple[str, Any], ...]:
    address = urlsplit(f"//{url.host}")
    user, _, password = url.login.partition(":")
    options = {
        "host": address.hostname,
        "port": address.port,
        "username": unquote(user),
        "password": unquote(password),
        "host_key_policy": _known_hosts_only(),
        "transport_factory": _asking_for_known_keys(address.hostname, address.port),
        **dict.fromkeys(("timeout", "banner_timeout", "auth_timeout"), patience),
    }
    return tuple((name, value) for name, value in options.items() if value)


def _known_hosts() -> Path:
    return Path.home() / ".ssh" / "known_hosts"


def _known_keys(host: str) -> set[tuple[str, str]]:
    """Each key's type and text. paramiko's own reader fails on a line with a marker, such as @revoked."""
    from paramiko import HostKeys

    def names_host(name: str) -> bool:
        return name == (HostKeys.hash_host(host, name) if name.startswith("|1|") else host)

    known, revoked = set(), set()
    for line in _known_hosts().read_text(errors="replace").splitlines() if _known_hosts().is_file() else ():
        match line.split():
            case ["@revoked", _, kind, key, *_]:
                revoked.add((kind, key))
            case [names, kind, key, *_] if names[0] != "#" and any(map(names_host, names.split(","))):
                known.add((kind, key))
    return known - revoked


@cache
def _asking_for_known_keys(host: str, port: int | None) -> Any:
    """A server has keys of several types, and shows the first that it is asked for."""
    import paramiko

    def connect(*args: Any, **kwargs: Any) -> Any:
        known = {kind for kind, _ in _known_keys(host if port in (None, 22) else f"[{host}]:{port}")}
        transport = paramiko.Transport(*args, **kwargs)
        options = transport.get_security_options()
        options.key_types = sorted(
            options.key_types, key=lambda kind: ("ssh-rsa" if kind.startswith("rsa-") else kind) not in known
        )
        return transport

    return connect


@cache
def _known_hosts_only() -> Any:
    import paramiko

    class KnownHostsOnly(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
        def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
            if (key.get_name(), key.get_base64()) not in _known_keys(hostname):
                raise Unreadable(
                    f"The key of {hostname} is not in {_known_hosts()}, or is revoked there. Connect once "
                    "with ssh to check and accept it."
                )

    return KnownHostsOnly()
