"""Trainers that load their optimizer and scheduler, and leave the rates to those."""

from explorer.training.trainers.base import Trainer


class HuggingFace(Trainer):
    name = "Hugging Face"
    marks = frozenset({"global_step", "log_history"})

    @property
    def keeps_settings(self) -> bool:
        return True

    def follow_counter(self, key: str, shift: float) -> bool:
        return key == "global_step"


class BasicSR(Trainer):
    name = "BasicSR"
    marks = frozenset({"iter", "optimizers", "schedulers"})

    @property
    def has_known_schedulers(self) -> bool:
        return True


class Detectron2(Trainer):
    name = "detectron2"
    marks = frozenset({"model", "trainer"})

    @property
    def has_known_schedulers(self) -> bool:
        return "hooks" in self.section("trainer")
