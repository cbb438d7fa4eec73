"""A run's history as plain data: what `explorer.history` returns."""

from pathlib import Path
from typing import Any

from explorer.analysis.history.drift import drift
from explorer.analysis.history.listing import list_run
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.analysis.history.soundness import Soundness, choice_warnings, sound_or_next, soundness_of
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.progress import Progress


def history_as_json(folder: Path, with_drift: bool, progress: Progress) -> dict[str, Any]:
    """Checkpoints are checked from the latest back, until one is sound."""
    run = list_run(folder, progress)
    if not run.checkpoints:
        raise Unreadable(
            tr("{folder} holds no checkpoints, in itself or up to two folders down.", folder=folder)
        )
    first, choice = run.first_readable, run.choice
    checked: dict[Any, Soundness] = {}
    sound, unchecked = sound_or_next(run, checked)
    while unchecked:
        checked[unchecked.key] = soundness_of(unchecked, first, progress)
        sound, unchecked = sound_or_next(run, checked)
    entries = []
    for saved in run.checkpoints:
        entry = _checkpoint(saved, checked.get(saved.key), folder)
        if with_drift and first:
            entry["drift"] = drift(first, saved, progress)
        entries.append(entry)
    return {
        "latest": _name(choice.path, folder) if choice.path else None,
        "rule": choice.rule,
        "latest_sound": _name(sound.path, folder) if sound else None,
        "checkpoints": entries,
        "unread": _unread(checked[sound.key], _name(sound.path, folder)) if sound else [],
        "warnings": [
            *choice_warnings(run, checked),
            *(line for saved in run.checkpoints for line in saved.warnings),
        ],
    }


def _name(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix()


def _checkpoint(saved: SavedCheckpoint, soundness: Soundness | None, folder: Path) -> dict[str, Any]:
    return {
        "file": _name(saved.path, folder),
        "step": saved.step,
        "weights": [_name(path, folder) for path in saved.weights],
        "state": _name(saved.state, folder) if saved.state else None,
        "size": saved.size,
        "epoch": saved.counters.get("epoch"),
        "iteration": saved.counters.get("step", saved.optimizer_steps),
        "lr": saved.lr,
        "lrs": list(saved.lrs),
        "metrics": saved.metrics,
        "problem": saved.problem or (soundness.fault if soundness else None),
        "checked": soundness is not None,
    }


def _unread(soundness: Soundness, checkpoint: str) -> list[dict[str, object]]:
    return [
        one._replace(name=tr("{name} of {checkpoint}", name=one.name, checkpoint=checkpoint)).as_document()
        for one in soundness.unread
    ]
