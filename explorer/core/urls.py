"""The address of a remote file. It reads like a `Path`, and is spelled without its credentials."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from explorer.core.errors import Refused
from explorer.core.messages import tr

if TYPE_CHECKING:
    from explorer.core.versions import Version

_SCHEME = r"[a-zA-Z][a-zA-Z\d+.-]+://"
_PARTS = r"(?:(?P<login>[^/]*)@)?(?P<host>[^/?#]*)(?P<rest>.*)"
_HOST = r"(\[[\w:.%]+\]|[^:\s]*)(:\d{0,5})?"


def is_url(spelled: str) -> bool:
    return "://" in spelled and re.match(r"\s*" + _SCHEME, spelled) is not None


def without_credentials(message: str) -> str:
    """For text that others wrote: every URL in it loses its login and its query."""
    return re.sub(rf"({_SCHEME})(?:[^\s?]*@)?([^\s?]*)\S*", r"\1\2", message)


class Visit:
    """One opening of a URL. Every Url made from that one shares it, and so sees the same state of things."""

    def __init__(self) -> None:
        self.key = os.urandom(16).hex()
        # False until the server has answered, and again once it has been given up.
        self.answering = False
        # The commit that each revision on the Hub was at.
        self.commits: dict[str, str] = {}
        # By each file's URL: the version that was opened, and the link that it redirected to.
        self.versions: dict[str, Version] = {}
        self.targets: dict[str, str] = {}


@dataclass(frozen=True, repr=False)
class Url:
    scheme: str
    host: str
    path: str
    # Either may be a secret: user:password before the host, and a signature in the query.
    login: str = ""
    query: str = ""
    visit: Visit = field(default_factory=Visit, compare=False)

    @classmethod
    def parse(cls, typed: str) -> Url:
        scheme, _, address = typed.strip().partition("://")
        scheme = scheme.lower()
        if scheme == "hf":  # here @ names a revision
            host, slash, rest = address.partition("/")
            return cls(scheme, host, slash + rest)
        parts = re.fullmatch(_PARTS, address)
        if parts is None or not re.fullmatch(_HOST, parts["host"]) or not address.isprintable():
            raise Refused(
                tr(
                    "The {scheme}:// address is not well formed. In a password, write / as %2F and @ as %40.",
                    scheme=scheme,
                )
            )
        if not parts["host"].partition(":")[0] and scheme in ("http", "https", "sftp", "ssh"):
            raise Refused(
                tr("The {scheme}:// address names no host. Write it as {scheme}://HOST/PATH.", scheme=scheme)
            )
        url = cls(scheme, parts["host"], parts["rest"], parts["login"] or "")
        path, _, query = url.path.partition("#")[0].partition("?")
        return replace(url, path=path, query=query) if url.is_http or query else url

    @property
    def is_http(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def with_credentials(self) -> str:
        """For the file system alone. Never show or store it."""
        login = f"{self.login}@" if self.login else ""
        query = f"?{self.query}" if self.query else ""
        return f"{self.scheme}://{login}{self.host}{self.path}{query}"

    def __str__(self) -> str:
        # Over HTTP a token often takes the user's place.
        user = self.login.partition(":")[0] if self.scheme in ("sftp", "ssh") else ""
        host = f"{user}@{self.host}" if user else self.host
        return f"{self.scheme}://{host}{self.path}"

    def __repr__(self) -> str:
        return f"<Url {self}>"

    def anew(self) -> Url:
        """The same address, to see what is there now."""
        return replace(self, visit=Visit())

    @property
    def name(self) -> str:
        last = self.path.rstrip("/").rpartition("/")[2]
        return (re.sub(r"[/\\\0]", "_", unquote(last)) if self.is_http else last) or self.host

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> Url:
        return replace(self, path=self.path.rstrip("/").rpartition("/")[0] + "/")

    def __truediv__(self, name: str) -> Url:
        return replace(self, path=f"{self.path.rstrip('/')}/{quote(name) if self.is_http else name}")

    def with_name(self, name: str) -> Url:
        return self.parent / name

    def with_suffix(self, suffix: str) -> Url:
        return self.with_name(self.stem + suffix)

    def absolute(self) -> Url:
        return self
