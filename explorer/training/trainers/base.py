"""All that the program knows of a trainer. The defaults are those of a script that it knows nothing about."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from explorer.core.checkpoint import Checkpoint
from explorer.core.objects import fields_of
from explorer.core.paths import Location
from explorer.training.auto_resume import AutoResume
from explorer.training.trainers.configs import GroupConfig, GroupHook, RateChange, SavedOptimizer
from explorer.training.trainers.files import FolderContents, MissingFile, PartialFile, SavedModel
from explorer.training.verdict import Verdict

SettingsByFile = Callable[[str], dict[str, Any]]


def top_levels(checkpoint: Checkpoint) -> list[dict[Any, Any]]:
    """The outermost dict of each file, which is where a trainer leaves its marks."""
    roots = [part.root for part in checkpoint.parts_or_whole]
    if not checkpoint.parts:
        roots += [checkpoint.root[key] for key in checkpoint.file_keys]
    return [fields for root in roots if (fields := fields_of(root))]


class Trainer:
    """An instance is the trainer as one checkpoint shows it.

    What concerns files and counters is asked of each trainer, whether it was recognised or not. A file's
    name is known before its contents, and one folder may have the files of several trainers.
    """

    # How it is recognised

    name: ClassVar[str | None] = None
    # The top-level keys that it is known by. Without any, it is known only by its files.
    marks: ClassVar[frozenset[str]] = frozenset()

    def __init__(self, top: dict[Any, Any]) -> None:
        self.top = top

    @classmethod
    def found_in(cls, checkpoint: Checkpoint, tops: list[dict[Any, Any]]) -> Self | None:
        """The trainer, if it saved this checkpoint. `tops` are the checkpoint's top levels."""
        return next((cls(top) for top in tops if cls.marks and cls.marks <= top.keys()), None)

    def section(self, key: str) -> dict[Any, Any]:
        return fields_of(self.top.get(key)) or {}

    # Which files belong together

    # Globs for the folders that it makes inside a run's folder.
    run_subfolders: ClassVar[tuple[str, ...]] = ()
    # The files that hold the optimizer, and those that say how far the run had come.
    optimizer_files: ClassVar[tuple[str, ...]] = ()
    progress_files: ClassVar[tuple[str, ...]] = ()
    # A pattern, searched for in a path within a checkpoint's folder: a resume fails if this file is damaged.
    needed_files: ClassVar[str | None] = None
    # A pattern for a whole name: a resume would pick this up, even if another run left it in the folder.
    picked_up_files: ClassVar[str | None] = None
    # By a file's name: the file that its loader takes instead, wherever that is there too.
    preferred_files: ClassVar[Mapping[str, str]] = {}
    # A pattern, searched for in a path: this holds one rank's share of the optimizer.
    rank_files: ClassVar[str | None] = None

    @staticmethod
    def companion_paths(path: Location) -> Iterable[Location]:
        """The files that would make one checkpoint with `path`. They need not exist, and may include it."""
        return ()

    @staticmethod
    def missing_files(folder: FolderContents) -> Iterable[MissingFile]:
        return ()

    @property
    def missing_beside(self) -> list[MissingFile]:
        """What a resume needs beside this checkpoint's files, if it shares its folder with others."""
        return []

    @staticmethod
    def resumes_without(folder: FolderContents, name: str) -> bool:
        """Whether a resume from this folder goes on, however damaged this file of it is."""
        return False

    @staticmethod
    def as_rank_file(checkpoint: Checkpoint, models: Sequence[SavedModel]) -> PartialFile | None:
        """If the checkpoint is what one of several ranks saved."""
        return None

    @staticmethod
    def as_ungathered(checkpoint: Checkpoint, models: Sequence[SavedModel]) -> PartialFile | None:
        """If the checkpoint was meant to be whole, but the ranks were not gathered for it."""
        return None

    @staticmethod
    def state_is_elsewhere(top: dict[Any, Any]) -> str | None:
        """Why these weights come without the optimizer's state, if the file itself shows that."""
        return None

    # Which checkpoint it resumes from

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        """Its own choice among the checkpoints directly in this folder. None if it did not save them."""
        return None

    @staticmethod
    def resumes_by_name(path: Location) -> bool:
        """Whether this is a file of state that it resumes from by the step in its name, whatever it holds."""
        return False

    @staticmethod
    def is_secondary_weights(path: Location) -> bool:
        """Whether these weights only serve to train others, as a discriminator's do."""
        return False

    # Where its counters, base rate and weights are

    # Its keys for the step, beyond the usual ones, and the top-level dicts that hold its counters.
    step_keys: ClassVar[tuple[str, ...]] = ()
    counter_sections: ClassVar[tuple[str, ...]] = ()
    # Whether its optimizer and its scheduler each take one step for each step that it counts.
    steps_together: ClassVar[bool] = False

    @property
    def shows_a_restart(self) -> bool:
        """Whether its log shows that its count or its schedule was set back, and the other was not."""
        return False

    @property
    def counters(self) -> dict[str, float]:
        """The "epoch" and the "step", where the usual keys of the top levels do not give them."""
        return {}

    @property
    def metrics(self) -> dict[str, float]:
        """Its scores, where the top levels do not show them."""
        return {}

    def follow_counter(self, key: str, shift: float) -> bool:
        """Carries a change of a top-level counter to where it is read. Returns whether it is known to be."""
        return False

    @property
    def planned_lengths(self) -> list[Any]:
        """How long the run was to be, in each unit that the file has."""
        return []

    def configured(self, key: str) -> list[float]:
        """What its own config gives for "lr" or "weight_decay", where that is not saved as a dict."""
        return []

    @staticmethod
    def configured_peaks(checkpoint: Checkpoint, settings: SettingsByFile, groups: int) -> list[float] | None:
        """Each group's peak rate, if its scheduler takes them from a config. Empty if that is not at hand."""
        return None

    def averaged_and_raw(self) -> tuple[str, str] | None:
        """The keys of the two sets of weights, where their names would mislead."""
        return None

    # What overrules an edit

    # Whether a group's rate is changed through its lr_scale, also where the group has none yet.
    scales_groups: ClassVar[bool] = False
    # Whether it wraps the optimizer so that the defaults are scheduled as one more group.
    wraps_optimizer: ClassVar[bool] = False

    @property
    def keeps_settings(self) -> bool:
        """Whether it is known to load the optimizer's settings and then leave them alone."""
        return False

    @property
    def has_known_schedulers(self) -> bool:
        """Whether its own scheduler classes all work from base_lrs or from the groups' rates."""
        return False

    @property
    def obeys_lr_scale(self) -> bool | None:
        """Whether it multiplies each group's rate by the group's lr_scale. None if that is not known."""
        return None

    @property
    def doubt(self) -> str | None:
        """What may overrule the saved rates, though the scheduler obeys them."""
        return None

    def check_rates(self, change: RateChange) -> None:
        """Raises WouldNotHold if it would overwrite the new rates."""

    def check_momentum(self, group: dict[Any, Any]) -> None:
        """Raises WouldNotHold if it would overwrite a new momentum."""

    def rate_verdict(self) -> Verdict | None:
        """For a file that holds no scheduler's state."""
        return None

    # Which code to offer

    group_config: ClassVar[GroupConfig | None] = None
    group_hook: ClassVar[GroupHook | None] = None
    # How many param groups it builds, where the script gives it no optimizer.
    own_groups: ClassVar[int | None] = None

    # If the optimizer's file holds no settings, as in Paddle. `arguments` are its training arguments.

    # Whether its config can give a scheduler that goes on from the saved rate, as Paddle's cosine does.
    may_keep_saved_rate: ClassVar[bool] = True

    def setting_to(self, key: str, value: Any) -> str | None:
        """What to add to the command that resumes, for a setting such as "lr". None if that is not known."""
        return None

    def scaling_rate(self, factor: float, arguments: Mapping[str, Any]) -> str | None:
        """The change to its config that scales the whole schedule."""
        return None

    def saved_optimizer(self, arguments: Mapping[str, Any]) -> SavedOptimizer | None:
        """The optimizer that it builds, if the arguments settle that."""
        return None
