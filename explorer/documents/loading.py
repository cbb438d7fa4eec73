"""All that a tab needs before it can show a checkpoint. It runs on a worker thread and uses no Qt."""

from concurrent.futures import Future
from typing import NamedTuple

from explorer import api
from explorer.analysis.summary import Summary, summarize
from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location
from explorer.core.progress import Progress, watched_by
from explorer.documents.outline import Outline, outline
from explorer.formats.pickles import danger
from explorer.training.companions import with_companions
from explorer.training.coverage import beyond_the_tree
from explorer.training.naming.relations import relations
from explorer.training.optimizers.finding import optimizers
from explorer.training.schedulers.finding import schedulers
from explorer.training.typed import plain
from explorer.training.weights.finding import remarks_on_weights


class View(NamedTuple):
    checkpoint: Checkpoint
    summary: Summary
    outline: Outline


class Loaded(NamedTuple):
    path: Location
    attached: tuple[Location, ...]
    # As the command line would open it. The view has its other halves joined to it.
    named: Checkpoint
    view: View
    problems: list[str]


class Loading(NamedTuple):
    """A load that was started before there was a window."""

    future: Future[Loaded]
    progress: Progress


def view_of(checkpoint: Checkpoint) -> View:
    # The pages ask for these on the window's thread, and a rate may be a tensor that has to be read.
    for group in (group for optimizer in optimizers(checkpoint) for group in optimizer.groups):
        plain(list(group.settings.values()))
    schedulers(checkpoint)
    relations(checkpoint)
    return View(checkpoint, summarize(checkpoint), outline(checkpoint))


def load(path: Location, attached: tuple[Location, ...], progress: Progress) -> Loaded:
    with watched_by(progress):
        named = api.open(path, attached, salvage=True)
        whole = with_companions(named)
        problems = [
            *danger.warnings(named.names)[:1],
            *named.notes,
            *(one.reason for one in whole.unread if one.needed),
            *(one.reason for one in beyond_the_tree(named)),
            *remarks_on_weights(whole),
        ]
        return Loaded(path, attached, named, view_of(whole), problems)
