"""detectron2."""

from pathlib import Path

from explorer.core.messages import tr
from explorer.training.auto_resume import AutoResume, path_in
from explorer.training.trainers.base import Trainer

_POINTER = "last_checkpoint"


class Detectron2(Trainer):
    name = "detectron2"
    marks = frozenset({"model", "trainer"})

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        return path_in(run / _POINTER, tr("detectron2 takes the file that {file} names.", file=_POINTER))

    @property
    def has_known_schedulers(self) -> bool:
        return "hooks" in self.section("trainer")
