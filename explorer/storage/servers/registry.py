"""The table of the kinds of server. A kind's module, and so its library, is imported at its first URL."""

from importlib import import_module
from typing import NamedTuple, cast

from explorer.storage.servers.base import Server


class ServerKind(NamedTuple):
    # The usual one first.
    schemes: tuple[str, ...]
    module: str
    # The extra of our package that installs the module's library.
    extra: str | None = None
    has_listings: bool = True

    def load(self) -> Server:
        return cast(Server, import_module(self.module))


SERVER_KINDS = (
    ServerKind(("https", "http"), "explorer.storage.servers.http", has_listings=False),
    ServerKind(("s3", "s3a"), "explorer.storage.servers.stores", extra="s3"),
    ServerKind(("gs", "gcs"), "explorer.storage.servers.stores", extra="gs"),
    ServerKind(("sftp", "ssh"), "explorer.storage.servers.ssh", extra="sftp"),
    ServerKind(("hf",), "explorer.storage.servers.hub", extra="hf"),
)
_LEFT_TO_FSSPEC = ServerKind((), "explorer.storage.servers.stores")


def server_kind(scheme: str) -> ServerKind:
    return next((kind for kind in SERVER_KINDS if scheme in kind.schemes), _LEFT_TO_FSSPEC)


def usual_schemes() -> list[str]:
    return [kind.schemes[0] for kind in SERVER_KINDS]
