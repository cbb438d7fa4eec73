"""Says which checkpoint of a run auto-resume would take, and which one is sound."""

from explorer.analysis.history.listing import SavedCheckpoint
from explorer.core import text
from explorer.core.messages import joined, sentences, tr, tr_count
from explorer.documents.run_history import RunHistory

_MAX_UNREAD = 2
_GAP = "   "


def headline(run: RunHistory) -> str:
    resumed = run.resumed
    if resumed is None:
        return tr("There are no checkpoints here yet. They will appear as training writes them.")
    count = tr_count("{count:,} checkpoint.", "{count:,} checkpoints.", len(run.checkpoints))
    return sentences(count, *_about_resuming(run, resumed))


def _about_resuming(run: RunHistory, resumed: SavedCheckpoint) -> list[str]:
    name = resumed.path.name
    sound = run.latest_sound
    if run.next_to_check is resumed:
        return [tr("Auto-resume would take {name}.", name=name)]
    if sound is resumed and run.unread(sound):
        verdict = tr("Auto-resume would take {name}, which is sound as far as it was read.", name=name)
        return [verdict, _not_read(run, sound)]
    if sound is resumed:
        return [tr("Auto-resume would take {name}, which is sound.", name=name)]
    verdict = tr("Auto-resume would take {name}, which is not sound.", name=name)
    if sound is None:
        return [verdict]
    if run.unread(sound):
        instead = tr("{name} is sound as far as it was read.", name=sound.path.name)
        return [verdict, instead, _not_read(run, sound)]
    return [verdict, tr("The latest that is sound is {name}.", name=sound.path.name)]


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
