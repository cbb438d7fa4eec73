"""The few files that show the step and the rates of a checkpoint which many ranks saved."""

import re
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

from explorer.formats.folders.trainer_files import WEIGHTS_FILES, trainer_parts

# With no more than these, opening every rank's files is quick enough.
FEW_RANKS = 16
_RANK = re.compile(r"(?<=rank)_?(\d{1,6})")
_TORCH_SUFFIXES = (".pt", ".bin")
# The last rank's share is a little smaller than the others'. One that is this much smaller may be cut short.
_LEAST_SHARE = 0.75


class FirstRank(NamedTuple):
    # Its own, and those that the trainer saved once.
    files: list[Path]
    ranks: int


def first_rank(folder: Path, sizes: dict[Path, int]) -> FirstRank | None:
    """`sizes` has the folder's files. None if there are few ranks, or if a rank's file looks amiss."""
    kinds: dict[tuple[Path, str], dict[int, Path]] = defaultdict(dict)
    for path in sizes:
        if path.suffix in _TORCH_SUFFIXES and (rank := _RANK.search(path.name)):
            kinds[path.parent, _RANK.sub("#", path.name, count=1)][int(rank[1])] = path
    ranks = max(map(len, kinds.values()), default=0)
    if ranks <= FEW_RANKS:
        return None
    for (_, name), files in kinds.items():
        is_saved_once = name.startswith("mp_rank")
        if sorted(files) != list(range(1 if is_saved_once else ranks)):
            return None
        own = [sizes[path] for path in files.values()]
        if min(own) < median(own) * _LEAST_SHARE:
            return None
        if "world_size_" in name and f"world_size_{ranks}_" not in name:
            return None
    beside = [path for path in trainer_parts(folder) if path.name not in WEIGHTS_FILES]
    return FirstRank([*(files[0] for files in kinds.values()), *beside], ranks)
