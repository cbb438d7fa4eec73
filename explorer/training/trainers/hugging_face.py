"""The Trainer of Hugging Face's transformers, with peft's adapters. It saves a folder for each checkpoint."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.folders.trainer_files import (
    OPTIMIZER_FILES,
    TRAINER_OPTIMIZER,
    TRAINER_PARTS,
    TRAINER_STATE,
    trainer_parts,
)
from explorer.formats.values import number
from explorer.storage.locations import has_file
from explorer.training.auto_resume import AutoResume
from explorer.training.trainers.base import Trainer
from explorer.training.trainers.configs import GroupHook
from explorer.training.trainers.files import FolderContents, MissingFile, numbered_files

_ADAPTER_CONFIG = "adapter_config.json"
# Of transformers, peft and diffusers.
_PREFERRED = {
    "pytorch_model.bin": "model.safetensors",
    "adapter_model.bin": "adapter_model.safetensors",
    "diffusion_pytorch_model.bin": "diffusion_pytorch_model.safetensors",
    "pytorch_lora_weights.bin": "pytorch_lora_weights.safetensors",
}
# Not translated: code.
_REGROUPED_TRAINER = """\
class RegroupedTrainer(Trainer):  # derive it from the class that resumes the unedited checkpoint
    def create_optimizer(self, *args, **kwargs):
        if self.optimizer is None:
            optimizer = super().create_optimizer(*args, **kwargs)
            {groups}
            optimizer.param_groups.clear()
            for group in param_groups:
                optimizer.add_param_group(group)
        return self.optimizer"""


class HuggingFace(Trainer):
    name = "Hugging Face"
    marks = frozenset({"global_step", "log_history"})

    run_subfolders = ("checkpoint-*",)
    optimizer_files = (TRAINER_OPTIMIZER,)
    progress_files = (TRAINER_STATE,)
    needed_files = (
        numbered_files(
            r"(pytorch_|adapter_)?model(-\d+-of-\d+)?", "optimizer", "scheduler", "scaler", "rng_state"
        )
        + r"|(config|tokenizer|_state)\.json$"
    )
    picked_up_files = (
        r"(model|(diffusion_)?pytorch_model|adapter_model|pytorch_lora_weights)(_\d+|-\d+-of-\d+)?"
        r"\.(safetensors|bin)(\.index\.json)?"
        r"|(optimizer|scheduler)(_\d+)?\.(pt|bin)|scaler\.pt|training_args\.bin|rng_state(_\d+)?\.pth"
        r"|(trainer_state|adapter_config)\.json"
    )
    preferred_files = _PREFERRED
    group_hook = GroupHook(
        "transformers",
        "Hugging Face Trainer",
        _REGROUPED_TRAINER,
        "self.model",
        tr("The Trainer builds its own groups, so resume with the RegroupedTrainer class in the script."),
    )
    own_groups = 2
    steps_together = True

    @staticmethod
    def companion_paths(path: Location) -> Iterable[Location]:
        folder = path.parent
        if path.name not in TRAINER_PARTS or not any(has_file(folder / name) for name in OPTIMIZER_FILES):
            return ()
        parts = trainer_parts(folder)
        # A second form of the weights stands in for the form that the folder would be opened with.
        return parts if path in parts else parts[1:]

    @staticmethod
    def missing_files(folder: FolderContents) -> Iterator[MissingFile]:
        from explorer.training.trainers.hugging_face_resume import missing_for_trainer

        if folder.matching(r"adapter_model\..*") and _ADAPTER_CONFIG not in folder.names:
            yield MissingFile(
                _ADAPTER_CONFIG,
                tr("The folder lacks {name}, so the adapter cannot be loaded.", name=_ADAPTER_CONFIG),
            )
        yield from missing_for_trainer(folder)

    @staticmethod
    def resumes_without(folder: FolderContents, name: str) -> bool:
        from explorer.training.trainers.hugging_face_resume import is_not_read

        return is_not_read(folder, name)

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        from explorer.training.trainers.hugging_face_resume import checkpoint_taken

        return checkpoint_taken(run)

    @property
    def shows_a_restart(self) -> bool:
        log = self.top.get("log_history")
        entries = [entry for entry in log if type(entry) is dict] if type(log) is list else []
        step = number(self.top.get("global_step")) or 0
        if any((number(entry.get("step")) or 0) > step for entry in entries):
            return True
        rates = [rate for entry in entries if (rate := number(entry.get("learning_rate"))) is not None]
        rises = [later > earlier for earlier, later in pairwise(rates) if later != earlier]
        return (False, True) in pairwise(rises)

    def follow_counter(self, key: str, shift: float) -> bool:
        return key == "global_step"

    @property
    def keeps_settings(self) -> bool:
        return True
