"""Which checkpoints of a run go into its average, and why the others do not."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from explorer.analysis.history.listing import list_run
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.progress import Progress
from explorer.training.files.names import is_secondary_weights

_COPY = re.compile(r"(?i)(?<![a-z])(last|latest|best|final)(?![a-z])")
# With the sign of a metric, and the mark that Lightning adds to a name that is taken.
_NUMBER = re.compile(r"(?<==)-?[\d.]*\d(e-?\d+)?|[\d.]*\d(k(?![a-z]))?")
_VERSION = re.compile(r"-v\d+(?=\.)")


class RunSaves(NamedTuple):
    # Oldest first.
    saves: list[SavedCheckpoint]
    notes: list[str]
    warnings: list[str]


def saves_to_average(folder: Path, progress: Progress) -> RunSaves:
    """One for each step. If none has a step, the folder is a soup, and gives all that it has."""
    found = [saved for saved in list_run(folder, progress).checkpoints if saved.weights]
    warnings = [
        tr("{file} is left out. {reason}", file=_name(saved, folder), reason=saved.problem)
        for saved in found
        if saved.problem
    ]
    whole = [saved for saved in found if not saved.problem]
    main = [saved for saved in whole if not is_secondary_weights(saved.weights[0])] or whole
    if all(saved.step is None for saved in main):
        return RunSaves(sorted(main, key=lambda one: text.number_order(str(one.path))), [], warnings)
    taken = _one_for_each_step([saved for saved in main if saved.step is not None], folder)
    others = [_name(saved, folder) for saved in whole if saved.path not in taken]
    notes = []
    if others:
        notes.append(tr("Left out, as no further step of the run: {files}.", files=text.some(others, 8)))
    return RunSaves([saved for saved in main if saved.path in taken], notes, warnings)


def _one_for_each_step(saves: list[SavedCheckpoint], folder: Path) -> set[Path]:
    """The saves that are named alike are the run. Any other counts only for a step that those lack."""
    series: dict[str, list[SavedCheckpoint]] = defaultdict(list)
    for saved in saves:
        series[_NUMBER.sub("#", _VERSION.sub("", _name(saved, folder)))].append(saved)
    main, *rest = sorted(series.items(), key=lambda one: (bool(_COPY.search(one[0])), -len(one[1])))
    taken, by_step = set(), dict[int | None, SavedCheckpoint]()
    for saved in main[1]:
        # Steps may start again with each epoch, which the name then shows.
        rival = by_step.setdefault(saved.step, saved)
        is_same_name = _VERSION.sub("", rival.path.name) == _VERSION.sub("", saved.path.name)
        if rival is not saved and (is_same_name or rival.path.parent != saved.path.parent):
            raise _two_runs(rival, saved, folder)
        taken.add(saved.path)
    for pattern, members in rest:
        is_copy = _COPY.search(pattern) is not None
        for saved in members:
            if saved.step not in by_step:
                # A lone file of weights with a number in its name may be an earlier average.
                if len(members) > 1 or saved.counters or saved.state:
                    by_step[saved.step] = saved
                    taken.add(saved.path)
            elif len(members) > 1 and not is_copy:
                raise _two_runs(by_step[saved.step], saved, folder)
    return taken


def _two_runs(one: SavedCheckpoint, other: SavedCheckpoint, folder: Path) -> Refused:
    return Refused(
        tr(
            "{folder} holds more than one series of checkpoints: {one} and {other} are both of step {step}. "
            "Name the files to average.",
            folder=folder,
            one=_name(one, folder),
            other=_name(other, folder),
            step=one.step,
        )
    )


def _name(saved: SavedCheckpoint, folder: Path) -> str:
    return saved.weights[0].relative_to(folder).as_posix()
