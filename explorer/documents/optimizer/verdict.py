"""The page's headline: the one verdict on all the edits, or else what there is to edit."""

from typing import NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr, tr_count
from explorer.edits.edited import Edited
from explorer.training.optimizers.base import Optimizer
from explorer.training.verdict import Holds

_WORST_FIRST: tuple[Holds, ...] = ("depends", "approximately", "yes")
# For each verdict: its headline, and that for when the groups have changed.
_HEADLINES: dict[Holds | None, tuple[str, str]] = {
    "yes": (tr("A resume will obey these edits"), tr("A resume will obey, with the new script")),
    "approximately": (
        tr("A resume will obey approximately"),
        tr("A resume will obey approximately, with the new script"),
    ),
    "depends": (tr("These edits depend on your script"), tr("These edits need the new script, and a check")),
    None: (tr("There are unsaved changes"), tr("The new groups need the new script")),
}


class Headline(NamedTuple):
    title: str
    reason: str = ""
    tone: str = ""
    # The other reasons, and the notes.
    remarks: tuple[str, ...] = ()


def headline(edited: Edited, optimizer: Optimizer) -> Headline:
    if not edited.changes:
        return Headline(_as_it_is(optimizer))
    verdicts = sorted(edited.verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.holds))
    holds = verdicts[0].holds if verdicts else None
    title = _HEADLINES[holds][bool(edited.regrouped())]
    reasons = [verdict.reason for verdict in verdicts]
    if holds in (None, "yes"):
        is_halted = bool(optimizer.groups) and all(group.lr == 0 for group in optimizer.groups)
        halt = tr("Every rate is 0 now, as when a schedule has ended or not yet begun.") if is_halted else ""
        return Headline(title, halt, "good" if holds else "", (*reasons, *edited.notes))
    return Headline(title, reasons[0], "warning", (*reasons[1:], *edited.notes))


def _as_it_is(optimizer: Optimizer) -> str:
    if not optimizer.saves_groups:
        return tr_count(
            "{optimizer} has state for {count:,} tensor",
            "{optimizer} has state for {count:,} tensors",
            len(optimizer.slots),
            optimizer=optimizer.title,
        )
    return tr_count(
        "{optimizer} with {count:,} param group",
        "{optimizer} with {count:,} param groups",
        len(optimizer.groups),
        optimizer=optimizer.title,
    )


def why_none(checkpoint: Checkpoint) -> tuple[str, str]:
    if checkpoint.broken:
        return tr("No optimizer could be read"), tr("The Health page says what is missing.")
    title = tr("This folder holds no optimizer") if checkpoint.folder else tr("This file holds no optimizer")
    return title, tr(
        "It has no learning rates to edit. Open a checkpoint that was saved for resuming, or attach the file "
        "with the optimizer's state, such as optimizer.pt or a .pdopt."
    )
