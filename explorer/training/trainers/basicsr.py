"""BasicSR. It saves training_states/<iter>.state, and each network as models/<name>_<iter>.pth."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.storage.locations import glob
from explorer.training.auto_resume import AutoResume, entries_named, last_of
from explorer.training.trainers.base import Trainer

_MODELS = "models"
_STATES = "training_states"


class BasicSR(Trainer):
    name = "BasicSR"
    marks = frozenset({"iter", "optimizers", "schedulers"})

    run_subfolders = (_MODELS, _STATES)

    @staticmethod
    def companion_paths(path: Location) -> Iterator[Location]:
        run = path.parent.parent
        if path.parent.name == _STATES and BasicSR.resumes_by_name(path) and path.stem.isdecimal():
            yield from _matching(run / _MODELS, f"*_{path.stem}.pth")
        elif path.parent.name == _MODELS and (step := re.search(r"_(\d+)\.pth$", path.name.lower())):
            yield from _matching(path.parent, f"*_{step[1]}.pth")
            state = f"{step[1]}.state"
            # A web server's folders list nothing, so the name is also tried as it is.
            yield from _matching(run / _STATES, state) or [run / _STATES / state]

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        states = entries_named(run, r"(\d+)\.state") if run.name == _STATES else {}
        return last_of(
            sorted(states, key=lambda path: int(states[path][1])),
            tr("BasicSR takes the highest number in {folder}.", folder=_STATES),
        )

    @staticmethod
    def resumes_by_name(path: Location) -> bool:
        return path.suffix.lower() == ".state"

    @staticmethod
    def is_secondary_weights(path: Location) -> bool:
        return "net_d" in path.name

    @property
    def has_known_schedulers(self) -> bool:
        return True


def _matching(folder: Location, pattern: str) -> list[Location]:
    """In upper or lower case."""
    return sorted((path for path in glob(folder, "*") if fnmatchcase(path.name.lower(), pattern)), key=str)
