"""A comparison's statuses, distances and changed values as a user reads them, the same in every face."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from explorer.analysis.diff.comparison import Comparison, Status
from explorer.analysis.diff.distance import Distance
from explorer.core import text
from explorer.core.messages import tr, tr_count
from explorer.formats.values import describe

STATUS_LABELS: dict[Status, str] = {
    "": "",
    # TRANSLATORS: this and the next four say what became of a tensor between two checkpoints.
    "same": tr("same"),
    "changed": tr("changed"),
    "reshaped": tr("reshaped"),
    "added": tr("added"),
    "removed": tr("removed"),
}

# Counted beside the statuses: the changed values that are no tensors.
SETTINGS = "settings"

# Texts longer than this are shown from a little before the place where they part.
_LONG_TEXT = 40
_CONTEXT = 20
_EXCERPT = 60


class DistanceColumn(NamedTuple):
    # The attribute of `Distance`, which is also its key in the JSON.
    key: str
    title: str
    meaning: str


DISTANCE_COLUMNS = (
    DistanceColumn("rel_l2", tr("Relative L2"), "‖B − A‖ / ‖A‖"),
    DistanceColumn("max_abs", tr("Largest"), tr("The largest |B − A|")),
    DistanceColumn("cosine", tr("Cosine"), tr("The cosine between A and B")),
    DistanceColumn("share_changed", tr("Changed"), tr("The share of elements that changed")),
)


def distance_cells(distance: Distance | None) -> list[str]:
    """One for each of `DISTANCE_COLUMNS`. They are empty where nothing differs."""
    if distance is None or not (distance.changed or distance.max_abs):
        return [""] * len(DISTANCE_COLUMNS)
    return [
        text.number(distance.rel_l2, 3),
        text.number(distance.max_abs, 3),
        "" if distance.cosine is None else f"{distance.cosine:.4f}",
        f"{text.number(100 * distance.share_changed, 3)}%",
    ]


def change_text(distance: Distance) -> str:
    """The relative change, or why it has no figure."""
    if distance.broken:
        return tr("NaN or Inf")
    if distance.max_abs and not distance.rms_a:
        # TRANSLATORS: in place of a relative change, for a tensor that was all zeros.
        return tr("from zero")
    return text.number(distance.rel_l2, 3)


class StatusCount(NamedTuple):
    # A status, or `SETTINGS`.
    key: str
    text: str
    number: int


def counts_of(comparison: Comparison) -> list[StatusCount]:
    counts = Counter[str](pair.status for pair in comparison.pairs)
    settings = len(comparison.values)
    texts = {
        # TRANSLATORS: this and the next four count tensors.
        "changed": tr("{count:,} changed", count=counts["changed"]),
        "same": tr("{count:,} same", count=counts["same"]),
        "reshaped": tr("{count:,} reshaped", count=counts["reshaped"]),
        "added": tr("{count:,} added", count=counts["added"]),
        "removed": tr("{count:,} removed", count=counts["removed"]),
    }
    return [
        *(StatusCount(status, words, counts[status]) for status, words in texts.items()),
        StatusCount(SETTINGS, tr_count("{count:,} setting", "{count:,} settings", settings), settings),
    ]


def old_to_new(old: Any, new: Any, arrow: str = "->") -> str:
    """Briefly, unless the two would then look alike."""
    if type(old) is str and type(new) is str and min(len(old), len(new)) > _LONG_TEXT:
        start = max(0, first_difference(old, new) - _CONTEXT)
        old, new = _excerpt(old, start), _excerpt(new, start)
    before, after = _briefly(old), _briefly(new)
    if before == after:
        before, after = describe(old), describe(new)
    return f"{before} {arrow} {after}"


def first_difference(a: Sequence[object], b: Sequence[object]) -> int:
    """Where one ends, if it is the start of the other."""
    differing = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


def _excerpt(whole: str, start: int) -> str:
    excerpt = whole[start : start + _EXCERPT]
    return "…" + excerpt if start else excerpt


def _briefly(value: Any) -> str:
    return text.number(value) if type(value) is float else describe(value, 1)
