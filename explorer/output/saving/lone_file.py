"""Holds a file that was opened by its own name to the rules of the gathered checkpoint that it is part of."""

from pathlib import Path
from typing import NamedTuple

from explorer.core.checkpoint import Checkpoint, Scatter, per_checkpoint
from explorer.core.errors import Refused, Unreadable
from explorer.core.messages import tr
from explorer.formats.folders.folder_layouts import is_one_checkpoint
from explorer.formats.opening import open_checkpoint
from explorer.training.optimizers.discovery import optimizers
from explorer.training.schedulers.discovery import schedulers


class _Membership(NamedTuple):
    folder: Path
    # For a file that can be edited alone, by its folder's rules. None if an edit must reach other files too.
    scatter: Scatter | None


def as_its_folder_needs(original: Checkpoint, edited: Checkpoint) -> Checkpoint:
    """What to write for an edited file. Refuses if a resume would also read files that the edit misses."""
    member = _membership(original)
    if member is None:
        return edited
    if member.scatter is None:
        raise Refused(
            tr(
                "A resume reads {file} together with other files of {folder}, which this edit would not "
                "reach. Edit that folder instead.",
                file=original.name,
                folder=member.folder,
            )
        )
    (written,) = member.scatter(edited.root).values()
    assert isinstance(written, Checkpoint)
    return edited.with_root(written.root)


@per_checkpoint
def _membership(file: Checkpoint) -> _Membership | None:
    """None for a file that is on its own, or whose other halves are found by their names."""
    if not isinstance(file.path, Path) or not (optimizers(file) or schedulers(file)):
        return None
    folder = file.path.parent
    if not is_one_checkpoint(folder):
        return None
    # A trainer may keep its scheduler beside the folder of the ranks' files.
    return _within(folder.parent, file) or _within(folder, file)


def _within(folder: Path, file: Checkpoint) -> _Membership | None:
    try:
        whole = open_checkpoint(folder, salvage=True)
    except Unreadable:
        return None
    with whole:
        holders = (one for one in whole.parts_or_whole if any(own.path == file.path for own in one.files))
        holder = next(holders, None)
        if holder is None:
            return None
        if holder.scatter and len(holder.files) > 1:
            return _Membership(folder, None)
        if holder.scatter:
            return _Membership(folder, holder.scatter) if whole.parts else None
        # A torch optimizer has the rates that its scheduler last set.
        has_ranks = any(len(one.files) > 1 and optimizers(one) for one in whole.parts.values())
        is_torchs = whole.format.framework == "torch"
        return _Membership(folder, None) if has_ranks and is_torchs and schedulers(file) else None
