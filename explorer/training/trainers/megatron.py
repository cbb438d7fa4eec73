"""Megatron-LM, and the libraries that split a model's layers over ranks as it does."""

import re
from collections.abc import Sequence
from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.formats.folders.specs import TORCH_DISTRIBUTED
from explorer.formats.registry import spec_of
from explorer.formats.values import number
from explorer.training.auto_resume import TRACKER, AutoResume, named_in, numbered_folders, step_in
from explorer.training.trainers.base import Trainer, top_levels
from explorer.training.trainers.files import PartialFile, SavedModel

# The folder of weights that were converted, and not trained.
_RELEASE = "release"
_RANK_COUNTS = ("mp_world_size", "tensor_model_parallel_size", "pipeline_model_parallel_size")


class Megatron(Trainer):
    name = "Megatron-LM"

    run_subfolders = ("iter_[0-9]*",)

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        if not numbered_folders(run, r"iter_(\d+)") and not (run / _RELEASE).is_dir():
            return None
        return named_in(
            run / TRACKER,
            tr("Megatron-LM takes the iteration that {file} names.", file=TRACKER),
            lambda text: text if text == _RELEASE else step_in("iter_{:07}", text),
        )

    @staticmethod
    def as_rank_file(checkpoint: Checkpoint, models: Sequence[SavedModel]) -> PartialFile | None:
        if not _is_split(checkpoint):
            return None
        return PartialFile(
            tr("{name} is one rank's file of a model that was split over several.", name=checkpoint.name),
            tr("Join the ranks with the conversion script of the library that trained it."),
        )


def _is_split(checkpoint: Checkpoint) -> bool:
    path = checkpoint.path
    # LLaMA's files hold only weights, so nothing but a second file shows the split.
    if isinstance(path, Path) and re.fullmatch(r"consolidated\.\d\d\.pth", path.name):
        return path.with_name("consolidated.01.pth").exists()
    if spec_of(checkpoint.format) is TORCH_DISTRIBUTED:  # its ranks were put together on opening
        return False
    places = top_levels(checkpoint)
    places += [args for top in places if (args := fields_of(top.get("args")))]
    return any((number(place.get(key)) or 1) > 1 for place in places for key in _RANK_COUNTS)
