"""Finds a run's checkpoints, puts weights with their states, and orders them by step."""

import math
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from explorer.analysis.history.steps import Marks, settled_steps, steps_in_names
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.objects import fields_of
from explorer.core.progress import Progress
from explorer.formats import suffixes
from explorer.formats.folders.layouts import (
    DISTRIBUTED_INDEX,
    is_one_checkpoint,
    open_checkpoint,
    trainer_parts,
)
from explorer.formats.folders.shards import INDEX_SUFFIX, SHARD_NAME
from explorer.formats.pickles import danger
from explorer.formats.values import number
from explorer.training.counters import COUNTER_KEYS, counters, top_levels
from explorer.training.groups.multipliers import bases_of
from explorer.training.optimizers.finding import optimizers
from explorer.training.ranks import piece_of, state_is_elsewhere
from explorer.training.weights.finding import state_dicts

_SUFFIXES = {*suffixes.TORCH, *suffixes.PADDLE[:2], *suffixes.SAFETENSORS}
# Under other suffixes, results and datasets are more common than checkpoints.
_NUMBERED = re.compile(r"(epoch|step|iter|ckpt|checkpoint|model)\D?\d")
_STATE_SUFFIXES = (".state", ".pdopt")
_DEPTH = 2
_MAX_ENTRIES = 100_000
_METRIC_HOLDERS = re.compile(r"metric|stats|result|score|log_history", re.IGNORECASE)


@dataclass(frozen=True)
class Saved:
    """One checkpoint of a run, which may be several files."""

    path: Path
    step: int | None
    # Changes whenever one of its files does.
    version: tuple[Any, ...]
    size: int
    weights: tuple[Path, ...] = ()
    state: Path | None = None
    counters: dict[str, float] = field(default_factory=dict)
    lr: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    problem: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def key(self) -> tuple[Any, ...]:
        return self.path, self.version

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys([self.path, *self.weights, *filter(None, [self.state])]))


def run_folder_of(checkpoint: Path) -> Path:
    folder = checkpoint.parent
    inside_run = folder.name in ("models", "training_states") or folder.name.startswith("checkpoint-")
    return folder.parent if inside_run else folder


def is_run(folder: Path) -> bool:
    """Whether a folder is a run, rather than one checkpoint in parts."""
    try:
        whole = _parts_of_one(folder) or len(list(folder.glob("*" + INDEX_SUFFIX))) == 1
        found = [path for path, _ in _candidates(folder, _DEPTH)]
    except OSError:
        return False
    if whole:
        return any(path.is_dir() for path in found)
    if not found:
        return not is_one_checkpoint(folder)
    return not (
        len({path.with_suffix("") for path in found}) == 1 and found[0].suffix.lower().startswith(".pd")
    )


def _parts_of_one(folder: Path) -> list[Path]:
    """The files of a Hugging Face or a torch.distributed checkpoint."""
    if (folder / DISTRIBUTED_INDEX).is_file():
        return [folder / DISTRIBUTED_INDEX, *sorted(folder.glob("*.distcp"))]
    return trainer_parts(folder)


def _is_checkpoint_name(name: str) -> bool:
    """Shards go by their index."""
    name = name.lower()
    if SHARD_NAME.search(name):
        return False
    if Path(name.removesuffix(INDEX_SUFFIX)).suffix in _SUFFIXES:
        return True
    return name.endswith(suffixes.OTHERS) and _NUMBERED.search(name) is not None


def _candidates(folder: Path, depth: int) -> list[tuple[Path, tuple[Any, ...]]]:
    found: list[tuple[Path, tuple[Any, ...]]] = []
    with os.scandir(folder) as listing:
        entries = [
            entry
            for entry, _ in zip(listing, range(_MAX_ENTRIES), strict=False)
            if not entry.name.startswith(".")
        ]
    for entry in entries:
        path = Path(entry.path)
        try:
            if entry.is_dir() and (parts := _parts_of_one(path)):
                found.append(
                    (path, tuple((status.st_size, status.st_mtime_ns) for status in map(Path.stat, parts)))
                )
            elif entry.is_dir(follow_symlinks=False) and depth:
                found += _candidates(path, depth - 1)
            elif _is_checkpoint_name(entry.name) and entry.is_file():
                found.append((path, ((entry.stat().st_size, entry.stat().st_mtime_ns),)))
        except OSError:  # the trainer has just removed it
            continue
    real = {path.resolve() for path, _ in found if not path.is_symlink()}
    return [(path, version) for path, version in found if not path.is_symlink() or path.resolve() not in real]


