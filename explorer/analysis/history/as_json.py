"""A run's history as plain data: what `explorer.history` returns."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from explorer.analysis.history.listing import list_run
from explorer.analysis.history.run_history import RunHistory
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.analysis.history.soundness import Soundness
from explorer.core.account import Unread
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.core.remedies import Remedy

if TYPE_CHECKING:
    from explorer.analysis.history.diagnosis import Diagnosis, Incident


def history_as_json(folder: Path, with_drift: bool, progress: Progress) -> dict[str, Any]:
    run = _read(folder, with_drift, progress)
    choice, sound, checked = run.listed.choice, run.latest_sound, run.checked
    entries = []
    for saved in run.checkpoints:
        entry = _checkpoint(saved, checked.get(saved.key), folder)
        if with_drift:
            movement = run.movement(saved)
            entry["drift"] = movement.drift_by_module() if movement else {}
        entries.append(entry)
    document: dict[str, Any] = {
        "latest": _name(choice.path, folder) if choice.path else None,
        "rule": choice.rule,
        "latest_sound": _name(sound.path, folder) if sound else None,
        "checkpoints": entries,
        "unread": _unread(checked[sound.key], _name(sound.path, folder)) if sound else [],
        "warnings": [*run.warnings, *(line for saved in run.checkpoints for line in saved.warnings)],
    }
    if diagnosis := run.diagnosis:
        document |= _diagnosis(run, diagnosis, folder)
        left_out = (Unread(_name(saved.path, folder), reason) for saved, reason in run.left_out)
        document["unread"] += [one.as_document() for one in left_out]
    elif run.shows_trouble:
        warning = tr("The run may have diverged earlier. Find out with {drift}.", drift=Remedy("drift", True))
        document["warnings"].append(warning)
    return document


def _read(folder: Path, with_drift: bool, progress: Progress) -> RunHistory:
    """A run that shows trouble is diagnosed unasked where that is cheap, so as not to resume a doomed one."""
    run = RunHistory()
    run.update(list_run(folder, progress))
    if not run.checkpoints:
        raise Unreadable(
            tr("{folder} holds no checkpoints, in itself or up to two folders down.", folder=folder)
        )
    while True:
        run.wants_diagnosis = run.wants_diagnosis or with_drift or (run.is_cheap and run.shows_trouble)
        if (reading := run.next_reading()) is None:
            return run
        reading(progress)


def _diagnosis(run: RunHistory, diagnosis: Diagnosis, folder: Path) -> dict[str, Any]:
    def incident(found: Incident) -> dict[str, Any]:
        return {"file": _name(found.saved.path, folder), **found.as_document()}

    return {
        "divergence": incident(diagnosis.divergence) if diagnosis.divergence else None,
        "setbacks": [incident(one) for one in diagnosis.setbacks],
        "headline": diagnosis.headline,
        "explanation": run.explanation,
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
