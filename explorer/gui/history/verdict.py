"""Says which checkpoint of a run auto-resume would take, and which one is sound."""

from explorer.analysis.history.saved import SavedCheckpoint
from explorer.core import text
from explorer.core.messages import joined, sentences, tr, tr_count
from explorer.documents.run_history import RunHistory

_MAX_UNREAD = 2
_GAP = "   "


def headline(run: RunHistory) -> str:
    if not run.checkpoints:
        return tr("There are no checkpoints here yet. They will appear as training writes them.")
    count = tr_count("{count:,} checkpoint.", "{count:,} checkpoints.", len(run.checkpoints))
    sound = run.latest_sound
    not_read = _not_read(run, sound) if sound and run.unread(sound) else None
    return sentences(count, sentences(*run.warnings) or _without_warnings(run), not_read)


def _without_warnings(run: RunHistory) -> str | None:
    resumed = run.resumed
    if resumed is None:
        return None
    name = resumed.path.name
    if run.latest_sound is not resumed:
        return tr("Auto-resume would take {name}.", name=name)
    if run.unread(resumed):
        return tr("Auto-resume would take {name}, which is sound as far as it was read.", name=name)
    return tr("Auto-resume would take {name}, which is sound.", name=name)


def _not_read(run: RunHistory, saved: SavedCheckpoint) -> str:
    return tr("Not read: {names}.", names=text.some(run.unread(saved), _MAX_UNREAD))


def remarks(run: RunHistory) -> dict[object, str]:
    """What the table says beside each checkpoint, by `SavedCheckpoint.key`."""
    resumed = run.resumed
    sound = run.latest_sound
    found: dict[object, str] = {}
    for saved in run.checkpoints:
        marks = []
        if saved is resumed:
            marks.append(tr("▶ auto-resume takes this"))
        if saved is sound:
            marks.append(tr("○ partly read") if run.unread(saved) else tr("✔ sound"))
        if fault := run.fault(saved):
            marks.append(joined(" ", ["✖", fault]))
        found[saved.key] = joined("", [_GAP, joined(_GAP, marks)])
    return found
