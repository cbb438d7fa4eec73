"""Why bytes could not be read as a checkpoint. A file that holds others can go on without such a one.

Any other `Unreadable`, such as a lost connection, says nothing about the bytes.
"""

from explorer.core.errors import Unreadable


class NotACheckpoint(Unreadable):
    """It is something else, such as an archive of pictures."""


class Damaged(Unreadable):
    """It is not what its format promises."""


class Unsupported(Unreadable):
    """It may well be whole, but is past a limit or of a kind that is not read."""
