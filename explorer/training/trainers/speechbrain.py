"""SpeechBrain's Checkpointer. It saves a folder with CKPT.yaml, and a .ckpt file for each object."""

from collections.abc import Iterable

from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.folders.speechbrain.specs import META, PART_SUFFIX
from explorer.storage.locations import has_file
from explorer.training.trainers.base import Trainer
from explorer.training.verdict import Verdict


class SpeechBrain(Trainer):
    name = "SpeechBrain"
    marks = frozenset({"unixtime", "end-of-epoch"})

    run_subfolders = ("CKPT+*",)
    step_keys = ("optimizer_step",)

    @staticmethod
    def companion_paths(path: Location) -> Iterable[Location]:
        if path.suffix != PART_SUFFIX or not has_file(path.with_name(META)):
            return ()
        from explorer.formats.folders.speechbrain.files import Kind, kind_of, saved_objects

        return [
            *(one for one in saved_objects(path.parent) if kind_of(one) is Kind.TENSORS),
            path.with_name(META),
        ]

    def rate_verdict(self) -> Verdict:
        return Verdict(
            "depends",
            tr(
                "The folder has no scheduler's state. SpeechBrain's LinearScheduler and StepScheduler save "
                "none, and set lr from the recipe's hparams after each epoch. See that the recipe has "
                "neither."
            ),
        )
