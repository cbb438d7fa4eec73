"""The marks beside a row's name."""

from explorer.core.messages import tr
from explorer.documents.entries import Entry
from explorer.documents.outline import Outline
from explorer.documents.settings_rows import SettingEntry
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.widgets.tree_painter import Badge
from explorer.training.trained import TRAINING_LABELS
from explorer.training.weights.kinds import KIND_LABELS

# TRANSLATORS: a badge on a tensor that shares its values with another.
_TIED = tr("tied")
# TRANSLATORS: badges.
_READ_ONLY, _DAMAGED, _RANKS_DISAGREE = tr("read-only"), tr("unreadable"), tr("ranks disagree")
_UNTRAINED: dict[str, str] = {
    how: label for how, label in TRAINING_LABELS.items() if how in ("frozen", "idle")
}


def badges_of(entry: Entry, outline: Outline, statistics: StatisticsCache) -> list[Badge]:
    if entry.dropped:
        return []
    if isinstance(entry, SettingEntry):
        if not entry.is_file:
            return []
        return [(_DAMAGED, "error") if entry.settings.problem else (_READ_ONLY, "muted")]
    badges = []
    if entry.path and (kind := outline.kinds.get(entry.path)):
        badges.append((KIND_LABELS[kind], "green"))
    if entry.path in outline.disagreements:
        badges.append((_RANKS_DISAGREE, "error"))
    if untrained := _UNTRAINED.get(entry.training):
        badges.append((untrained, "muted"))
    if entry.tied_to:
        badges.append((_TIED, "blue"))
    elif entry.ties:
        # TRANSLATORS: a badge on a module, with the number of its tensors that share their values.
        badges.append((tr("{count:,} tied", count=entry.ties), "blue"))
    if entry.lost:
        # TRANSLATORS: a badge on a module, with the number of its tensors that an unsaved edit removes.
        badges.append((tr("{count:,} dropped", count=entry.lost), "orange"))
    if fault := statistics.fault_under(entry):
        badges.append((fault, "error"))
    return badges
