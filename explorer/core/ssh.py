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
        **dict.fromkeys(("timeout", "banner_timeout", "auth_timeout"), patience),
    }
    return tuple((name, value) for name, value in options.items() if value)


@cache
def _known_hosts_only() -> Any:
    import paramiko

    class KnownHostsOnly(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
        def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
            listed = Path.home() / ".ssh" / "known_hosts"
            if not listed.is_file() or not paramiko.HostKeys(str(listed)).check(hostname, key):
                raise Unreadable(
                    f"The key of {hostname} is not the one in {listed}, or none is there. Connect once with "
                    "ssh to check and accept it."
                )

    return KnownHostsOnly()
