"""What every kind of server gives for a range: the bytes, and which version of the file they are from."""

from typing import NamedTuple

from explorer.core.versions import Version


class Fetched(NamedTuple):
    """The start of the range that was asked for. It is empty only where the file ends before that."""

    data: bytes
    version: Version
    # Whether the file could be written again without its time changing.
    written_this_second: bool = False
