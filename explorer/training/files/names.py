"""What a file's name alone says of its part in a run. Every trainer is asked."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location
from explorer.training.trainers import all_trainers, trainers_for


def run_folder_of(path: Path) -> Path:
    """The folder that has this checkpoint and the others of its run."""
    folder = path.parent
    globs = (glob for trainer in all_trainers() for glob in trainer.run_subfolders)
    return folder.parent if any(fnmatchcase(folder.name, glob) for glob in globs) else folder


def is_resumed_by_name(path: Location) -> bool:
    """Whether this is a file of state that auto-resume takes by the step in its name, whatever it holds."""
    return any(trainer.resumes_by_name(path) for trainer in all_trainers())


def is_secondary_weights(path: Location) -> bool:
    """Whether these weights only serve to train others, as a discriminator's do."""
    return any(trainer.is_secondary_weights(path) for trainer in all_trainers())


def is_needed_on_resume(name: str) -> bool:
    """Whether loading or resuming fails if this file of a checkpoint's folder is damaged."""
    return _any_of(trainer.needed_files for trainer in all_trainers()).search(name) is not None


def is_picked_up_on_resume(name: str) -> bool:
    """Whether a resume would read this entry of a checkpoint's folder, even if another run left it there."""
    return _any_of(trainer.picked_up_files for trainer in all_trainers()).fullmatch(name) is not None


def is_one_file_of_several(checkpoint: Checkpoint) -> bool:
    """Whether it was opened alone, though it has the name of a file that a trainer saves in a folder."""
    patterns = (trainer.picked_up_files for trainer in trainers_for(checkpoint))
    return checkpoint.folder is None and _any_of(patterns).fullmatch(checkpoint.name) is not None


def preferred_over(name: str) -> str | None:
    """The file that a loader would take in place of this one, if both were in a folder."""
    return next((one.preferred_files[name] for one in all_trainers() if name in one.preferred_files), None)


def is_rank_file(name: str) -> bool:
    """Whether this holds one rank's share of an optimizer."""
    return _any_of(trainer.rank_files for trainer in all_trainers()).search(name) is not None


def _any_of(patterns: Iterable[str | None]) -> re.Pattern[str]:
    return re.compile("|".join(filter(None, patterns)))
