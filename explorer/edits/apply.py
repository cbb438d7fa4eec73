"""Applies a list of edits, and reports what they amount to."""

from collections.abc import Sequence

from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import changes
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.speed import paused_gc
from explorer.edits.draft import Draft, Edit
from explorer.edits.edited import Edited
from explorer.edits.editors import editor_of
from explorer.edits.param_groups.fewest import join_alike
from explorer.training.optimizers.discovery import copied_optimizers, optimizers


def apply_edits(checkpoint: Checkpoint, *steps: Sequence[Edit]) -> Edited:
    """Within a step, groups keep their numbers. After it, those that it has left alike are joined."""
    if not any(steps):
        return Edited(checkpoint, checkpoint)
    with paused_gc():
        draft = Draft(checkpoint)
        for edits in steps:
            for edit in edits:
                edit.apply(draft)
            for path in [optimizer.path for optimizer in draft.edited_optimizers()]:
                join_alike(draft, path)
        for optimizer in draft.edited_optimizers():
            editor_of(draft, optimizer).finish()
        _update_copies(checkpoint, draft)
        draft.refresh()
        found = list(changes(checkpoint.root, draft.checkpoint.root))
    verdicts = draft.verdicts if found else []
    return Edited(checkpoint, draft.checkpoint, found, verdicts, draft.notes, draft.optimizer_edits)


def _update_copies(original: Checkpoint, draft: Draft) -> None:
    """Whichever of an optimizer and its copy the script resumes from, it gets the new settings."""
    now = {optimizer.path: optimizer for optimizer in optimizers(draft.checkpoint)}
    for copy, apart in copied_optimizers(original).items():
        if copy.path not in now or apart.path not in draft.optimizer_edits:
            continue
        if draft.optimizer_edits[apart.path].regrouped:
            raise Refused(
                tr(
                    "The scheduler was saved as an object, with its own copy of the optimizer at {path}, "
                    "whose groups cannot be changed. Select whole groups, or export the file without it.",
                    path=copy.path,
                )
            )
        for stale, group in zip(now[copy.path].groups, now[apart.path].groups, strict=False):
            stale.fields.update(group.settings)
