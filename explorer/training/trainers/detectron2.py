"""detectron2."""

from explorer.training.trainers.base import Trainer


class Detectron2(Trainer):
    name = "detectron2"
    marks = frozenset({"model", "trainer"})

    @property
    def has_known_schedulers(self) -> bool:
        return "hooks" in self.section("trainer")
