"""Finds the old files that a loader would take in place of a new output, or together with it."""

import filecmp
import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from explorer.formats.folders.splitting import index_path
from explorer.formats.folders.trainer_files import TRAINER_PARTS
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX, WEIGHTS_SUFFIX
from explorer.output.planning.inputs import listed_shards
from explorer.storage.locations import is_file, is_folder
from explorer.training.files.names import is_picked_up_on_resume, preferred_over


def other_forms(weights: Path) -> list[Path]:
    """Whatever is there of the same weights as one file, as shards, or in a format that is preferred."""
    found = _whole_or_sharded(weights) if weights.name else []
    if preferred := preferred_over(weights.name):
        found += _whole_or_sharded(weights.with_name(preferred))
    return found


def _whole_or_sharded(whole: Path) -> list[Path]:
    index = index_path(whole)
    shard = re.compile(rf"{re.escape(whole.stem)}-\d+-of-\d+{re.escape(whole.suffix)}")
    # An index is text from a file, so of what it lists only names like its own are taken for shards.
    listed = {
        path.name
        for path in listed_shards(index)
        if path.parent == whole.parent and path.name.startswith(whole.stem) and path.suffix == whole.suffix
    }
    names = [name for name in _names_in(whole.parent) if name in listed or shard.fullmatch(name)]
    return [path for path in (whole, index, *map(whole.with_name, names)) if _is_removable(path)]


def foreign_halves(output: Path, source: Path | None, suffix: str) -> list[Path]:
    """The other half that Paddle would load with `output`, unless it is a copy of the source's own."""
    own = _halves_beside(source, suffix) if source else []
    return [path for path in _halves_beside(output, suffix) if not any(_equal(path, one) for one in own)]


def _halves_beside(half: Path, suffix: str) -> list[Path]:
    if {half.suffix.lower(), suffix} != {WEIGHTS_SUFFIX, OPTIMIZER_SUFFIX}:
        return []
    paths = [half.with_name(name) for name in _names_in(half.parent) if name.lower().endswith(suffix)]
    return [path for path in paths if path.stem == half.stem and _is_removable(path)]


def _equal(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return one.samefile(other) or filecmp.cmp(one, other, shallow=False)
    return False


def earlier_run(folder: Path, arriving: Collection[Path]) -> list[Path]:
    """The parts of another run in a folder that a training run's folder is written over."""
    # Elsewhere a subfolder is another checkpoint of the run, which a resume does not read.
    with_subfolders = any(folder / name in arriving for name in TRAINER_PARTS)
    holders = dict.fromkeys(path.parent for path in sorted(arriving) if is_picked_up_on_resume(path.name))
    found: list[Path] = []
    for holder in (one for one in holders if one.is_relative_to(folder)):
        for path in (holder / name for name in _names_in(holder) if is_picked_up_on_resume(name)):
            if _is_removable(path):
                found.append(path)
            elif with_subfolders:
                found += filter(_is_removable, sorted(path.rglob("*")))
    return [path for path in dict.fromkeys(found) if path not in arriving]


def _is_removable(path: Path) -> bool:
    return is_file(path) or os.path.islink(path)  # noqa: PTH114 - Path.is_symlink raises where this says no


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):  # a folder may take new files without being listed
        return sorted(os.listdir(folder)) if is_folder(folder) else []  # noqa: PTH208
    return []
