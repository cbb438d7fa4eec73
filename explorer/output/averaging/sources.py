"""Turns what the user named into the checkpoints to average, and opens them."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from explorer.analysis.history.files import is_run
from explorer.analysis.history.steps import steps_in_names
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.core.remedies import Remedy
from explorer.formats.folders.folder_layouts import is_one_checkpoint
from explorer.formats.opening import open_checkpoint, require_whole
from explorer.output.averaging.run import saves_to_average
from explorer.storage.local import MANY_FILES
from explorer.training.files.salvaged import whole_weights


class Save(NamedTuple):
    """One source, not yet opened."""

    path: Location
    step: int | None = None
    # Files of the same step with other weights, such as the moving average.
    beside: tuple[Path, ...] = ()


class Found(NamedTuple):
    saves: list[Save]
    # About what a run's folder holds besides.
    notes: list[str]
    warnings: list[str]


def find_saves(paths: Sequence[Location], progress: Progress) -> Found:
    """In the order given. A run's folder stands for its checkpoints, oldest first."""
    found = Found([], [], [])
    for path, step in zip(paths, steps_in_names([Path(str(path)) for path in paths]), strict=True):
        if not (isinstance(path, Path) and path.is_dir() and is_run(path)):
            found.saves.append(Save(path, step))
        elif len(paths) > 1 and is_one_checkpoint(path):
            # As in a soup of fine-tuned models, each of which still has its checkpoints.
            found.saves.append(Save(path))
            found.notes.append(
                tr("{folder} counts as one model. Named alone, it gives all its checkpoints.", folder=path)
            )
        else:
            _add_run(found, path, progress)
    return found


def _add_run(found: Found, folder: Path, progress: Progress) -> None:
    run = saves_to_average(folder, progress)
    if not run.saves:
        problem = tr("{folder} holds no checkpoints with weights.", folder=folder)
        raise Refused(sentences(problem, *run.warnings[:1]))
    found.saves.extend(Save(saved.weights[0], saved.step, saved.weights[1:]) for saved in run.saves)
    found.notes.extend(run.notes)
    found.warnings.extend(run.warnings)


def latest(saves: list[Save], count: int, *, is_one_folder: bool) -> list[Save]:
    """The last `count` by step. A shell sorts epoch_10 before epoch_9, so named files are sorted here."""
    if count > len(saves):
        raise Refused(
            tr_count(
                "{last} asks for {wanted:,} checkpoints, but there is only {count:,}.",
                "{last} asks for {wanted:,} checkpoints, but there are only {count:,}.",
                len(saves),
                last=Remedy("last"),
                wanted=count,
            )
        )
    unplaced = [save for save in saves if save.step is None]
    is_users_order = not is_one_folder and len(unplaced) == len(saves)
    if unplaced and count < len(saves) and not is_users_order:
        raise Refused(
            tr(
                "{file} shows no step, so it is not known which checkpoints are the last. Name the files to "
                "average, without {last}.",
                file=unplaced[0].path.name,
                last=Remedy("last"),
            )
        )
    return (saves if is_one_folder else sorted(saves, key=lambda one: one.step or 0))[-count:]


def open_saves(saves: Iterable[Save], salvage: bool = False, already_open: int = 0) -> list[Checkpoint]:
    """The caller closes them. Past a number of files, none is held open."""
    opened = []
    with ExitStack() as on_failure:
        for save in saves:
            paths = (save.path, *save.beside)
            parts = [on_failure.enter_context(open_checkpoint(path, salvage=True)) for path in paths]
            for part in parts:
                if not salvage:
                    require_whole(part, whole_weights)
                already_open += len(part.files)
                for file in part.files if already_open > MANY_FILES else ():
                    file.release()
            opened.append(_as_one(parts))
        on_failure.pop_all()
    return opened


def _as_one(parts: list[Checkpoint]) -> Checkpoint:
    if len(parts) == 1:
        return parts[0]
    return Checkpoint.joining(parts[0].path, parts[0].format, {part.name: part for part in parts})
