"""DeepSpeed. Under ZeRO each rank saves its share of the optimizer, and under ZeRO-3 of the weights too."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.tensor import Tensor
from explorer.formats.folders.deepspeed.names import RANK_FILE, USUAL_TAG, is_save
from explorer.formats.folders.deepspeed.specs import DEEPSPEED, LATEST, SETTINGS
from explorer.formats.values import number
from explorer.storage.locations import listing
from explorer.training.auto_resume import AutoResume, named_in
from explorer.training.trainers.base import SettingsByFile, Trainer, top_levels
from explorer.training.trainers.configs import RateChange
from explorer.training.trainers.files import FolderContents, MissingFile, PartialFile, SavedModel

_JOIN_RANKS = tr("Open its folder, to get all the ranks put together.")


class DeepSpeed(Trainer):
    name = "DeepSpeed"
    marks = frozenset({"ds_config", "ds_version"})

    needed_files = r"_states\.pt$"
    picked_up_files = rf"{LATEST}|{USUAL_TAG}|{RANK_FILE}"
    rank_files = r"zero_pp_rank_\d+_"

    run_subfolders = ("global_step[0-9]*",)

    @classmethod
    def found_in(cls, checkpoint: Checkpoint, tops: list[dict[Any, Any]]) -> Self | None:
        # A gathered tree has no marks, which would follow it into an export. Its reader refuses edits itself.
        return cls({}) if checkpoint.format.name == DEEPSPEED.name else super().found_in(checkpoint, tops)

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        if not any(map(is_save, listing(run))):
            return None
        rule = tr("DeepSpeed takes the tag that the file {file} names.", file=LATEST)
        problem = tr(
            "There is no file {file}, so DeepSpeed loads nothing unless it is given a tag.", file=LATEST
        )
        return named_in(run / LATEST, rule) or AutoResume(rule, None, problem)

    @staticmethod
    def missing_files(folder: FolderContents) -> Iterator[MissingFile]:
        from explorer.formats.folders.pointers import read_pointer

        if LATEST in folder.names:
            with suppress(Unreadable):  # Opening the folder has said so, if it is DeepSpeed's.
                if flaw := read_pointer(folder.path / LATEST).flaw:
                    yield MissingFile(LATEST, flaw)

    @staticmethod
    def as_rank_file(checkpoint: Checkpoint, models: Sequence[SavedModel]) -> PartialFile | None:
        for top in top_levels(checkpoint):
            if "partition_count" in (fields_of(top.get("optimizer_state_dict")) or {}):
                what = tr("{name} holds one rank's share of a ZeRO optimizer.", name=checkpoint.name)
                return PartialFile(what, _JOIN_RANKS)
            if "param_shapes" in top and any(map(_is_empty, (fields_of(top.get("module")) or {}).values())):
                what = tr(
                    "{name} is one rank's file of a ZeRO-3 run, whose weights are empty here.",
                    name=checkpoint.name,
                )
                return PartialFile(what, _JOIN_RANKS)
        return None

    @staticmethod
    def as_ungathered(checkpoint: Checkpoint, models: Sequence[SavedModel]) -> PartialFile | None:
        empty = [
            model.path_of(key)
            for model in models
            for key, tensor in model.tensors.items()
            if tensor.shape == (0,) and tensor.dtype.trainable and key.endswith(".weight")
        ]
        if not empty:
            return None
        return PartialFile(
            tr(
                "{name} has empty weights, as when ZeRO-3 or FSDP saves without gathering them: {weights}.",
                name=checkpoint.name,
                weights=text.some(empty, 2),
            ),
            tr(
                "Open the folder of the run's checkpoint, which has the ranks' files, or save it again with "
                "stage3_gather_16bit_weights_on_model_save."
            ),
            is_damage=True,
        )

    @staticmethod
    def state_is_elsewhere(top: dict[Any, Any]) -> str | None:
        config = fields_of(top.get("ds_config")) or {}
        zero = fields_of(config.get("zero_optimization")) or {}
        if "module" not in top or not number(zero.get("stage")):
            return None
        return tr("The optimizer's state is in each rank's zero_pp_rank file. Open the folder to get it.")

    @staticmethod
    def configured_peaks(checkpoint: Checkpoint, settings: SettingsByFile, groups: int) -> list[float] | None:
        from explorer.formats.folders.deepspeed import schedules

        top = next(filter(schedules.has_own_scheduler, top_levels(checkpoint)), None)
        if top is None:
            return None
        return schedules.peak_rates(fields_of(top.get("ds_config")) or settings(SETTINGS), groups)

    def check_rates(self, change: RateChange) -> None:
        from explorer.formats.folders.deepspeed import schedules

        if schedules.has_own_scheduler(self.top):
            raise schedules.overruled_rates(self.top, change.factors)

    def check_momentum(self, group: dict[Any, Any]) -> None:
        from explorer.formats.folders.deepspeed import schedules

        schedules.require_momentum_held(self.top)


def _is_empty(value: Any) -> bool:
    return isinstance(value, Tensor) and value.shape == (0,)
