"""Which files of a checkpoint its edits have changed."""

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.edits.apply import Edited
from explorer.training.companions import named_part


def changed_parts(edited: Edited) -> list[str]:
    return [
        name
        for name in edited.checkpoint.parts
        if any(change.path.partition("/")[0] == name for change in edited.changes)
    ]


def needs_folder(edited: Edited) -> bool:
    checkpoint = edited.checkpoint
    return bool(checkpoint.parts) and (named_part(checkpoint) is None or len(changed_parts(edited)) > 1)


def part_to_save(edited: Edited) -> Checkpoint:
    """The one file that holds the edits."""
    checkpoint = edited.checkpoint
    name = next(iter(changed_parts(edited)), named_part(checkpoint))
    return checkpoint if name is None else checkpoint.parts[name]


def require_named_file(edited: Edited, named: Checkpoint) -> None:
    """A command that names one file writes that file, so its edits must all lie there."""
    changed = changed_parts(edited)
    if not named.parts and changed and changed != [named_part(edited.checkpoint)]:
        advice = (
            f"Give their folder, {named.path.parent}, so that they are saved together."
            if len(changed) > 1
            else "Name that file instead."
        )
        raise Refused(f"This edit changes {' and '.join(changed)}. {advice}")
