"""Finds the checkpoints that a run saved before and after a given one."""

from pathlib import Path
from typing import NamedTuple

from explorer.analysis.history.listing import list_run
from explorer.core.progress import Progress
from explorer.training.files.names import run_folder_of


class Neighbours(NamedTuple):
    previous: Path | None = None
    following: Path | None = None


def neighbours_of(checkpoint: Path, progress: Progress) -> Neighbours:
    """Files that have no step are no run, but only share a folder."""
    listed = list_run(run_folder_of(checkpoint), progress).checkpoints
    run = [saved for saved in listed if saved.step is not None and saved.weights and not saved.problem]
    for own in run:
        if checkpoint in own.files:
            earlier = [saved.path for saved in run if (saved.step or 0) < (own.step or 0)]
            later = [saved.path for saved in run if (saved.step or 0) > (own.step or 0)]
            return Neighbours(earlier[-1] if earlier else None, later[0] if later else None)
    return Neighbours()
