"""Reads the index of each file of a run, puts weights with their states, and orders them by step."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from explorer.analysis.history.files import FileStamp, candidates
from explorer.analysis.history.metrics import metrics_of
from explorer.analysis.history.steps import StepEvidence, settled_steps, steps_in_names
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.formats.opening import open_checkpoint
from explorer.formats.pickles import danger
from explorer.formats.registry import state_suffixes
from explorer.training.files.names import is_resumed_by_name, is_secondary_weights
from explorer.training.files.partial import partial_file, state_is_elsewhere
from explorer.training.groups.multipliers import bases_of
from explorer.training.optimizers.discovery import optimizers
from explorer.training.run.counters import counters
from explorer.training.weights.discovery import state_dicts

# A folder is listed again whenever it changes, and only its new files are then read.
_MAX_FILES_REMEMBERED = 20_000
# All sorts of files have it, so one that is unreadable and has no step is taken for something else.
_VAGUE_SUFFIX = ".bin"


@dataclass(frozen=True)
class SavedCheckpoint:
    """One checkpoint of a run, which may be several files. None of them is kept open."""

    path: Path
    step: int | None
    stamps: tuple[FileStamp, ...]
    size: int
    weights: tuple[Path, ...] = ()
    # The file with the optimizer's state.
    state: Path | None = None
    counters: dict[str, float] = field(default_factory=dict)
    lr: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    # Why it is unreadable or incomplete, as far as its index shows.
    problem: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[Hashable, ...]:
        """It changes whenever one of the files does."""
        return self.path, self.stamps

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(filter(None, [self.path, *self.weights, self.state])))


def list_run(folder: Path, progress: Progress) -> list[SavedCheckpoint]:
    """Oldest first."""
    try:
        found = candidates(folder)
    except OSError as error:
        message = tr("Cannot list {folder} as a run's folder: {cause}.", folder=folder, cause=error.strerror)
        raise Unreadable(message) from None
    paths, files = sorted(found), []
    for path, step in zip(paths, steps_in_names(paths), strict=True):
        progress.check()
        saved = replace(_read(path, found[path]), step=step)
        if _belongs_to_the_run(saved):
            files.append(saved)
    return _in_order(_paired(files))


def first_readable(run: list[SavedCheckpoint]) -> SavedCheckpoint | None:
    return next((saved for saved in run if saved.weights and not saved.problem), None)


def latest(run: list[SavedCheckpoint]) -> SavedCheckpoint | None:
    """The one that auto-resume would take: the highest that has a state, readable or not."""
    numbered = [saved for saved in run if saved.step is not None] or run
    with_state = [saved for saved in numbered if saved.state]
    if not with_state:
        return numbered[-1] if numbered else None
    if any(saved.state not in saved.weights for saved in with_state):
        return with_state[-1]
    # This run keeps weights and state in one file, so an unreadable file had a state too.
    return [saved for saved in numbered if saved.state or saved.problem][-1]


@lru_cache(maxsize=_MAX_FILES_REMEMBERED)
def _read(path: Path, stamps: tuple[FileStamp, ...]) -> SavedCheckpoint:
    try:
        with open_checkpoint(path) as checkpoint:
            found = optimizers(checkpoint)
            has_state = bool(found or state_is_elsewhere(checkpoint)) or _is_named_as_state(path)
            return SavedCheckpoint(
                path,
                None,
                stamps,
                checkpoint.size,
                weights=(path,) if state_dicts(checkpoint) else (),
                state=path if has_state else None,
                problem=_why_not_whole(checkpoint),
                counters=counters(checkpoint),
                lr=bases_of(checkpoint, found[0]).lr if found else None,
                metrics=metrics_of(checkpoint),
                warnings=tuple(danger.warnings(checkpoint.names, path.name)),
            )
    except Unreadable as error:
        saved = SavedCheckpoint(path, None, stamps, sum(stamp.size for stamp in stamps), problem=str(error))
        if _is_named_as_state(path) or path.name.startswith("optim"):
            return replace(saved, state=path)
        return replace(saved, weights=(path,))


def _is_named_as_state(path: Path) -> bool:
    return is_resumed_by_name(path) or path.suffix.lower() in state_suffixes().values()


def _why_not_whole(checkpoint: Checkpoint) -> str | None:
    if partial := partial_file(checkpoint):
        return partial.in_words
    return None if state_dicts(checkpoint) else state_is_elsewhere(checkpoint)


def _belongs_to_the_run(saved: SavedCheckpoint) -> bool:
    if saved.problem:
        return saved.step is not None or saved.path.suffix.lower() != _VAGUE_SUFFIX
    return bool(saved.weights or saved.state) or saved.path.is_dir()


def _paired(files: list[SavedCheckpoint]) -> list[SavedCheckpoint]:
    """A state that has no weights of its own takes those with its step, or else with its name."""
    run = []
    halves: dict[int | Path, list[SavedCheckpoint]] = defaultdict(list)
    for saved in files:
        if saved.weights and saved.state:
            run.append(saved)
        else:
            halves[saved.path.with_suffix("") if saved.step is None else saved.step].append(saved)
    for group in halves.values():
        states = [saved for saved in group if saved.state]
        if len(states) == 1 and len(group) > 1:
            run.append(_as_one(sorted(group, key=_rank_in_group), states[0]))
        else:
            run += group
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
        lr=state.lr,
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
