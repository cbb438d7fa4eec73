"""The other halves of a checkpoint whose model and optimizer sit in separate files."""

from dataclasses import replace
from typing import NamedTuple

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.urls import Url
from explorer.formats.opening import open_part
from explorer.formats.paddle.sets import SET_SUFFIXES, in_set_order, prefix_of
from explorer.storage.locations import children, has_file
from explorer.training.trainers import trainers_for


def _paddle_set(path: Location) -> list[Location]:
    """The files with the same prefix, such as the .pdopt of a .pdparams."""
    prefix = prefix_of(path)
    if prefix is None:
        return []
    if isinstance(path, Url):
        return [path.parent / (prefix.name + suffix) for suffix in SET_SUFFIXES]
    found = (
        file
        for file in children(path.parent)
        if file.name.startswith(prefix.name) and prefix_of(file) == prefix
    )
    return in_set_order(found)


def _companion_paths(checkpoint: Checkpoint) -> list[Location]:
    path = checkpoint.path
    paths = _paddle_set(path)
    for trainer in trainers_for(checkpoint):
        paths += trainer.companion_paths(path)
    return [other for other in dict.fromkeys(paths) if other != path and has_file(other)]


class Companions(NamedTuple):
    opened: list[Checkpoint]
    unread: list[Unread]


@per_checkpoint
def companions(checkpoint: Checkpoint) -> Companions:
    """The files that the user attached, or else those that go with it by their names."""
    found = Companions(list(checkpoint.attached), [])
    if checkpoint.attached or checkpoint.parts:
        return found
    try:
        paths = _companion_paths(checkpoint)
    except (OSError, Unreadable) as error:  # a folder that may be entered but not listed, or a signed link
        found.unread.append(
            Unread(tr("any other half"), tr("It could not be looked for: {error}", error=error))
        )
        return found
    for path in paths:
        try:
            found.opened.append(open_part(path))
        except Unreadable as error:
            found.unread.append(Unread(path.name, str(error), needed=True))
    checkpoint.opened_since.extend(found.opened)
    return found


def with_companions(checkpoint: Checkpoint) -> Checkpoint:
    """One tree for the checkpoint and its other halves, each under its file's name."""
    others = companions(checkpoint)
    return _joined(checkpoint) if others.opened or others.unread else checkpoint


def _joined(checkpoint: Checkpoint) -> Checkpoint:
    """Not kept with the checkpoint, which is one of its parts: that would be a cycle."""
    others = companions(checkpoint)
    if not others.opened:
        return replace(checkpoint, unread=(*checkpoint.unread, *others.unread))
    parts: dict[str, Checkpoint] = {}
    for whole in (checkpoint, *others.opened):
        for part in whole.parts_or_whole:
            name = part.name
            while name in parts:
                # Not translated: a key of the tree.
                name = f"other {name}"
            parts[name] = part
    joined = Checkpoint.joining(checkpoint.path, checkpoint.format, parts)
    of_folder = checkpoint.unread if checkpoint.parts else ()
    return replace(joined, unread=(*joined.unread, *of_folder, *others.unread))


def as_whole_set(joined: Checkpoint) -> Checkpoint | None:
    """A file with its companions, as if the user had named the prefix that they share, if they share one."""
    prefix = prefix_of(joined.path)
    is_set = prefix and joined.parts and all(prefix_of(part.path) == prefix for part in joined.parts.values())
    return replace(joined, path=prefix) if prefix and is_set else None


def named_part(checkpoint: Checkpoint) -> str | None:
    """Of a tree joined from several files, the part that the user opened."""
    return next((name for name, part in checkpoint.parts.items() if part.path == checkpoint.path), None)
