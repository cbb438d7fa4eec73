"""Which checkpoint of a run its trainer would resume from, and what is wrong with that choice."""

from pathlib import Path
from typing import NamedTuple

from explorer.analysis.history.saved import SavedCheckpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.training.auto_resume import AutoResume
from explorer.training.trainers import all_trainers

_BY_STEP = tr(
    "The trainer is not known, so auto-resume is assumed to take the highest step with optimizer state."
)
_BY_STEP_OF_WEIGHTS = tr("No checkpoint has optimizer state, so the highest step is taken.")


class Choice(NamedTuple):
    """As `AutoResume`, with the row of the history that it comes to."""

    rule: str
    path: Path | None = None
    saved: SavedCheckpoint | None = None
    problem: str | None = None


def choice_in(folder: Path, run: list[SavedCheckpoint]) -> Choice:
    """A folder may hold several runs. The one that has come furthest decides."""
    highest = highest_with_state(run)
    if highest is None:
        return Choice(_BY_STEP)
    own = _own_choice(folder, highest, {saved.trainer for saved in run})
    if own is None:
        return Choice(
            _BY_STEP if highest.state or highest.problem else _BY_STEP_OF_WEIGHTS, highest.path, highest
        )
    saved = _row_of(own.path, run) if own.path else None
    problem = own.problem
    if own.path and not saved and not problem:
        problem = tr("{name} holds no checkpoint that is listed here.", name=own.path.name)
    return Choice(own.rule, saved.path if saved else own.path, saved, problem)


def highest_with_state(run: list[SavedCheckpoint]) -> SavedCheckpoint | None:
    """Readable or not. If none has a state, it is the highest of all."""
    numbered = [saved for saved in run if saved.step is not None] or run
    with_state = [saved for saved in numbered if saved.state]
    if not with_state:
        return numbered[-1] if numbered else None
    if any(saved.state not in saved.weights for saved in with_state):
        return with_state[-1]
    # This run keeps weights and state in one file, so an unreadable file had a state too.
    return [saved for saved in numbered if saved.state or saved.problem][-1]


def _own_choice(folder: Path, highest: SavedCheckpoint, recognised: set[str | None]) -> AutoResume | None:
    """Some trainers name their files alike, so those that the checkpoints show are asked first."""
    trainers = sorted(all_trainers(), key=lambda trainer: trainer.name not in recognised)
    for run in (parent for parent in highest.path.parents if parent.is_relative_to(folder)):
        for trainer in trainers:
            try:
                if found := trainer.auto_resume(run):
                    return found
            except (Unreadable, OSError):  # The folder has just been removed.
                return None
    return None


def _row_of(path: Path, run: list[SavedCheckpoint]) -> SavedCheckpoint | None:
    """The path may be a link to a checkpoint, or a folder that holds its parts."""
    real = path.parent / path.readlink() if path.is_symlink() else path
    for wanted in dict.fromkeys((path, real, path.parent / real.name)):
        rows = [saved for saved in run if any(file.is_relative_to(wanted) for file in saved.files)]
        if rows:
            return min(rows, key=lambda saved: (not saved.problem, saved.path))
    return None
