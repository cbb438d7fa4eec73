"""The ways in which trainers choose the checkpoint to go on from."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.paths import inside
from explorer.storage.locations import is_file, is_folder, listing

# Megatron-LM's pointer, which verl has taken over.
TRACKER = "latest_checkpointed_iteration.txt"


class AutoResume:
    """What a trainer would do, if it were told to resume the run in a folder."""

    def __init__(self, rule: str, path: Path | None, problem: str | None = None) -> None:
        # How it chooses, in a whole sentence.
        self.rule = rule
        # What it would take, which need not exist. None if it finds nothing to take.
        self.path = path
        # What goes wrong in the choosing, whatever the checkpoint holds.
        self.problem = problem


def entries_named(run: Path, pattern: str) -> dict[Path, re.Match[str]]:
    """The files and folders whose whole names match."""
    matches = ((path.name, re.fullmatch(pattern, path.name)) for path in listing(run))
    return {run / name: match for name, match in matches if match}


def numbered_folders(run: Path, pattern: str) -> list[Path]:
    """The lowest number first. The pattern's one group is the number."""
    numbers = {path: int(match[1]) for path, match in entries_named(run, pattern).items() if is_folder(path)}
    return sorted(numbers, key=numbers.__getitem__)


def last_of(paths: Iterable[Path], rule: str) -> AutoResume | None:
    found = list(paths)
    return AutoResume(rule, found[-1]) if found else None


def named_in(pointer: Path, rule: str, name_for: Callable[[str], str | None] = str) -> AutoResume | None:
    """What a text file points to. `name_for` gives the checkpoint's name, or None if the text is no use."""
    if not is_file(pointer):
        return None
    from explorer.formats.folders.pointers import read_pointer

    try:
        text, flaw = read_pointer(pointer)
        name = name_for(text)
        if name is None:
            problem = tr("{file} holds {text}, which names no checkpoint.", file=pointer.name, text=text)
            return AutoResume(rule, None, problem)
        path = Path(str(inside(pointer.parent, name, pointer.name)))
    except Unreadable as error:
        return AutoResume(rule, None, str(error))
    if not is_file(path) and not is_folder(path):
        flaw = tr("{file} names {name}, which is not there.", file=pointer.name, name=name)
    return AutoResume(rule, path, flaw)


def step_in(name: str, text: str) -> str | None:
    """`name` with the step filled in, for a pointer that holds only a number."""
    return name.format(int(text)) if re.fullmatch(r"[0-9]{1,18}", text) else None


def path_in(pointer: Path, rule: str) -> AutoResume | None:
    """For a pointer that holds a whole path, which stays as it is when its run is moved or copied."""
    spelled = []

    def last_name(text: str) -> str:
        spelled.append(text)
        return re.split(r"[/\\]", text.rstrip("/\\"))[-1]

    found = named_in(pointer, rule, last_name)
    if found and found.path and not found.problem and _leads_elsewhere(spelled[0], found.path):
        found.problem = tr(
            "{file} names {path}, which is not in this folder. If the run was moved, put its new path there.",
            file=pointer.name,
            path=spelled[0],
        )
    return found


def _leads_elsewhere(spelled: str, path: Path) -> bool:
    """A relative path depends on where training is started. Nothing is asked of the other place."""
    is_absolute = re.match(r"[/\\]|[A-Za-z]:[/\\]", spelled)
    return bool(is_absolute) and Path(spelled) not in (path, path.parent.resolve() / path.name)
