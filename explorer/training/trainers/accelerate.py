"""accelerate's save_state. Its folder is the Hugging Face Trainer's, with a few other names."""

import re
from collections.abc import Iterator
from pathlib import Path

from explorer.core.messages import tr
from explorer.formats.folders.trainer_files import ACCELERATE_OPTIMIZER, TRAINER_STATE
from explorer.training.auto_resume import AutoResume, entries_named, numbered_folders
from explorer.training.trainers.base import Trainer
from explorer.training.trainers.files import FolderContents, MissingFile, numbered_files
from explorer.training.trainers.folder_checks import lost_since_last_save, missing_random_states

_SCHEDULER = "scheduler.bin"
_RANDOM_STATES = r"random_states_\d+\.pkl"
_OBJECTS = r"custom_checkpoint_\d+\.pkl"
_NO_WEIGHTS = r"(optimizer|scheduler|scaler|sampler|dl_state_dict|random_states|custom_checkpoint).*"
_OWN_FILES = rf"{_RANDOM_STATES}|(optimizer|scheduler)\.bin"
# load_state needs one of these for each object that the script has prepared.
_LOADED = r"(optimizer|scheduler)(_\d+)?\.bin|model(_\d+)?\.safetensors|scaler\.pt|custom_checkpoint_\d+\.pkl"
# The folders of FSDP's optimizer, and of DeepSpeed.
_OF_RANKS = r"optimizer_\d+|pytorch_model(_\d+)?"


class Accelerate(Trainer):
    name = "accelerate"

    run_subfolders = ("checkpoint_[0-9]*",)
    optimizer_files = (ACCELERATE_OPTIMIZER,)
    needed_files = numbered_files("random_states", "sampler", "custom_checkpoint", "dl_state_dict")
    picked_up_files = r"sampler(_\d+)?\.(pt|bin)|(random_states|custom_checkpoint)_\d+\.pkl"

    @staticmethod
    def missing_files(folder: FolderContents) -> Iterator[MissingFile]:
        # With either of these, the folder is the Trainer's.
        if not folder.matching(_OWN_FILES) or not folder.names.isdisjoint(("scheduler.pt", TRAINER_STATE)):
            return
        lost = {one.name: one for one in lost_since_last_save(folder, _LOADED)}
        lost |= {name: _fails_without(name) for name in _gaps(folder)}
        yield from lost.values()
        if folder.lacks_scheduler and not (_SCHEDULER in folder.names or folder.matching(_OBJECTS) or lost):
            message = tr(
                "A scheduler drove the optimizer, but the folder has no {name}. load_state fails if the "
                "script prepares its scheduler.",
                name=_SCHEDULER,
            )
            yield MissingFile(_SCHEDULER, message, is_fatal=False, leaves_doubt=True)
        yield from missing_random_states(folder, "random_states", ".pkl")

    @staticmethod
    def resumes_without(folder: FolderContents, name: str) -> bool:
        """load_state passes over any error in these."""
        return re.fullmatch(_RANDOM_STATES, name) is not None

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        saves = numbered_folders(run, r"checkpoint_(\d+)")
        if not any(entries_named(save, _OWN_FILES) for save in saves):
            return None
        return AutoResume(tr("accelerate takes the highest checkpoint_N, whatever it holds."), saves[-1])


def _gaps(folder: FolderContents) -> Iterator[str]:
    """It numbers the files of each kind, and saves a scheduler only with an optimizer."""
    has_optimizer = folder.has_optimizer or folder.has_optimizer_file or folder.matching(_OF_RANKS)
    if _SCHEDULER in folder.names and not has_optimizer:
        yield ACCELERATE_OPTIMIZER
    # An object's tensors would pass for the weights.
    if folder.matching(_OBJECTS) and len(folder.matching(_NO_WEIGHTS)) == len(folder.names):
        yield "model.safetensors"
    for name in folder.matching(r"[a-z_]+_[1-9]\d{0,5}\.\w+"):
        stem, number, suffix = re.split(r"_(\d+)", name)
        before = stem + suffix if number == "1" and suffix != ".pkl" else f"{stem}_{int(number) - 1}{suffix}"
        if re.fullmatch(_LOADED, before) and before not in folder.names:
            yield before


def _fails_without(name: str) -> MissingFile:
    return MissingFile(name, tr("The folder lacks {name}, so its state cannot be resumed.", name=name))
