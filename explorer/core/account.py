"""What a checkpoint holds besides its tree. Every verdict covers these, or names them."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from explorer.core.paths import Location
from explorer.core.source import ByteSource
from explorer.core.tree import join

# A file is opened only when its bytes are wanted, as a folder may hold thousands.
Content = ByteSource | Location


class SideData(NamedTuple):
    """A config, a tokenizer, a program: it goes with the checkpoint, and is compared byte for byte."""

    name: str
    content: Content
    # Whether it lies inside a node of the tree, and so is written back with that.
    carried: bool = False


class Unread(NamedTuple):
    """A file, or a part of one, that may hold tensors or settings which the tree does not show."""

    name: str
    # One or more whole sentences.
    reason: str
    # Whether loading the model or resuming the run fails without it.
    needed: bool = False
    content: Content | None = None
    carried: bool = False

    def as_document(self) -> dict[str, object]:
        return {"path": self.name, "reason": self.reason, "needed": self.needed}


class Disagreement(NamedTuple):
    """A value that every rank saved for itself, and that is not the same on all. The tree has the first's."""

    # Its path in the tree.
    name: str
    # One or more whole sentences, which name the ranks.
    reason: str


Entry = TypeVar("Entry", SideData, Unread, Disagreement)


def named_under(holder: str, entries: Iterable[Entry]) -> list[Entry]:
    return [one._replace(name=join(holder, one.name)) for one in entries]
