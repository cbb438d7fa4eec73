"""A check's outcome in a few words, for a chip, a tile and a headline."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

from explorer.core.messages import tr, tr_count

if TYPE_CHECKING:
    from explorer.analysis.health.check import Health


class Look(NamedTuple):
    # A shape, so that no level is told by colour alone.
    sign: str
    colour: str
    tone: str


# By level, the gravest first.
LOOKS = {
    "error": Look("✖", "error", "error"),
    "warning": Look("▲", "orange", "warning"),
    "unread": Look("○", "orange", "warning"),
    "note": Look("●", "muted", "muted"),
}


class Verdict(NamedTuple):
    figure: str
    tone: str = "muted"
    # What follows the word Health on its chip.
    badge: str = ""


NOT_CHECKED = Verdict(tr("Not checked"))
CHECKING = Verdict(tr("Checking…"), badge="…")
UNFINISHED = Verdict(tr("The check did not finish"), "warning", "?")


def counted(level: str, count: int) -> str:
    if level == "error":
        return tr_count("{count:,} error", "{count:,} errors", count)
    if level == "warning":
        return tr_count("{count:,} warning", "{count:,} warnings", count)
    if level == "unread":
        return tr("{count:,} not read", count=count)
    return tr_count("{count:,} note", "{count:,} notes", count)


def verdict_of(health: Health) -> Verdict:
    counts = Counter(finding.level for finding in health.findings)
    for level in ("error", "warning"):
        if count := counts[level]:
            look = LOOKS[level]
            return Verdict(counted(level, count), look.tone, f"{look.sign} {count:,}")
    if health.unread:
        return Verdict(tr("Not all was read"), "warning", LOOKS["unread"].sign)
    return Verdict(tr("No faults"), "good", "✓")
