"""One checkpoint of a run, as far as its index shows it."""

from collections.abc import Hashable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from explorer.analysis.health.mixed_saves import mixed_saves, steps_taken
from explorer.analysis.history.files import FileStamp, files_inside
from explorer.analysis.history.glance import FEW_RANKS, first_rank
from explorer.analysis.history.metrics import metrics_of
from explorer.analysis.history.steps import StepEvidence, counts_epochs
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.formats.failures import Unsupported
from explorer.formats.opening import open_checkpoint, open_part
from explorer.formats.pickles import danger
from explorer.formats.registry import state_suffixes
from explorer.formats.values import number
from explorer.training.files.missing import missing_files
from explorer.training.files.names import is_resumed_by_name
from explorer.training.files.partial import partial_file, state_is_elsewhere
from explorer.training.groups.multipliers import bases_of
from explorer.training.optimizers.base import Group
from explorer.training.optimizers.discovery import optimizers
from explorer.training.run.counters import counters
from explorer.training.trainers import trainer_of
from explorer.training.trainers.base import top_levels
from explorer.training.weights.discovery import state_dicts

# A folder is listed again whenever it changes, and only its new files are then read.
_MAX_FILES_REMEMBERED = 20_000


@dataclass(frozen=True)
class SavedCheckpoint:
    """It may be several files, or a folder. None of them is kept open."""

    path: Path
    step: int | None
    stamps: tuple[FileStamp, ...]
    size: int
    weights: tuple[Path, ...] = ()
    # The file with the optimizer's state.
    state: Path | None = None
    trainer: str | None = None
    counters: dict[str, float] = field(default_factory=dict)
    # For a folder whose trainer saves no count of its own.
    optimizer_steps: int | None = None
    lr: float | None = None
    # Of each group, one optimizer after another.
    lrs: tuple[float | None, ...] = ()
    # With several optimizers: for each of those groups, its optimizer's path and its number there.
    group_places: tuple[tuple[str, int], ...] = ()
    # The highest that each group's schedule goes, where the group says so.
    peak_lrs: tuple[float | None, ...] = ()
    metrics: dict[str, float] = field(default_factory=dict)
    # Why it is unreadable or incomplete.
    problem: str | None = None
    # Whether that is only because it is of a kind that is not read.
    may_be_whole: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[Hashable, ...]:
        """It changes whenever one of the files does."""
        return self.path, self.stamps

    @property
    def counts_epochs(self) -> bool:
        """Whether its `step` is an epoch."""
        return self.step is not None and counts_epochs(StepEvidence(self.path, self.step, self.counters))

    @property
    def place(self) -> str:
        """How people speak of it."""
        if self.step is None:
            return text.printable(self.path.name)
        if self.counts_epochs:
            return tr("epoch {number:,}", number=self.step)
        return tr("step {number:,}", number=self.step)

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(filter(None, [self.path, *self.weights, self.state])))


@lru_cache(maxsize=_MAX_FILES_REMEMBERED)
def read_saved(path: Path, stamps: tuple[FileStamp, ...]) -> SavedCheckpoint:
    """It has no step yet, as that depends on the rest of the run."""
    if len(stamps) > FEW_RANKS and (saved := _at_a_glance(path, stamps)):
        return saved
    try:
        with open_checkpoint(path) as checkpoint:
            return _described(path, stamps, checkpoint)
    except Unreadable as error:
        size = sum(stamp.size for stamp in stamps)
        may_be_whole = isinstance(error, Unsupported)
        saved = SavedCheckpoint(path, None, stamps, size, problem=str(error), may_be_whole=may_be_whole)
        if _is_named_as_state(path) or path.name.startswith("optim"):
            return replace(saved, state=path)
        return replace(saved, weights=(path,))


def _at_a_glance(folder: Path, stamps: tuple[FileStamp, ...]) -> SavedCheckpoint | None:
    """From the first rank's files. None where anything is amiss, which opening the folder will explain."""
    with suppress(OSError, Unreadable), ExitStack() as opened:
        sizes = {Path(path): stamp.size for path, stamp in files_inside(folder).items()}
        if (first := first_rank(folder, sizes)) is None:
            return None
        parts = {str(path): opened.enter_context(open_part(path)) for path in first.files}
        joined = Checkpoint.joining(folder, next(iter(parts.values())).format, parts)
        counts = {number(top.get("dp_world_size")) for top in top_levels(joined)}
        has_weights = any("model" in path.name for path in first.files)
        if has_weights and counts <= {None, first.ranks}:
            saved = _described(folder, stamps, joined)
            state = folder if optimizers(joined) else None
            size = sum(sizes.values())
            return replace(saved, size=size, weights=(folder,), state=state, problem=None)
    return None


def _described(path: Path, stamps: tuple[FileStamp, ...], checkpoint: Checkpoint) -> SavedCheckpoint:
    found, counted = optimizers(checkpoint), counters(checkpoint)
    groups = [group for optimizer in found for group in optimizer.groups]
    places = tuple((optimizer.path, group.number) for optimizer in found for group in optimizer.groups)
    has_state = bool(found or state_is_elsewhere(checkpoint)) or _is_named_as_state(path)
    return SavedCheckpoint(
        path,
        None,
        stamps,
        checkpoint.size,
        weights=(path,) if state_dicts(checkpoint) else (),
        state=path if has_state else None,
        trainer=trainer_of(checkpoint).name,
        problem=_why_not_whole(checkpoint),
        counters=counted,
        optimizer_steps=steps_taken(found[0]) if found and checkpoint.file_keys and not counted else None,
        lr=bases_of(checkpoint, found[0]).lr if found else None,
        lrs=tuple(group.lr for group in groups),
        group_places=places if len(found) > 1 else (),
        peak_lrs=tuple(map(_peak_lr, groups)),
        metrics=metrics_of(checkpoint),
        warnings=tuple(danger.warnings(checkpoint.names, path.name)),
    )


def _peak_lr(group: Group) -> float | None:
    return number(group.fields.get("max_lr", group.fields.get("initial_lr")))


def _is_named_as_state(path: Path) -> bool:
    return is_resumed_by_name(path) or path.suffix.lower() in state_suffixes().values()


def _why_not_whole(checkpoint: Checkpoint) -> str | None:
    if partial := partial_file(checkpoint):
        return partial.in_words
    problems = [missing.message for missing in missing_files(checkpoint) if missing.is_fatal]
    problems += [one.reason for one in checkpoint.with_ranks_compared().disagreements]
    problems += [finding.message for finding in mixed_saves(checkpoint) if finding.level == "error"]
    if problems:
        return problems[0]
    return None if state_dicts(checkpoint) else state_is_elsewhere(checkpoint)
