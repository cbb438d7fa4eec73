"""timm's training script, which saves no scheduler."""

from explorer.training.trainers.base import Trainer


class Timm(Trainer):
    name = "timm"
    marks = frozenset({"arch", "version", "state_dict", "epoch"})
    scales_groups = True

    @property
    def keeps_settings(self) -> bool:
        return "sched" in self.section("args")

    @property
    def obeys_lr_scale(self) -> bool | None:
        """timm 0.6 brought lr_scale, together with the argument layer_decay."""
        return "layer_decay" in self.section("args") if self.keeps_settings else None
