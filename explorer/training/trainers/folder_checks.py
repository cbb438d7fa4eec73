"""What several trainers ask of a checkpoint's folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from explorer.core import text
from explorer.core.errors import Unreadable
from explorer.core.messages import tr, tr_count
from explorer.storage.locations import is_folder, listing
from explorer.training.trainers.files import FolderContents, MissingFile

# A larger count of processes is damage.
_MAX_PROCESSES = 1_000_000
_MAX_NAMED = 4


def missing_random_states(
    folder: FolderContents, stem: str, suffix: str, processes: object = None
) -> Iterator[MissingFile]:
    """For files such as rng_state_3.pth. Without a count of processes, only gaps in their numbers show."""
    names = folder.matching(rf"{stem}_\d{{1,6}}{re.escape(suffix)}")
    present = {int(name.removesuffix(suffix).rpartition("_")[2]) for name in names}
    count = max(present, default=0) + 1
    if type(processes) is int and processes < _MAX_PROCESSES:
        count = max(count, processes)
    missing = [f"{stem}_{rank}{suffix}" for rank in range(count) if rank not in present]
    if missing:
        yield without_random_state(missing)


def without_random_state(names: list[str]) -> MissingFile:
    message = tr_count(
        "The folder lacks {names}, so {count:,} process silently goes on with other random numbers.",
        "The folder lacks {names}, so {count:,} processes silently go on with other random numbers.",
        len(names),
        names=text.some(names, _MAX_NAMED),
    )
    return MissingFile(names[0], message, is_fatal=False)


def lost_since_last_save(folder: FolderContents, pattern: str) -> Iterator[MissingFile]:
    """Where the script decides which files there are, only the run's other saves show that one is missing."""
    neighbour = _neighbour(folder.path) if isinstance(folder.path, Path) else None
    if neighbour is None:
        return
    for name in sorted(_names_in(neighbour) - folder.names):
        if re.fullmatch(pattern, name):
            message = tr(
                "The folder lacks {name}, which {other} has. The script that saved both would fail to load "
                "it.",
                name=name,
                other=neighbour.name,
            )
            yield MissingFile(name, message)


def _neighbour(folder: Path) -> Path | None:
    """The save before this one, going by the numbers in names that are otherwise the same."""
    words, numbers = _words_and_numbers(folder.name)
    if not re.match(r"(?i)checkpoint|ckpt|step|epoch", folder.name):
        return None
    earlier = {}
    for name in _names_in(folder.parent):
        its_words, its_numbers = _words_and_numbers(name)
        if its_words == words and its_numbers < numbers and is_folder(folder.parent / name):
            earlier[folder.parent / name] = its_numbers
    return max(earlier, key=earlier.__getitem__, default=None)


def _words_and_numbers(name: str) -> tuple[list[str], list[int]]:
    pieces = re.split(r"([0-9]+)", name)
    return pieces[::2], list(map(int, pieces[1::2]))


def _names_in(folder: Path) -> set[str]:
    try:
        return {path.name for path in listing(folder)}
    except Unreadable:
        return set()
