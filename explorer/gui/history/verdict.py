"""A run's headline: whether it diverged, and which checkpoint to resume from."""

from itertools import takewhile
from typing import NamedTuple

from explorer.analysis.history.run_history import RunHistory
from explorer.core import text
from explorer.core.messages import joined, sentences, tr, tr_count

_MAX_UNREAD = 2
_GAP = "   "


class Verdict(NamedTuple):
    title: str
    detail: str = ""
    tone: str = ""


def verdict_of(run: RunHistory) -> Verdict:
    if not run.checkpoints:
        return Verdict(tr("No checkpoints here yet"), tr("They will appear as training writes them."))
    diagnosis = run.diagnosis
    if diagnosis and diagnosis.divergence:
        return Verdict(
            diagnosis.headline, sentences(run.explanation, *run.warnings[:1], _not_read(run)), "error"
        )
    detail = sentences(run.explanation, sentences(*run.warnings) or _without_warnings(run), _not_read(run))
    tone = "warning" if run.warnings else ""
    if diagnosis and len(diagnosis.line) > 1:
        return Verdict(diagnosis.headline, detail, tone)
    return Verdict(
        tr_count("{count:,} checkpoint", "{count:,} checkpoints", len(run.checkpoints)), detail, tone
    )


def _without_warnings(run: RunHistory) -> str | None:
    resumed = run.listed.choice.saved
    if resumed is None:
        return None
    name = resumed.path.name
    if run.latest_sound is not resumed:
        return tr("Auto-resume would take {name}.", name=name)
    if run.checked[resumed.key].unread:
        return tr("Auto-resume would take {name}, which is sound as far as it was read.", name=name)
    return tr("Auto-resume would take {name}, which is sound.", name=name)


def _not_read(run: RunHistory) -> str | None:
    sound = run.latest_sound
    names = [one.name for one in run.checked[sound.key].unread] if sound else []
    if run.diagnosis and len(run.line) > 1:
        names += [saved.path.name for saved, _ in run.left_out]
    return tr("Not read: {names}.", names=text.some(names, _MAX_UNREAD)) if names else None


def remarks(run: RunHistory) -> dict[object, tuple[str, str]]:
    """What the table says beside each checkpoint, and in which colour, by `SavedCheckpoint.key`."""
    resumed, sound, checked = run.listed.choice.saved, run.latest_sound, run.checked
    divergence = run.diagnosis.divergence if run.diagnosis else None
    earlier = takewhile(lambda saved: saved.key != divergence.saved.key, run.line) if divergence else ()
    before_onset = {saved.key for saved in earlier}
    found: dict[object, tuple[str, str]] = {}
    for saved in run.checkpoints:
        soundness = checked.get(saved.key)
        is_partly_read = soundness is not None and bool(soundness.unread)
        marks, colour = [], "orange" if is_partly_read else "green"
        if saved is resumed:
            marks.append(tr("▶ auto-resume takes this"))
        if saved is sound:
            marks.append(tr("○ partly read") if is_partly_read else tr("✔ sound"))
        if saved.key in before_onset and saved is not sound:
            marks.append(tr("before the divergence"))
        if fault := saved.problem or (soundness and soundness.fault):
            marks.append(joined(" ", ["✖", fault]))
            colour = "error"
        found[saved.key] = joined("", [_GAP, joined(_GAP, marks)]), colour
    return found
