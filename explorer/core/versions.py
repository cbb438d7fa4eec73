"""What tells one version of a remote file from another."""

from typing import NamedTuple


class Version(NamedTuple):
    size: int
    # Something that changes with the content, such as an ETag.
    tag: str = ""
    # Seconds since 1970, which many servers round down.
    modified: float | None = None

    def matches(self, other: "Version") -> bool:
        """The machines behind one name may differ in a copy's time, and some leave out the tag."""
        if self.size != other.size:
            return False
        if self.tag and other.tag:
            return self.tag == other.tag
        if self.modified is None and other.modified is None:
            return self.tag == other.tag
        return self.modified == other.modified
