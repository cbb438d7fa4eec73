"""Which step a checkpoint was saved at, from the names of a run's files and the counters in them."""

import math
import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from explorer.core.paths import stem_of
from explorer.training.files.names import is_resumed_by_name

# Digits, and a "k" for thousands. The start of a decimal does not match.
_COUNT = r"(\d{1,18})(k?)(?!\.?\d)"
_STEP = re.compile(rf"(?:step|iter|iteration)s?[=_-]?{_COUNT}")
_EPOCH = re.compile(rf"(?:epoch|(?<![a-z])ep)[=_-]?{_COUNT}")
_SAVE = re.compile(rf"(?:ckpt|checkpoint)[=_-]?{_COUNT}")
_NO_STEP = re.compile(
    r"(acc|accuracy|loss|score|top\d|map|iou|seed|fold|rank)[=_-]?\d+(\.\d+)?|\d+\.\d+"
    r"|\d{4}-\d\d-\d\d([+_t]\d\d[:-]\d\d[:-]\d\d(\+\d+)?)?"
)
# A number glued to a word is part of a model's name, unless it varies over the run.
_STANDING_APART = re.compile(r"(?<![a-z\d])(\d{1,18})(k?)(?![a-z\d])")
_NUMBER = re.compile(r"\d{1,18}")
_UNNUMBERED = re.compile(r"(?<![a-z])(last|latest|best|final)(?![a-z])")
# The finer one first.
_COUNTERS = ("step", "epoch")


class StepEvidence(NamedTuple):
    path: Path
    in_name: int | None
    counters: dict[str, float]

    def counter(self, name: str) -> int | None:
        count = self.counters.get(name, math.nan)
        return int(count) if math.isfinite(count) else None


class SettledStep(NamedTuple):
    step: int | None
    # A key that sorts the run in the order of training. A checkpoint with no step comes last.
    order: tuple[int, ...]


def steps_in_names(paths: list[Path]) -> list[int | None]:
    names = [stem_of(path).lower() for path in paths]
    several_folders = len({path.parent for path in paths}) > 1
    steps = []
    for path, name, varying in zip(paths, names, _varying_numbers(names), strict=True):
        # A folder's name counts only if it says what its number is: version_0 is no step.
        in_folder = _labelled_number(path.parent.name.lower())
        apart = None if _UNNUMBERED.search(name) else _last_match(_STANDING_APART, _NO_STEP.sub("", name))
        if several_folders:
            by_trust = _labelled_number(name), in_folder, varying, apart
        else:
            by_trust = _labelled_number(name), varying, apart, in_folder
        steps.append(_first_known(*by_trust))
    return steps


def counts_epochs(evidence: StepEvidence) -> bool:
    """Whether the number by which a checkpoint is placed, given as `in_name`, is its epoch."""
    name = f"{evidence.path.parent.name}/{evidence.path.name}".lower()
    if evidence.in_name in (_last_match(_STEP, name), evidence.counter("step")):
        return False
    return evidence.in_name in (_last_match(_EPOCH, name), evidence.counter("epoch"))


def _first_known(*numbers: int | None) -> int | None:
    return next((number for number in numbers if number is not None), None)


def _labelled_number(name: str) -> int | None:
    return _first_known(*(_last_match(pattern, name) for pattern in (_STEP, _EPOCH, _SAVE)))


def _last_match(pattern: re.Pattern[str], name: str) -> int | None:
    matches = pattern.findall(name)
    if not matches:
        return None
    digits, thousands = matches[-1]
    return int(digits) * 1000 if thousands else int(digits)


def _varying_numbers(names: list[str]) -> list[int | None]:
    """The last number that tells each name from those that differ from it only in their numbers."""
    names = [_NO_STEP.sub("", name) for name in names]
    patterns = [_NUMBER.sub("#", name) for name in names]
    numbers = [_NUMBER.findall(name) for name in names]
    alike: dict[str, list[list[str]]] = defaultdict(list)
    for pattern, own in zip(patterns, numbers, strict=True):
        # Thousands are left to the rules that know of "k".
        if "#k" not in pattern:
            alike[pattern].append(own)
    last_varying = {}
    for pattern, rows in alike.items():
        for place, column in enumerate(zip(*rows, strict=False)):
            if len(set(column)) > 1:
                last_varying[pattern] = place
    return [
        int(own[last_varying[pattern]]) if pattern in last_varying else None
        for pattern, own in zip(patterns, numbers, strict=True)
    ]


def settled_steps(run: list[StepEvidence]) -> list[SettledStep]:
    steps = _by_counters(run) or _by_names(run)
    # Steps may start again with each epoch, so the epoch goes first if every name has one.
    epochs = [_last_match(_EPOCH, stem_of(evidence.path).lower()) for evidence in run]
    if None in epochs:
        epochs = [0] * len(run)
    return [
        SettledStep(step, (step is None, epoch or 0, step or 0))
        for step, epoch in zip(steps, epochs, strict=True)
    ]


def _by_counters(run: list[StepEvidence]) -> list[int | None] | None:
    """The files' own counters, if the names contradict them and the trainer does not go by names."""
    if any(is_resumed_by_name(evidence.path) for evidence in run):
        return None
    for counter in _COUNTERS:
        pairs = [(evidence.in_name, evidence.counter(counter)) for evidence in run]
        known = sorted(
            (in_name, count) for in_name, count in pairs if in_name is not None and count is not None
        )
        if any(later < earlier for (_, earlier), (_, later) in pairwise(known)):
            return [_first_known(count, in_name) for in_name, count in pairs]
        if len(known) > 1:
            return None
    return None


def _by_names(run: list[StepEvidence]) -> list[int | None]:
    """A file called last or best is placed by the counter that the numbered ones are named after."""
    steps = [evidence.in_name for evidence in run]

    def is_far_from_names(counter: str) -> bool:
        """With only one number among the names, any counter is at a constant distance from it."""
        pairs = ((evidence.in_name, evidence.counter(counter)) for evidence in run)
        return any(abs(step - count) > 1 for step, count in pairs if step is not None and count is not None)

    for counter in sorted(_COUNTERS, key=is_far_from_names):
        pairs = [(step, evidence.counter(counter)) for step, evidence in zip(steps, run, strict=True)]
        offsets = {step - count for step, count in pairs if step is not None and count is not None}
        if len(offsets) == 1 or all(step is None for step in steps):
            offset = min(offsets, default=0)
            steps = [count + offset if step is None and count is not None else step for step, count in pairs]
    return steps
