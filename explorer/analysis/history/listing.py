"""Reads the index of each file of a run, puts weights with their states, and orders them by step."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from explorer.analysis.history.files import FileStamp, candidates
from explorer.analysis.history.resuming import Choice, choice_in
from explorer.analysis.history.saved import SavedCheckpoint, read_saved
from explorer.analysis.history.steps import StepEvidence, settled_steps, steps_in_names
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.os_errors import cause_of
from explorer.core.paths import Location, stem_of
from explorer.core.progress import Progress, watched_by
from explorer.formats.paddle.sets import prefix_of
from explorer.training.files.names import is_resumed_by_name, is_secondary_weights

# All sorts of files have it, so one that is unreadable and has no step is taken for something else.
_VAGUE_SUFFIX = ".bin"


class Run(NamedTuple):
    # Oldest first.
    checkpoints: list[SavedCheckpoint]
    choice: Choice


NO_RUN = Run([], Choice(""))


def list_run(folder: Path, progress: Progress) -> Run:
    found = _candidates(folder)
    run = _read_run(folder, found, progress)
    # The trainer's choice is made last, so it may be a save that was begun meanwhile.
    if run.choice.saved is None and (since := _candidates(folder)) != found:
        return _read_run(folder, since, progress)
    return run


def _candidates(folder: Path) -> dict[Path, tuple[FileStamp, ...]]:
    try:
        return candidates(folder)
    except OSError as error:
        message = tr("Cannot list {folder} as a run's folder: {cause}.", folder=folder, cause=cause_of(error))
        raise Unreadable(message) from None


def _read_run(folder: Path, found: dict[Path, tuple[FileStamp, ...]], progress: Progress) -> Run:
    paths, files = sorted(found), []
    for path, step in zip(paths, steps_in_names(paths), strict=True):
        progress.check()
        with watched_by(progress):
            saved = replace(read_saved(path, found[path]), step=step)
        if _belongs_to_the_run(saved):
            files.append(saved)
    run = _in_order(_paired(files))
    return Run(run, choice_in(folder, run))


def _belongs_to_the_run(saved: SavedCheckpoint) -> bool:
    if saved.problem:
        return saved.step is not None or saved.path.suffix.lower() != _VAGUE_SUFFIX
    return bool(saved.weights or saved.state or prefix_of(saved.path)) or saved.path.is_dir()


def _paired(files: list[SavedCheckpoint]) -> list[SavedCheckpoint]:
    """A state that has no weights of its own takes those with its step, or else with its name."""
    run = []
    halves: dict[int | Location, list[SavedCheckpoint]] = defaultdict(list)
    for saved in files:
        if saved.weights and saved.state:
            run.append(saved)
        else:
            name = prefix_of(saved.path) or saved.path.parent / stem_of(saved.path)
            halves[name if saved.step is None else saved.step].append(saved)
    for group in halves.values():
        states = [saved for saved in group if saved.state]
        if len(states) == 1 and len(group) > 1:
            run.append(_as_one(sorted(group, key=_rank_in_group), states[0]))
        else:
            # A file of metrics is no checkpoint by itself.
            run += [saved for saved in group if saved.weights or saved.state or not prefix_of(saved.path)]
    return run


def _rank_in_group(saved: SavedCheckpoint) -> tuple[bool, bool, bool]:
    """A checkpoint is known by the file that auto-resume goes by, or else by its main weights."""
    return not is_resumed_by_name(saved.path), not saved.weights, is_secondary_weights(saved.path)


def _as_one(files: list[SavedCheckpoint], state: SavedCheckpoint) -> SavedCheckpoint:
    return replace(
        files[0],
        stamps=tuple(stamp for saved in files for stamp in saved.stamps),
        size=sum(saved.size for saved in files),
        weights=tuple(path for saved in files for path in saved.weights),
        state=state.path,
        counters={key: value for saved in files for key, value in saved.counters.items()},
        trainer=state.trainer,
        lr=state.lr,
        lrs=state.lrs,
        group_places=state.group_places,
        peak_lrs=state.peak_lrs,
        warnings=tuple(line for saved in files for line in saved.warnings),
        metrics={key: value for saved in files for key, value in saved.metrics.items()},
        problem=next((saved.problem for saved in files if saved.problem), None),
    )


def _in_order(run: list[SavedCheckpoint]) -> list[SavedCheckpoint]:
    """Checkpoints of the same step go by the time at which they were written."""
    steps = settled_steps([StepEvidence(saved.path, saved.step, saved.counters) for saved in run])
    placed = sorted(
        zip(run, steps, strict=True), key=lambda pair: (pair[1].order, pair[0].stamps[0].modified_ns)
    )
    return [replace(saved, step=settled.step) for saved, settled in placed]
