"""What a comparison reads: a file, or a document as it was at one moment."""

from typing import NamedTuple, Self

from explorer.api import opening
from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location, stem_of
from explorer.core.progress import Progress
from explorer.documents.document import Document


class ComparisonInput(NamedTuple):
    """A or B. With a path alone it is the file on disk. It does not own its document."""

    path: Location
    checkpoint: Checkpoint | None = None
    # The path of the subtree to compare, if not the whole.
    pick: str | None = None
    # Where `checkpoint` comes from, and that document's revision at the time.
    document: Document | None = None
    revision: int = 0

    @classmethod
    def of(cls, document: Document, pick: str | None = None) -> Self:
        """The document with its edits."""
        checkpoint = document.state.source if pick is None else document.checkpoint
        return cls(document.path, checkpoint, pick, document, document.revision)

    @property
    def title(self) -> str:
        return self.pick or stem_of(self.path)

    @property
    def outdated(self) -> bool:
        return self.document is not None and self.document.revision != self.revision

    def renewed(self) -> Self:
        """With the document's newest edits. A closed document stays as it was last compared."""
        if self.document is None or not self.document.is_open:
            return self
        return self.of(self.document, self.pick)

    def open(self, progress: Progress) -> Checkpoint:
        return self.checkpoint or opening.open(self.path, progress=progress)
