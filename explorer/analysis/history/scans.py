"""What takes reading a run's tensors: which checkpoint is sound, and how far each layer has drifted."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from explorer.analysis.diff import words
from explorer.analysis.diff.align import align, measure
from explorer.analysis.diff.figures import Tolerance
from explorer.analysis.diff.pairs import Pair
from explorer.analysis.health.check import check
from explorer.analysis.history.listing import Saved, latest, list_run
from explorer.core.errors import Unreadable
from explorer.core.progress import Progress
from explorer.formats.folders import open_checkpoint

_MAX_MODULES = 64


def fault_of(saved: Saved, progress: Progress) -> str | None:
    """Why it is not whole and finite."""
    if saved.problem:
        return saved.problem
    if not saved.weights:
        return f"{saved.path.name} has no weights beside it."
    try:
        for path in saved.files:
            with open_checkpoint(path) as checkpoint:
                findings = check(checkpoint, progress)
            if findings and findings[0].level == "error":
                return findings[0].message
    except Unreadable as error:
        return str(error)
    return None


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


def sound_or_next(run: list[Saved], faults: Mapping[Any, str | None]) -> tuple[Saved | None, Saved | None]:
    """The latest checkpoint known to be sound, or else the next one to check. `faults` go by `Saved.key`."""
    for saved in _newest_first(run):
        if saved.key not in faults:
            return None, saved
        if faults[saved.key] is None:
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
            comparison.pairs = [
                pair for pair in comparison.pairs if pair.role == "parameter" and pair.comparable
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
    members: dict[str, list[Pair]] = defaultdict(list)
    for pair, path in zip(pairs, paths, strict=True):
        members[".".join(path[:depth])].append(pair)
    return {name: words.total(own).rel_l2 for name, own in members.items()}


def first_readable(run: list[Saved]) -> Saved | None:
    return next((saved for saved in run if saved.weights and not saved.problem), None)


def history(folder: Path, with_drift: bool, progress: Progress) -> dict[str, Any]:
    run = list_run(folder, progress)
    if not run:
        raise Unreadable(f"{folder} holds no checkpoints, in itself or up to two folders down.")
    faults: dict[Any, str | None] = {}
    while unchecked := sound_or_next(run, faults)[1]:
        faults[unchecked.key] = fault_of(unchecked, progress)

    def name(path: Path | None) -> str | None:
        return path.relative_to(folder).as_posix() if path else None

    first, last = first_readable(run), latest(run)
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
            "problem": saved.problem or faults.get(saved.key),
            **({"drift": drift(first, saved, progress)} if with_drift and first else {}),
        }
        for saved in run
    ]
    sound = sound_or_next(run, faults)[0]
    return {
        "latest": name(last.path if last else None),
        "latest_sound": name(sound.path if sound else None),
        "checkpoints": checkpoints,
        "warnings": [line for saved in run for line in saved.warnings],
    }
