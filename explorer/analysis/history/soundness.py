"""Which checkpoint of a run is the latest that training can safely go on from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from explorer.analysis.health.check import check
from explorer.analysis.history.growth import explosion_since, large_weights
from explorer.analysis.history.listing import SavedCheckpoint, latest
from explorer.analysis.measures.statistics import Statistics
from explorer.core.account import Unread
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.formats.opening import open_checkpoint


class Soundness(NamedTuple):
    # Why a run should not go on from it.
    fault: str | None = None
    # For one that is sound: what that does not cover.
    unread: tuple[Unread, ...] = ()


def soundness_of(saved: SavedCheckpoint, first: SavedCheckpoint | None, progress: Progress) -> Soundness:
    """Reads every value. `first` is the run's first checkpoint, against which growth is measured."""
    if saved.problem:
        return Soundness(saved.problem)
    if not saved.weights:
        return Soundness(tr("{file} has no weights beside it.", file=saved.path.name))
    unread: list[Unread] = []
    for path in saved.files:
        try:
            found = _soundness_of_file(path, _same_weights_at_start(path, saved, first), progress)
        except Unreadable as error:
            return Soundness(str(error))
        if found.fault:
            return found
        unread += found.unread
    return Soundness(None, tuple(unread))


def _same_weights_at_start(path: Path, saved: SavedCheckpoint, first: SavedCheckpoint | None) -> Path | None:
    if first is None or first is saved or path not in saved.weights:
        return None
    return first.weights[min(saved.weights.index(path), len(first.weights) - 1)]


def _soundness_of_file(path: Path, at_start: Path | None, progress: Progress) -> Soundness:
    statistics: dict[str, Statistics] = {}

    def keep(tensor_path: str, tensor: Tensor, found: Statistics) -> None:
        statistics[tensor_path] = found

    with open_checkpoint(path) as checkpoint:
        health = check(checkpoint, progress, keep, with_companions=False)
        large = large_weights(checkpoint, statistics)
    if health.errors:
        return Soundness(health.errors[0].message)
    if large and at_start:
        with open_checkpoint(at_start) as start:
            if fault := explosion_since(start, large, progress):
                return Soundness(fault)
    return Soundness(None, tuple(health.unread))


def sound_or_next(
    run: list[SavedCheckpoint], checked: Mapping[Any, Soundness]
) -> tuple[SavedCheckpoint | None, SavedCheckpoint | None]:
    """The latest checkpoint known to be sound, or else the next one to check. The other is None.

    `checked` goes by `SavedCheckpoint.key`.
    """
    for saved in _resumable_newest_first(run):
        if saved.key not in checked:
            return None, saved
        if checked[saved.key].fault is None:
            return saved, None
    return None, None


def _resumable_newest_first(run: list[SavedCheckpoint]) -> list[SavedCheckpoint]:
    """It starts with the one that auto-resume would take. If that has a state, so must the others."""
    start = latest(run)
    if start is None:
        return []
    earlier = reversed(run[: run.index(start)])
    return [start, *(saved for saved in earlier if saved.state or not start.state)]
