"""Opens what a caller names, together with its other half."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from explorer.api.arguments import Address, Salvage, Source, With, as_list
from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location, as_location
from explorer.core.progress import Progress, watched_by
from explorer.core.urls import Url
from explorer.formats.opening import open_checkpoint, require_whole
from explorer.training.files.salvaged import whole_weights


def open(
    path: Address, with_: With = None, *, salvage: Salvage = False, progress: Progress | None = None
) -> Checkpoint:
    """Open a file, a URL, or a folder that holds one checkpoint in parts. `with_` names its other half.

    A file that ends early raises CutShort; with `salvage` it opens with its whole tensors.
    """
    with watched_by(progress):
        checkpoint = open_checkpoint(as_location(path), salvage=True)
        if not salvage:
            require_whole(checkpoint, whole_weights)
        return _attach(checkpoint, with_)


@contextmanager
def opened(
    source: Source, with_: With, progress: Progress | None, salvage: bool = False
) -> Iterator[Checkpoint]:
    """Closes what it opened, and leaves open a checkpoint that the caller gave."""
    with watched_by(progress):
        if not isinstance(source, Checkpoint):
            with open(source, with_, salvage=salvage) as checkpoint:
                yield checkpoint
            return
        joined = _attach(source, with_)
        try:
            yield joined
        finally:
            if joined is not source:
                for other in joined.attached:
                    other.close()


def _attach(checkpoint: Checkpoint, others: With) -> Checkpoint:
    attached = tuple(open_checkpoint(_beside(checkpoint.path, other)) for other in as_list(others))
    return replace(checkpoint, attached=attached) if attached else checkpoint


def _beside(first: Location, other: Address) -> Location:
    """Two halves on one server are read at one commit."""
    found = as_location(other)
    if (
        isinstance(found, Url)
        and isinstance(first, Url)
        and (found.scheme, found.host) == (first.scheme, first.host)
    ):
        return replace(found, visit=first.visit)
    return found
