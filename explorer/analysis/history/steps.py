"""Which step a checkpoint was saved at, from the names of a run's files and the counters in them."""

import math
import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from explorer.core.paths import stem_of

_WHOLE = r"(\d{1,18})(k?)(?!\.?\d)"
_STEP = re.compile(rf"(?:step|iter|iteration)s?[=_-]?{_WHOLE}")
_EPOCH = re.compile(rf"(?:epoch|(?<![a-z])ep)[=_-]?{_WHOLE}")
_SAVE = re.compile(rf"(?:ckpt|checkpoint)[=_-]?{_WHOLE}")
_NO_STEP = re.compile(r"(acc|accuracy|loss|score|top\d|map|iou|seed|fold|rank)[=_-]?\d+(\.\d+)?|\d+\.\d+")
# A number glued to a word is a model's name, unless it varies over the run.
_APART = re.compile(r"(?<![a-z\d])(\d{1,18})(k?)(?![a-z\d])")
_NUMBER = re.compile(r"\d{1,18}")
_UNNUMBERED = re.compile(r"(?<![a-z])(last|latest|best|final)(?![a-z])")


def _found(pattern: re.Pattern[str], name: str) -> int | None:
    matches = pattern.findall(name)
    return int(matches[-1][0]) * (1000 if matches[-1][1] else 1) if matches else None


def _varying(names: list[str]) -> list[int | None]:
    """The last number that tells each name from those that differ from it only in their numbers."""
    siblings: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    names = [_NO_STEP.sub("", name) for name in names]
    for name in names:
        siblings[_NUMBER.sub("#", name)].add(tuple(_NUMBER.findall(name)))
    places = {
        template: [at for at, column in enumerate(zip(*numbers, strict=False)) if len(set(column)) > 1]
        for template, numbers in siblings.items()
        if "#k" not in template
    }
    return [
        int(_NUMBER.findall(name)[found[-1]]) if (found := places.get(_NUMBER.sub("#", name))) else None
        for name in names
    ]


def steps_in_names(paths: list[Path]) -> list[int | None]:
    names = [stem_of(path).lower() for path in paths]
    several_folders = len({path.parent for path in paths}) > 1
    steps = []
    for path, name, varying in zip(paths, names, _varying(names), strict=True):
        # A folder's name counts only if it says what its number is: version_0 is no step.
        labelled, in_folder = (
            [_found(pattern, one) for pattern in (_STEP, _EPOCH, _SAVE)]
            for one in (name, path.parent.name.lower())
        )
        apart = None if _UNNUMBERED.search(name) else _found(_APART, _NO_STEP.sub("", name))
        by_trust = [*labelled, *in_folder * several_folders, varying, apart, *in_folder]
        steps.append(next((found for found in by_trust if found is not None), None))
    return steps


class Marks(NamedTuple):
    named: int | None
    counters: dict[str, float]
    path: Path

    def counter(self, name: str) -> int | None:
        count = self.counters.get(name, math.nan)
        return int(count) if math.isfinite(count) else None


def settled_steps(run: list[Marks]) -> list[tuple[int | None, tuple[float, ...]]]:
    """For each checkpoint, its step and a key to sort it by."""
    steps = _by_counters(run) or _by_names(run)
    # Where the steps start again with each epoch, the epoch goes first.
    epochs = [_found(_EPOCH, stem_of(marks.path).lower()) for marks in run]
    by_epoch = None not in epochs
    return [
        (step, (step is None, (epoch or 0) if by_epoch else 0, step or 0))
        for step, epoch in zip(steps, epochs, strict=True)
    ]


def _by_counters(run: list[Marks]) -> list[int | None] | None:
    """The files' own counters, if the names contradict them. Auto-resume goes by a .state's name."""
    for name in ("step", "epoch") if all(marks.path.suffix.lower() != ".state" for marks in run) else ():
        counts = [marks.counter(name) for marks in run]
        both = sorted(
            (marks.named, count)
            for marks, count in zip(run, counts, strict=True)
            if marks.named is not None and count is not None
        )
        if any(later < earlier for (_, earlier), (_, later) in pairwise(both)):
            return [marks.named if count is None else count for marks, count in zip(run, counts, strict=True)]
        if len(both) > 1:
            break
    return None


def _by_names(run: list[Marks]) -> list[int | None]:
    """One called last or best is placed by the counter that the numbered ones are named after."""
    steps = [marks.named for marks in run]
    for name in ("step", "epoch"):
        counts = [marks.counter(name) for marks in run]
        pairs = list(zip(steps, counts, strict=True))
        offsets = {step - count for step, count in pairs if step is not None and count is not None}
        if len(offsets) == 1 or all(step is None for step in steps):
            offset = min(offsets, default=0)
            steps = [count + offset if step is None and count is not None else step for step, count in pairs]
    return steps
