"""Reads all that a tab needs before it can show a checkpoint. It runs on a worker."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from typing import NamedTuple

from explorer.analysis.summary import Summary, summarize
from explorer.api import opening
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import remedies_in
from explorer.core.paths import Location
from explorer.core.progress import Progress, watched_by
from explorer.documents.outline import Outline, outline
from explorer.formats.pickles import danger
from explorer.training.files.companions import with_companions
from explorer.training.files.unread import beyond_the_tree
from explorer.training.naming.relations import relations
from explorer.training.optimizers.discovery import optimizers
from explorer.training.schedulers.discovery import schedulers
from explorer.training.values.plain import plain
from explorer.training.weights.discovery import remarks_on_weights


class CheckpointContents(NamedTuple):
    """A checkpoint, with what the header and the tree show of it."""

    checkpoint: Checkpoint
    summary: Summary
    outline: Outline


class LoadedFile(NamedTuple):
    """One version of a file or folder, without edits."""

    path: Location
    attached_paths: tuple[Location, ...]
    # As the command line would open it.
    source: Checkpoint
    # Here its companions and attached files are joined to it.
    contents: CheckpointContents
    problems: list[str]


class EarlyLoad(NamedTuple):
    """A load that was started before there was a window."""

    future: Future[LoadedFile]
    progress: Progress

    @property
    def succeeded(self) -> bool:
        return self.future.done() and self.future.exception() is None


def contents_of(checkpoint: Checkpoint) -> CheckpointContents:
    _prepare_for_pages(checkpoint)
    return CheckpointContents(checkpoint, summarize(checkpoint), outline(checkpoint))


def _prepare_for_pages(checkpoint: Checkpoint) -> None:
    """Fills the caches that the pages ask on the window's thread. A rate may be a tensor, which is read."""
    for optimizer in optimizers(checkpoint):
        for group in optimizer.groups:
            plain(list(group.settings.values()))
    schedulers(checkpoint)
    relations(checkpoint)


def load(path: Location, attached_paths: tuple[Location, ...] = ()) -> LoadedFile:
    source = opening.open(path, attached_paths, salvage=True)
    whole = with_companions(source)
    problems = [
        *danger.warnings(source.names)[:1],
        *source.notes,
        *(unread.reason for unread in whole.unread if unread.needed),
        *(unread.reason for unread in beyond_the_tree(source)),
        *remarks_on_weights(whole),
    ]
    if any(map(remedies_in, problems)):
        import_module("explorer.api.declared")  # here, or the window's thread would wait for their labels
    return LoadedFile(path, attached_paths, source, contents_of(whole), problems)


def load_early(paths: Iterable[Location]) -> dict[Location, EarlyLoad]:
    """Returns at once. The files load one after another."""
    loader = ThreadPoolExecutor(1, "load")
    started = {}
    for path in paths:
        progress = Progress()
        started[path] = EarlyLoad(loader.submit(_load_watched, path, progress), progress)
    loader.shutdown(wait=False)
    return started


def _load_watched(path: Location, progress: Progress) -> LoadedFile:
    with watched_by(progress):
        return load(path)
