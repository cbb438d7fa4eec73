"""What a comparison reads: a file, or a document as it was at one moment."""

from typing import NamedTuple, Self

from explorer.api import opening
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.run_names import short_names
from explorer.documents.document import Document
from explorer.training.weights.discovery import may_hold_adapter, state_dicts
from explorer.training.weights.kinds import KIND_LABELS, weight_kinds

# What to call each set of weights in a checkpoint, by its path.
WeightSets = dict[str, str]

_MAX_SETS = 50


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
    def outdated(self) -> bool:
        return self.document is not None and self.document.revision != self.revision

    def renewed(self) -> Self:
        """With the document's newest edits. A closed document stays as it was last compared."""
        if self.document is None or not self.document.is_open:
            return self
        return self.of(self.document, self.pick)

    def open(self, progress: Progress) -> Checkpoint:
        return self.checkpoint or opening.open(self.path, progress=progress)


def titles_of(a: ComparisonInput, b: ComparisonInput) -> list[str]:
    """What tells the two apart: their files, their sets of weights, or both."""
    names = short_names([a.path, b.path])
    if a.pick == b.pick:
        return names
    if a.path == b.path:
        return [one.pick or name for one, name in zip((a, b), names, strict=True)]
    return [f"{name}:{one.pick}" if one.pick else name for one, name in zip((a, b), names, strict=True)]


def weight_sets(checkpoint: Checkpoint) -> WeightSets:
    """The raw ones first. Weights at the top level have no path to be picked by."""
    # A lone adapter is compared by its effect, which picking it would undo.
    if may_hold_adapter(checkpoint) and len(state_dicts(checkpoint)) == 1:
        return {}
    kinds = weight_kinds(checkpoint)
    models = sorted(state_dicts(checkpoint), key=lambda model: model.is_average)[:_MAX_SETS]
    return {
        # TRANSLATORS: as in "ema (averaged)".
        path: tr("{path} ({kind})", path=path, kind=KIND_LABELS[kinds[path]]) if path in kinds else path
        for path in (model.path for model in models)
        if path
    }


def counterpart(pick: str | None, own_pick: str | None, own_sets: WeightSets) -> str | None:
    """What one side is narrowed to when `pick` is chosen on the other: weights go against weights."""
    if pick is None:
        return None
    return own_pick or (pick if pick in own_sets else next(iter(own_sets), None))
