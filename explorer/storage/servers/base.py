"""What the module of every kind of server has, and what it gives for a range."""

from typing import NamedTuple, Protocol

from explorer.core.urls import Url
from explorer.core.versions import Version


class Fetched(NamedTuple):
    # The start of the range that was asked for. It is empty only where the file ends before that.
    data: bytes
    version: Version
    # Whether the file could be written again without its time changing.
    written_this_second: bool = False


class Server(Protocol):
    """Each call is one try. The caller tries again, and puts failures into words.

    A call raises FileNotFoundError for what is absent, PermissionError for what is refused, and
    `retries.Interrupted` or TimeoutError for a failure that may pass.
    """

    def fetch(self, url: Url, start: int, stop: int) -> Fetched: ...

    def is_folder(self, url: Url) -> bool: ...

    def names_in(self, folder: Url) -> list[str]:
        """Needed only for a kind that has listings."""
