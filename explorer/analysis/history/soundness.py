"""Which checkpoint of a run is the latest that training can safely go on from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from explorer.analysis.health.check import check
from explorer.analysis.health.resuming import doubt_about_files
from explorer.analysis.history.growth import explosion_since, large_weights
from explorer.analysis.history.listing import Run
from explorer.analysis.history.resuming import highest_with_state
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.analysis.measures.statistics import Statistics
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.formats.opening import open_checkpoint
from explorer.training.naming.relations import relations
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.wrappers import unwrapped


class Soundness(NamedTuple):
    # Why a run should not go on from it.
    fault: str | None = None
    # For one that is sound: what that does not cover.
    unread: tuple[Unread, ...] = ()
    doubt: str | None = None
    # Set if the fault lies in its values: the weights that are bad or whose moments are, as far as known.
    bad_parameters: tuple[str, ...] | None = None


def soundness_of(saved: SavedCheckpoint, first: SavedCheckpoint | None, progress: Progress) -> Soundness:
    """Reads every value. `first` is the run's first checkpoint, against which growth is measured."""
    if saved.problem:
        return Soundness(saved.problem)
    if not saved.weights:
        return Soundness(tr("{file} has no weights beside it.", file=saved.path.name))
    unread: list[Unread] = []
    doubt = None
    for path in saved.files:
        try:
            found = _soundness_of_file(path, _same_weights_at_start(path, saved, first), progress)
        except Unreadable as error:
            return Soundness(str(error))
        if found.fault:
            return found
        unread += found.unread
        doubt = doubt or found.doubt
    return Soundness(None, tuple(unread), doubt)


def _same_weights_at_start(path: Path, saved: SavedCheckpoint, first: SavedCheckpoint | None) -> Path | None:
    if first is None or first == saved or path not in saved.weights:
        return None
    return first.weights[min(saved.weights.index(path), len(first.weights) - 1)]


def _soundness_of_file(path: Path, at_start: Path | None, progress: Progress) -> Soundness:
    statistics: dict[str, Statistics] = {}

    def keep(tensor_path: str, tensor: Tensor, found: Statistics) -> None:
        statistics[tensor_path] = found

    with open_checkpoint(path) as checkpoint:
        health = check(checkpoint, progress, keep, with_companions=False)
        large = large_weights(checkpoint, statistics)
        doubt = doubt_about_files(checkpoint)
        not_finite = {path for path, found in statistics.items() if found.nan or found.inf}
        faulty = [one.path for one in health.errors if one.path in large or one.path in not_finite]
        bad = _parameters_behind(checkpoint, faulty) if faulty else None
    if health.errors:
        return Soundness(health.errors[0].message, bad_parameters=bad)
    if large and at_start:
        with open_checkpoint(at_start) as start:
            if fault := explosion_since(start, large, progress):
                return Soundness(fault, bad_parameters=())
    return Soundness(None, tuple(health.unread), doubt)


def _parameters_behind(checkpoint: Checkpoint, paths: list[str]) -> tuple[str, ...]:
    """The names of the weights at these paths, and of those whose optimizer state is there."""
    names = {model.path_of(key): key for model in state_dicts(checkpoint) for key in model.tensors}
    for relation in relations(checkpoint).values():
        if relation.name:
            names |= dict.fromkeys(relation.paths().values(), relation.name.text)
    return tuple(unwrapped(names[path]) for path in paths if path in names)


def sound_or_next(
    run: Run, checked: Mapping[Any, Soundness]
) -> tuple[SavedCheckpoint | None, SavedCheckpoint | None]:
    """The latest checkpoint known to be sound, or else the next one to check. The other is None.

    The one that auto-resume takes is always checked. `checked` goes by `SavedCheckpoint.key`.
    """
    taken = run.choice.saved
    if taken and taken.key not in checked:
        return None, taken
    for saved in _resumable_newest_first(run):
        if saved.key not in checked:
            return None, saved
        if checked[saved.key].fault is None:
            return saved, None
    return None, None


def _resumable_newest_first(run: Run) -> list[SavedCheckpoint]:
    """If any has a state, so must all. Of those with the same step, the one that is taken comes first."""
    newest, taken = highest_with_state(run.checkpoints), run.choice.saved
    if newest is None:
        return []
    up_to_newest = run.checkpoints[: run.checkpoints.index(newest) + 1]
    needs_state = any(saved.state for saved in up_to_newest)
    found = [saved for saved in reversed(up_to_newest) if saved.state or not needs_state]
    if taken and (taken.state or not needs_state):
        # Without a step, or after the newest, it goes first.
        same_step = (at for at, saved in enumerate(found) if saved.step == taken.step)
        found.insert(next(same_step, 0), taken)
    return found


def choice_warnings(run: Run, checked: Mapping[Any, Soundness]) -> list[str]:
    """What is wrong with the checkpoint that auto-resume takes, and which to take instead."""
    choice, sound = run.choice, sound_or_next(run, checked)[0]
    taken = choice.saved
    lines = [choice.problem] if choice.problem else []
    if taken and taken.key in checked and not lines:
        lines += _about_taken(taken, checked[taken.key], sound)
    if lines and sound and sound is not taken:
        lines.append(tr("The latest that is sound is {name}.", name=sound.path.name))
    return lines


def _about_taken(taken: SavedCheckpoint, found: Soundness, sound: SavedCheckpoint | None) -> list[str]:
    name = taken.path.name
    if taken.may_be_whole:
        return [tr("Auto-resume would take {name}, which cannot be checked.", name=name)]
    if found.fault:
        return [tr("Auto-resume would take {name}, which is not sound.", name=name)]
    if found.doubt:
        return [
            tr("Auto-resume would take {name}, which may not resume as it was saved.", name=name),
            found.doubt,
        ]
    if sound is None or sound is taken:
        return []
    if sound.state and not taken.state:
        return [tr("Auto-resume would take {name}, which has no optimizer state.", name=name)]
    return [tr("Auto-resume would take {name}, which is not the latest.", name=name)]