@lru_cache(maxsize=20_000)
def _read(path: Path, version: tuple[Any, ...]) -> Saved:
    saved = Saved(path, None, version, sum(size for size, _ in version))
    try:
        with open_checkpoint(path) as checkpoint:
            found, elsewhere = optimizers(checkpoint), state_is_elsewhere(checkpoint)
            has_state = bool(found or elsewhere) or path.suffix.lower() in _STATE_SUFFIXES
            return replace(
                saved,
                size=checkpoint.size,
                weights=(path,) * bool(state_dicts(checkpoint)),
                state=path if has_state else None,
                problem=_why_not_whole(checkpoint),
                counters=counters(checkpoint),
                lr=bases_of(checkpoint, found[0]).lr if found else None,
                metrics=_metrics(checkpoint),
                warnings=tuple(danger.warnings(checkpoint.names, path.name)),
            )
    except Unreadable as error:
        is_state = path.suffix.lower() in _STATE_SUFFIXES or path.name.startswith("optim")
        return replace(
            saved, weights=(path,) * (not is_state), state=path if is_state else None, problem=str(error)
        )


def _why_not_whole(checkpoint: Checkpoint) -> str | None:
    if piece := piece_of(checkpoint):
        return piece.in_words
    return None if state_dicts(checkpoint) else state_is_elsewhere(checkpoint)


def _metrics(checkpoint: Checkpoint) -> dict[str, float]:
    found = {}
    taken = [model.holder for model in state_dicts(checkpoint)] + [
        one.fields for one in optimizers(checkpoint)
    ]
    for top in top_levels(checkpoint):
        if "base_lrs" in top or any(top is other for other in taken):
            continue
        places = [top]
        for key, value in top.items():
            if _METRIC_HOLDERS.search(str(key)):
                places += [
                    fields
                    for item in (value[-2:] if type(value) is list else [value])
                    if (fields := fields_of(item))
                ]
        for key, value in (item for place in places for item in place.items()):
            if (
                type(key) is str
                and key not in COUNTER_KEYS
                and type(held := number(value)) is float
                and math.isfinite(held)
            ):
                found[key] = held
    return found


def list_run(folder: Path, progress: Progress) -> list[Saved]:
    try:
        candidates = sorted(_candidates(folder, _DEPTH))
    except OSError as error:
        raise Unreadable(f"Cannot list {folder} as a run's folder: {error.strerror}.") from None
    files, steps = [], steps_in_names([path for path, _ in candidates])
    for (path, version), step in zip(candidates, steps, strict=True):
        progress.check()
        saved = replace(_read(path, version), step=step)
        if (saved.weights or saved.state or saved.problem or path.is_dir()) and not (
            saved.problem and saved.step is None and path.suffix.lower() == ".bin"
        ):
            files.append(saved)
    return _in_order(_paired(files))


def _paired(files: list[Saved]) -> list[Saved]:
    """A state that has no weights of its own takes those with its step, or else with its name."""
    halves: dict[object, list[Saved]] = defaultdict(list)
    whole = []
    for saved in files:
        if saved.weights and saved.state:
            whole.append(saved)
        else:
            halves[saved.step if saved.step is not None else saved.path.with_suffix("")].append(saved)
    for group in halves.values():
        states = [saved for saved in group if saved.state]
        if len(states) != 1 or len(group) == 1:
            whole += group
            continue
        # Auto-resume goes by the .state file; every other layout is known by its weights.
        group.sort(
            key=lambda saved: (
                saved.path.suffix.lower() != ".state",
                not saved.weights,
                "net_d" in saved.path.name,
            )
        )
        whole.append(
            replace(
                group[0],
                version=tuple(part for saved in group for part in saved.version),
                size=sum(saved.size for saved in group),
                weights=tuple(path for saved in group for path in saved.weights),
                state=states[0].path,
                counters={key: value for saved in group for key, value in saved.counters.items()},
                lr=states[0].lr,
                warnings=tuple(line for saved in group for line in saved.warnings),
                metrics={key: value for saved in group for key, value in saved.metrics.items()},
                problem=next((saved.problem for saved in group if saved.problem), None),
            )
        )
    return whole


def _in_order(run: list[Saved]) -> list[Saved]:
    steps = settled_steps([Marks(saved.step, saved.counters, saved.path) for saved in run])
    placed = [(key, replace(saved, step=step)) for saved, (step, key) in zip(run, steps, strict=True)]
    return [saved for _, saved in sorted(placed, key=lambda pair: (pair[0], pair[1].version[0][1]))]


def latest(run: list[Saved]) -> Saved | None:
    """The one that auto-resume would take: the highest that has a state, readable or not."""
    numbered = [saved for saved in run if saved.step is not None] or run
    apart = any(saved.state and saved.state not in saved.weights for saved in numbered)
    resumable = [saved for saved in numbered if saved.state or (saved.problem and not apart)]
    return (resumable if any(saved.state for saved in numbered) else numbered)[-1] if numbered else None
