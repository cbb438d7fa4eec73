"""torchtitan, which saves each step-N with torch.distributed.checkpoint."""

from pathlib import Path

from explorer.core.messages import tr
from explorer.formats.folders.specs import DISTRIBUTED_INDEX
from explorer.storage.locations import is_file
from explorer.training.auto_resume import AutoResume, last_of, numbered_folders
from explorer.training.trainers.base import Trainer


class Torchtitan(Trainer):
    name = "torchtitan"

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        saves = numbered_folders(run, r"step-(\d+)")
        return last_of(
            (save for save in saves if is_file(save / DISTRIBUTED_INDEX)),
            tr("torchtitan takes the highest step-N that has a {index}.", index=DISTRIBUTED_INDEX),
        )
