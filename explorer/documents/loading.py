"""Reads all that a tab needs before it can show a checkpoint. It runs on a worker."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from importlib import import_module
from typing import NamedTuple

from explorer.analysis.summary import Summary, summarize
from explorer.api import opening
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import remedies_in, sentences, tr, tr_count
from explorer.core.paths import Location
from explorer.core.progress import Progress, watched_by
from explorer.core.speed import paused_gc
from explorer.documents.headline import headline_facts
from explorer.documents.outline import Outline, outline
from explorer.documents.settings_rows import settings_rows
from explorer.formats.pickles import danger
from explorer.training.files.companions import with_companions
from explorer.training.files.unread import beyond_the_tree
from explorer.training.naming.relations import relations
from explorer.training.optimizers.discovery import optimizers
from explorer.training.run.settings import Settings, shown_settings
from explorer.training.schedulers.discovery import schedulers
from explorer.training.values.plain import plain
from explorer.training.weights.discovery import remarks_on_weights

_MAX_FAULTS = 2


class CheckpointContents(NamedTuple):
    """A checkpoint, with what the header and the tree show of it."""

    checkpoint: Checkpoint
    summary: Summary
    # They stand beside its name.
    facts: list[str]
    outline: Outline
    # They are read with the file, and no edit changes them.
    settings: list[Settings]


class LoadedFile(NamedTuple):
    """One version of a file or folder, without edits."""

    path: Location
    attached_paths: tuple[Location, ...]
    # As the command line would open it.
    source: Checkpoint
    # Here its companions and attached files are joined to it.
    contents: CheckpointContents
    problems: list[str]

    @property
    def title(self) -> str:
        """A file such as `latest` only leads to a folder, and every run has one."""
        folder = self.source.folder
        if folder is None or folder == self.path:
            return self.path.name
        return f"{self.path.parent.name}/{self.path.name}"


class EarlyLoad(NamedTuple):
    """A load that was started before there was a window."""

    future: Future[LoadedFile]
    progress: Progress

    @property
    def succeeded(self) -> bool:
        return self.future.done() and self.future.exception() is None


def contents_of(
    checkpoint: Checkpoint, settings: list[Settings], original: Checkpoint | None = None
) -> CheckpointContents:
    """`original` is the checkpoint before its unsaved edits."""
    _prepare_for_pages(checkpoint)
    with paused_gc():
        rows = settings_rows(settings)
    summary = summarize(checkpoint)
    facts = headline_facts(checkpoint, summary, settings, original or checkpoint)
    return CheckpointContents(checkpoint, summary, facts, outline(checkpoint, rows, original), settings)


def _prepare_for_pages(checkpoint: Checkpoint) -> None:
    """Fills the caches that the pages ask on the window's thread. A rate may be a tensor, which is read."""
    for optimizer in optimizers(checkpoint):
        for group in optimizer.groups:
            plain(list(group.settings.values()))
    schedulers(checkpoint)
    relations(checkpoint)


def load(path: Location, attached_paths: tuple[Location, ...] = ()) -> LoadedFile:
    source = _opened(path, attached_paths)
    whole = with_companions(source)
    settings = shown_settings(source if source.folder else whole)
    problems = [
        *danger.warnings(source.names)[:1],
        *(warning for one in settings for warning in danger.warnings(one.names, one.name)[:1]),
        *_faults(whole),
        *source.notes,
        *(unread.reason for unread in beyond_the_tree(source)),
        *remarks_on_weights(whole),
    ]
    if any(map(remedies_in, problems)):
        import_module("explorer.api.declared")  # here, or the window's thread would wait for their labels
    return LoadedFile(path, attached_paths, source, contents_of(whole, settings), problems)


def _opened(path: Location, attached_paths: tuple[Location, ...]) -> Checkpoint:
    """A folder that does not open has no Health page, so the error gives that page's answer."""
    try:
        return opening.open(path, attached_paths, salvage=True)
    except Unreadable as error:
        from explorer.analysis.health.check import unopened

        if attached_paths or unopened(path, error) is None:
            raise
        raise Unreadable(sentences(str(error), tr("A run cannot resume from it."))) from None


def _faults(checkpoint: Checkpoint) -> list[str]:
    """Only the first few, as a save of many ranks may have hundreds."""
    needed = [one.reason for one in checkpoint.unread if one.needed]
    reasons = list(dict.fromkeys([*needed, *(one.reason for one in checkpoint.disagreements)]))
    if len(reasons) <= _MAX_FAULTS:
        return reasons
    others = tr_count(
        "The Health page lists {count:,} more problem.",
        "The Health page lists {count:,} more problems.",
        len(reasons) - _MAX_FAULTS,
    )
    return [*reasons[:_MAX_FAULTS], others]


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
