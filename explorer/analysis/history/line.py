"""Which checkpoints of a folder follow one from another. It may also hold copies, and other runs."""

import re
from collections import Counter
from pathlib import Path

from explorer.analysis.history.saved import SavedCheckpoint

# A score in a name changes from one save to the next, and may turn into "nan".
_VARYING = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?|(?<![a-z])(nan|inf)(?![a-z])")
_AT_THE_END = re.compile(r"(?<![a-z])(last|latest|final)(?![a-z])")


def line_of_training(run: list[SavedCheckpoint], taken: SavedCheckpoint | None) -> list[SavedCheckpoint]:
    """Oldest first, with one checkpoint for each step. Of several runs, it is the one that `taken` is of."""
    readable = [saved for saved in run if saved.weights and not saved.problem]
    numbered = [saved for saved in readable if saved.step is not None]
    if not numbered:
        ends = [
            saved
            for saved in readable[1:]
            if _is_last(saved) and saved.path.parent == readable[0].path.parent
        ]
        return readable[:1] + ends[-1:]
    # The one that is taken is not in `run` if it turned out to be unreadable.
    places = _places([*run, taken] if taken else run)
    at_home = [saved for saved in numbered if taken and places[saved.path] == places[taken.path]]
    home = places[(at_home or numbered)[-1].path]
    near = [saved for saved in readable if places[saved.path] == home]
    kinds = Counter(_kind(saved) for saved in near if saved.step is not None)
    main = max(kinds, key=lambda kind: (kinds[kind], taken is not None and kind == _kind(taken)))
    by_step = {saved.step: saved for saved in near if _kind(saved) == main}
    line = []
    for saved in near:
        if _kind(saved) == main:
            line.append(saved)
        elif saved.path.suffix != Path(main).suffix or kinds[_kind(saved)] > 1 or saved.step in by_step:
            continue
        elif saved.step is not None or _is_last(saved):
            line.append(by_step.setdefault(saved.step, saved))
    return line


def _places(run: list[SavedCheckpoint]) -> dict[Path, str]:
    """The folder of each checkpoint's run. Where each save has a folder to itself, their numbers differ."""
    steps = Counter(folder for folder, _ in {(saved.path.parent, saved.step) for saved in run})
    places = {}
    for saved in run:
        folder = saved.path.parent
        places[saved.path] = str(
            folder if steps[folder] > 1 else folder.parent / _VARYING.sub("#", folder.name)
        )
    return places


def _is_last(saved: SavedCheckpoint) -> bool:
    return _AT_THE_END.search(saved.path.name.lower()) is not None


def _kind(saved: SavedCheckpoint) -> str:
    return _VARYING.sub("#", saved.path.name.lower())
