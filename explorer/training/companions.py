"""The other halves of a checkpoint whose model and optimizer sit in separate files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.errors import Unreadable
from explorer.core.paths import Location
from explorer.core.urls import Url
from explorer.formats.folders import layouts
from explorer.storage.locations import children, glob, is_file


def _paddle(path: Location) -> Iterator[Location]:
    other = {".pdparams": ".pdopt", ".pdopt": ".pdparams"}.get(path.suffix.lower())
    if other and isinstance(path, Url):
        yield path.with_suffix(other)
    elif other:
        yield from (
            file for file in children(path.parent) if file.stem == path.stem and file.suffix.lower() == other
        )


def _trainer(path: Location) -> Iterator[Location]:
    if path.name in layouts.TRAINER_PARTS and any(
        is_file(path.parent / name) for name in layouts.OPTIMIZER_FILES
    ):
        parts = layouts.trainer_parts(path.parent)
        yield from parts if path in parts else parts[1:]


def _basicsr(path: Location) -> Iterator[Location]:
    """training_states/<iter>.state goes with models/<name>_<iter>.pth."""
    run = path.parent.parent
    if path.parent.name == "training_states" and path.suffix.lower() == ".state" and path.stem.isdecimal():
        yield from _matching(run / "models", f"*_{path.stem}.pth")
    elif path.parent.name == "models" and (step := re.search(r"_(\d+)\.pth$", path.name.lower())):
        yield from _matching(path.parent, f"*_{step[1]}.pth")
        state = f"{step[1]}.state"
        yield from _matching(run / "training_states", state) or [run / "training_states" / state]


def _matching(folder: Location, pattern: str) -> list[Location]:
    """In any case. A web server's folders list nothing."""
    return sorted((path for path in glob(folder, "*") if fnmatchcase(path.name.lower(), pattern)), key=str)


def _stable_baselines(path: Location) -> Iterator[Location]:
    if path.name in ("policy.pth", "policy.optimizer.pth"):
        yield from (path.with_name("policy.pth"), path.with_name("policy.optimizer.pth"))


_CONVENTIONS = (_paddle, _trainer, _basicsr, _stable_baselines)


class Companions(NamedTuple):
    opened: list[Checkpoint]
    unread: list[Unread]


@per_checkpoint
def companions(checkpoint: Checkpoint) -> Companions:
    """The files that the user attached, or else those that a convention points to."""
    found = Companions(list(checkpoint.attached), [])
    if checkpoint.attached or checkpoint.parts:
        return found
    try:
        paths = [path for find in _CONVENTIONS for path in find(checkpoint.path) if is_file(path)]
    except (OSError, Unreadable) as error:  # a folder that may be entered but not listed, or a signed link
        found.unread.append(Unread("any other half", f"It could not be looked for: {error}"))
        return found
    for path in paths:
        if path != checkpoint.path:
            try:
                found.opened.append(layouts.open_part(path))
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
                name = f"other {name}"
            parts[name] = part
    joined = Checkpoint.joining(checkpoint.path, checkpoint.format, parts)
    of_folder = checkpoint.unread if checkpoint.parts else ()
    return replace(joined, unread=(*joined.unread, *of_folder, *others.unread))


def named_part(checkpoint: Checkpoint) -> str | None:
    """Of a tree joined from several files, the part that the user opened."""
    return next((name for name, part in checkpoint.parts.items() if part.path == checkpoint.path), None)
