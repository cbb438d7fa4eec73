"""All that a tab needs before it can show a checkpoint. It runs on a worker thread and uses no Qt."""

from pathlib import Path
from typing import NamedTuple

from explorer import api
from explorer.analysis.summary import Summary, summarize
from explorer.core.checkpoint import Checkpoint
from explorer.gui.tree.outline import Outline, outline
from explorer.training.companions import companions, with_companions
from explorer.training.schedulers import schedulers


class View(NamedTuple):
    checkpoint: Checkpoint
    summary: Summary
    outline: Outline


class Loaded(NamedTuple):
    view: View
    problems: list[str]


def view_of(checkpoint: Checkpoint) -> View:
    schedulers(checkpoint)
    return View(checkpoint, summarize(checkpoint), outline(checkpoint))


def load(path: Path, attached: tuple[Path, ...] = ()) -> Loaded:
    named = api.open(path, attached)
    return Loaded(view_of(with_companions(named)), companions(named).problems)
