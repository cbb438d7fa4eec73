"""The trainers that save a checkpoint as a set of files with one prefix, such as latest.pdparams."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.paths import Location
from explorer.formats.detect import open_file
from explorer.formats.paddle.sets import (
    AVERAGE_SUFFIX,
    OCR_METRICS_SUFFIX,
    files_of_set,
    prefix_of,
    set_suffix,
)
from explorer.formats.paddle.specs import METRICS_SUFFIX, OPTIMIZER_SUFFIX, RAW_SUFFIX, WEIGHTS_SUFFIX
from explorer.formats.values import number
from explorer.storage.locations import glob, is_file
from explorer.training.trainers.base import Trainer
from explorer.training.trainers.files import MissingFile

# Without EMA, only such a name tells PaddleDetection's two files from any script's.
_DETECTION_PREFIX = r"\d+|model_final|best_model"
_WITH_COUNTERS = (OPTIMIZER_SUFFIX, METRICS_SUFFIX, OCR_METRICS_SUFFIX)


class SavedSet:
    """All by suffix: the name of each of its files, and the root of those that may have counters."""

    def __init__(self, prefix: Location, names: dict[str, str], roots: dict[str, Any]) -> None:
        self.prefix = prefix
        self.names = names
        self.roots = roots

    def lacks(self, suffix: str) -> bool:
        """Not if the file is there and damaged."""
        return suffix not in self.names and not is_file(self.prefix.parent / (self.prefix.name + suffix))

    def fields(self, suffix: str) -> dict[Any, Any]:
        return fields_of(self.roots.get(suffix)) or {}


@per_checkpoint
def _saved_set(checkpoint: Checkpoint) -> SavedSet | None:
    opened = {suffix: part for part in checkpoint.parts_or_whole if (suffix := set_suffix(part.path))}
    prefixes = {prefix for part in opened.values() if (prefix := prefix_of(part.path))}
    if len(prefixes) != 1:
        return None
    saved = SavedSet(
        prefixes.pop(),
        {suffix: part.name for suffix, part in opened.items()},
        {suffix: part.root for suffix, part in opened.items()},
    )
    # On a server, looking beside a lone file would double the requests of a listing.
    if not checkpoint.parts and isinstance(saved.prefix, Path):
        _add_files_beside(saved, saved.prefix)
    return saved


def _add_files_beside(saved: SavedSet, prefix: Path) -> None:
    try:
        paths = {set_suffix(path) or "": path for path in files_of_set(prefix)}
    except OSError:
        return
    saved.names |= {suffix: path.name for suffix, path in paths.items()}
    is_plain_pair = paths.keys() <= {WEIGHTS_SUFFIX, OPTIMIZER_SUFFIX}
    if is_plain_pair and not re.fullmatch(_DETECTION_PREFIX, prefix.name):
        return
    for suffix in paths.keys() & _WITH_COUNTERS - saved.roots.keys():
        try:
            with open_file(paths[suffix]) as other:
                saved.roots[suffix] = other.root
        except Unreadable:  # whatever needs that file names it as unread
            continue


class SetTrainer(Trainer, ABC):
    # The file that has the epoch which it resumes after, and that epoch's key.
    epoch_at: ClassVar[tuple[str, str]]
    # Where its config has the base rate.
    rate_key: ClassVar[str]
    may_average: ClassVar[bool] = True

    def __init__(self, saved: SavedSet) -> None:
        super().__init__(saved.fields(self.epoch_at[0]))
        self.saved = saved

    @staticmethod
    @abstractmethod
    def has_saved(saved: SavedSet) -> bool: ...

    @classmethod
    def found_in(cls, checkpoint: Checkpoint, tops: list[dict[Any, Any]]) -> Self | None:
        saved = _saved_set(checkpoint)
        return cls(saved) if saved and cls.has_saved(saved) else None

    @staticmethod
    def is_secondary_weights(path: Location) -> bool:
        return set_suffix(path) in (RAW_SUFFIX, AVERAGE_SUFFIX)

    @property
    def missing_beside(self) -> list[MissingFile]:
        saved, missing = self.saved, []
        if OPTIMIZER_SUFFIX not in saved.names:
            return []
        for suffix in filter(saved.lacks, dict.fromkeys((WEIGHTS_SUFFIX, self.epoch_at[0]))):
            name = saved.prefix.name + suffix
            message = tr(
                "{name} is missing, so {trainer} cannot go on from where this was saved.",
                name=name,
                trainer=self.name,
            )
            missing.append(MissingFile(name, message, leaves_doubt=True))
        if self.may_average and saved.lacks(RAW_SUFFIX) and any(glob(saved.prefix.parent, f"*{RAW_SUFFIX}")):
            name = saved.prefix.name + RAW_SUFFIX
            message = tr(
                "{name} is missing, though other checkpoints of the folder have such a file. If this run "
                "kept an average too, its raw weights are lost.",
                name=name,
            )
            missing.append(MissingFile(name, message, is_fatal=False, leaves_doubt=True))
        return missing

    def averaged_and_raw(self) -> tuple[str, str] | None:
        names = self.saved.names
        for averaged, raw in ((WEIGHTS_SUFFIX, RAW_SUFFIX), (AVERAGE_SUFFIX, WEIGHTS_SUFFIX)):
            if averaged in names and raw in names:
                return names[averaged], names[raw]
        return None

    def setting_to(self, key: str, value: Any) -> str | None:
        return f"-o {self.rate_key}={value!r}" if key == "lr" else None

    def scaling_rate(self, factor: float, arguments: Mapping[str, Any]) -> str:
        """Not translated: code."""
        return f"# In the config, multiply {self.rate_key} by {factor!r}."

    def follow_counter(self, key: str, shift: float) -> bool:
        return key == self.epoch_at[1]

    @property
    def counters(self) -> dict[str, float]:
        return numbers([("epoch", self.top.get(self.epoch_at[1]))])

    @property
    def metrics(self) -> dict[str, float]:
        return numbers([("metric", self.saved.fields(METRICS_SUFFIX).get("metric"))])


def numbers(pairs: Iterable[tuple[str, Any]]) -> dict[str, float]:
    return {key: found for key, value in pairs if (found := number(value)) is not None}
