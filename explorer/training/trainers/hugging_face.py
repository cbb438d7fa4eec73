"""The Trainer of Hugging Face's transformers, with peft's adapters. It saves a folder for each checkpoint."""

from collections.abc import Iterable, Iterator

from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.folders.trainer_files import (
    OPTIMIZER_FILES,
    TRAINER_OPTIMIZER,
    TRAINER_PARTS,
    TRAINER_STATE,
    trainer_parts,
)
from explorer.storage.locations import has_file
from explorer.training.trainers.base import FolderContents, MissingFile, Trainer, numbered_files

_SCHEDULER = "scheduler.pt"
_ADAPTER_CONFIG = "adapter_config.json"
# Of transformers, peft and diffusers.
_PREFERRED = {
    "pytorch_model.bin": "model.safetensors",
    "adapter_model.bin": "adapter_model.safetensors",
    "diffusion_pytorch_model.bin": "diffusion_pytorch_model.safetensors",
    "pytorch_lora_weights.bin": "pytorch_lora_weights.safetensors",
}


class HuggingFace(Trainer):
    name = "Hugging Face"
    marks = frozenset({"global_step", "log_history"})

    run_subfolders = ("checkpoint-*",)
    optimizer_files = (TRAINER_OPTIMIZER,)
    progress_files = (TRAINER_STATE,)
    needed_files = (
        numbered_files("model", "optimizer", "scheduler", "scaler", "rng_state")
        + r"|(config|tokenizer|_state)\.json$"
    )
    picked_up_files = (
        r"(model|(diffusion_)?pytorch_model|adapter_model|pytorch_lora_weights)(_\d+|-\d+-of-\d+)?"
        r"\.(safetensors|bin)(\.index\.json)?"
        r"|(optimizer|scheduler)(_\d+)?\.(pt|bin)|scaler\.pt|training_args\.bin|rng_state(_\d+)?\.pth"
        r"|(trainer_state|adapter_config)\.json"
    )
    preferred_files = _PREFERRED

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
        names = folder.names
        if any(name.startswith("adapter_model.") for name in names) and _ADAPTER_CONFIG not in names:
            yield MissingFile(
                _ADAPTER_CONFIG,
                tr("The folder lacks {name}, so the adapter cannot be loaded.", name=_ADAPTER_CONFIG),
            )
        if _SCHEDULER in names and not folder.has_optimizer_file:
            yield missing_optimizer(TRAINER_OPTIMIZER)
        if {TRAINER_OPTIMIZER, TRAINER_STATE} <= names and _SCHEDULER not in names:
            yield MissingFile(
                _SCHEDULER,
                tr(
                    "The folder lacks {name}, so the Trainer would silently start the optimizer afresh.",
                    name=_SCHEDULER,
                ),
            )
        if {TRAINER_OPTIMIZER, "training_args.bin"} <= names and TRAINER_STATE not in names:
            yield MissingFile(
                TRAINER_STATE,
                tr(
                    "The folder lacks {name}, so the Trainer cannot tell how far the run had come.",
                    name=TRAINER_STATE,
                ),
            )
        if TRAINER_STATE in names and not folder.has_optimizer and not folder.has_optimizer_file:
            message = tr("The folder has no optimizer state, so a run cannot go on from it exactly.")
            yield MissingFile("", message, is_fatal=False)

    def follow_counter(self, key: str, shift: float) -> bool:
        return key == "global_step"

    @property
    def keeps_settings(self) -> bool:
        return True


def missing_optimizer(name: str) -> MissingFile:
    return MissingFile(name, tr("The folder lacks {name}, so its state cannot be resumed.", name=name))
