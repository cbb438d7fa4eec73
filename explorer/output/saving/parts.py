"""Which files of a checkpoint its edits have changed or dropped."""

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import joined, tr
from explorer.core.paths import Location
from explorer.core.source import ByteSource
from explorer.edits.edited import Edited
from explorer.output.saving.lone_file import as_its_folder_needs
from explorer.training.files.companions import as_whole_set, named_part


def changed_parts(edited: Edited) -> list[str]:
    return [
        name
        for name in edited.checkpoint.parts
        if any(change.path.partition("/")[0] == name for change in edited.changes)
    ]


def dropped_parts(edited: Edited) -> list[Checkpoint]:
    return [part for name, part in edited.original.parts.items() if name not in edited.checkpoint.parts]


def changed_files(edited: Edited) -> dict[Location, Checkpoint | ByteSource]:
    """The new contents of each. Refuses edits that the files of a checkpoint's ranks cannot hold."""
    files: dict[Location, Checkpoint | ByteSource] = {}
    for changed in _changed(edited):
        files.update(
            changed.scatter(changed.root) if changed.scatter else {changed.path: as_written(edited, changed)}
        )
    return files


def as_written(edited: Edited, file: Checkpoint) -> Checkpoint:
    """One file of the edited checkpoint. If that is a folder, its reader has set the rules already."""
    if edited.original.folder or not edited.changes:
        return file
    original = next((one for one in edited.original.parts_or_whole if one.path == file.path), file)
    return as_its_folder_needs(original, file)


def _changed(edited: Edited) -> list[Checkpoint]:
    checkpoint = edited.checkpoint
    if checkpoint.scatter or not checkpoint.parts:
        return [checkpoint] if edited.changes else []
    return [checkpoint.parts[name] for name in changed_parts(edited)]


def require_ranks_reached(edited: Edited) -> None:
    """Refuses at once what a resume would not obey. Edits of the weights alone may be meant for an export."""
    if edited.optimizer_edits:
        changed_files(edited)


def needs_folder(edited: Edited) -> bool:
    checkpoint = edited.checkpoint
    if part_to_save(edited).scatter or checkpoint.scatter:
        return True
    return bool(checkpoint.parts) and (named_part(checkpoint) is None or len(changed_parts(edited)) > 1)


def part_to_save(edited: Edited) -> Checkpoint:
    """The one file that holds the edits."""
    checkpoint = edited.checkpoint
    name = next(iter(changed_parts(edited)), named_part(checkpoint))
    return checkpoint if name is None else checkpoint.parts[name]


def require_named_file(edited: Edited, named: Checkpoint) -> None:
    """A command that names one file writes that file, so its edits must all lie there."""
    changed = changed_parts(edited)
    if named.parts or not changed or changed == [named_part(edited.checkpoint)]:
        return
    if len(changed) > 1 and as_whole_set(edited.checkpoint):
        raise Refused(
            tr(
                "This edit changes {files}. End the output's name in a slash, so that they are saved "
                "together in that folder.",
                files=text.listed(changed),
            )
        )
    if len(changed) == 1:
        raise Refused(tr("This edit changes {file}. Name that file instead.", file=changed[0]))
    raise Refused(
        tr(
            "This edit changes {files}. Give their folder, {folder}, so that they are saved together.",
            # TRANSLATORS: between the items of a list.
            files=joined(tr(" and "), changed),
            folder=named.path.parent,
        )
    )


def require_none_dropped(edited: Edited) -> None:
    """For a save in place."""
    if dropped := [part.name for part in dropped_parts(edited)]:
        raise Refused(
            tr("Saving in place would delete {files}. Save to another place.", files=text.some(dropped))
        )
