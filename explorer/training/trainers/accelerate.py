"""accelerate's save_state. Its folder is the Hugging Face Trainer's, with a few other names."""

from collections.abc import Iterator

from explorer.formats.folders.trainer_files import ACCELERATE_OPTIMIZER
from explorer.training.trainers.base import FolderContents, MissingFile, Trainer, numbered_files
from explorer.training.trainers.hugging_face import missing_optimizer


class Accelerate(Trainer):
    name = "accelerate"

    optimizer_files = (ACCELERATE_OPTIMIZER,)
    needed_files = numbered_files("random_states", "sampler", "custom_checkpoint", "dl_state_dict")
    picked_up_files = r"sampler(_\d+)?\.(pt|bin)|(random_states|custom_checkpoint)_\d+\.pkl"

    @staticmethod
    def missing_files(folder: FolderContents) -> Iterator[MissingFile]:
        # With a scheduler.pt, the folder is the Trainer's.
        is_own = "scheduler.bin" in folder.names and "scheduler.pt" not in folder.names
        if is_own and not folder.has_optimizer_file:
            yield missing_optimizer(ACCELERATE_OPTIMIZER)
