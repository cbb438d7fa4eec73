"""What takes reading a run's tensors: which checkpoint is sound, and how far each layer has drifted."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from explorer.analysis.diff.alignment.checkpoints import align
from explorer.analysis.diff.comparison import TensorPair
from explorer.analysis.diff.distance import Tolerance
from explorer.analysis.diff.measure import measure
from explorer.analysis.diff.modules import total_distance
from explorer.analysis.health.check import check
from explorer.analysis.history.growth import explosion, large_weights
from explorer.analysis.history.listing import Saved, latest, list_run
from explorer.analysis.measures.statistics import Statistics
from explorer.core.account import Unread
from explorer.core.errors import Unreadable
from explorer.core.progress import Progress
from explorer.core.tensor import Tensor
from explorer.formats.folders.layouts import open_checkpoint

_MAX_MODULES = 64


class Soundness(NamedTuple):
    # Why a run should not go on from it.
    fault: str | None = None
    unread: tuple[Unread, ...] = ()


def soundness_of(saved: Saved, first: Saved | None, progress: Progress) -> Soundness:
    """`first` is the run's first checkpoint, against which growth is measured."""
    if saved.problem:
        return Soundness(saved.problem)
    if not saved.weights:
        return Soundness(f"{saved.path.name} has no weights beside it.")
    unread: list[Unread] = []
    try:
        for path in saved.files:
            figures: dict[str, Statistics] = {}
            with open_checkpoint(path) as checkpoint:
                health = check(checkpoint, progress, partial(_note, figures), with_companions=False)
                large = large_weights(checkpoint, figures)
            if health.errors:
                return Soundness(health.errors[0].message)
            unread += health.unread
            if large and first and first is not saved and path in saved.weights:
                earlier = first.weights[min(saved.weights.index(path), len(first.weights) - 1)]
                with open_checkpoint(earlier) as start:
                    if fault := explosion(start, large, progress):
                        return Soundness(fault)
    except Unreadable as error:
        return Soundness(str(error))
    return Soundness(None, tuple(unread))


def _note(figures: dict[str, Statistics], path: str, _: Tensor, found: Statistics) -> None:
    figures[path] = found


def _newest_first(run: list[Saved]) -> list[Saved]:
    """Those that a run could be resumed from, starting with the one that auto-resume would take."""
    start = latest(run)
    return (
        [
            saved
            for saved in run[: run.index(start) + 1][::-1]
            if saved.state or saved is start or not start.state
        ]
        if start
        else []
    )


def sound_or_next(run: list[Saved], faults: Mapping[Any, Soundness]) -> tuple[Saved | None, Saved | None]:
    """The latest checkpoint known to be sound, or else the next one to check. `faults` go by `Saved.key`."""
    for saved in _newest_first(run):
        if saved.key not in faults:
            return None, saved
        if faults[saved.key].fault is None:
            return saved, None
    return None, None


def drift(first: Saved, saved: Saved, progress: Progress) -> dict[str, float]:
    """‖now − first‖ / ‖first‖ for the parameters of each layer, or of each block in a deep model."""
    if not saved.weights or not first.weights:
        return {}
    try:
        with ExitStack() as opened:
            a, b = (opened.enter_context(open_checkpoint(one.weights[0])) for one in (first, saved))
            comparison = align(a, b)
            comparison.other_files_pending = False
            comparison.pairs = [
                pair
                for pair in comparison.pairs
                if pair.role == "parameter" and pair.comparable and not pair.has_codes
            ]
            measure(comparison, Tolerance(), progress)
    except Unreadable:
        return {}
    pairs = [pair for pair in comparison.pairs if pair.section == comparison.pairs[0].section]
    paths = [pair.name.split(".")[:-1] or [pair.name] for pair in pairs]
    depth = max(
        (depth for depth in range(1, 12) if len({tuple(path[:depth]) for path in paths}) <= _MAX_MODULES),
        default=1,
    )
    members: dict[str, list[TensorPair]] = defaultdict(list)
    for pair, path in zip(pairs, paths, strict=True):
        members[".".join(path[:depth])].append(pair)
    return {name: total_distance(own).rel_l2 for name, own in members.items()}


def first_readable(run: list[Saved]) -> Saved | None:
    return next((saved for saved in run if saved.weights and not saved.problem), None)


def history(folder: Path, with_drift: bool, progress: Progress) -> dict[str, Any]:
    run = list_run(folder, progress)
    if not run:
        raise Unreadable(f"{folder} holds no checkpoints, in itself or up to two folders down.")
    first, last = first_readable(run), latest(run)
    faults: dict[Any, Soundness] = {}
    while unchecked := sound_or_next(run, faults)[1]:
        faults[unchecked.key] = soundness_of(unchecked, first, progress)

    def name(path: Path | None) -> str | None:
        return path.relative_to(folder).as_posix() if path else None

    checkpoints = [
        {
            "file": name(saved.path),
            "step": saved.step,
            "weights": list(map(name, saved.weights)),
            "state": name(saved.state),
            "size": saved.size,
            "epoch": saved.counters.get("epoch"),
            "iteration": saved.counters.get("step"),
            "lr": saved.lr,
            "metrics": saved.metrics,
            "problem": saved.problem or faults.get(saved.key, Soundness()).fault,
            "checked": saved.key in faults,
            **({"drift": drift(first, saved, progress)} if with_drift and first else {}),
        }
        for saved in run
    ]
    sound, unread = sound_or_next(run, faults)[0], []
    if sound:
        unread = [one._replace(name=f"{one.name} of {name(sound.path)}") for one in faults[sound.key].unread]
    return {
        "latest": name(last.path if last else None),
        "latest_sound": name(sound.path if sound else None),
        "checkpoints": checkpoints,
        "unread": [one.as_document() for one in unread],
        "warnings": [line for saved in run for line in saved.warnings],
    }
