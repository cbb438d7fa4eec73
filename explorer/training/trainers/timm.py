"""timm's training script, which saves no scheduler."""

from explorer.core.messages import tr
from explorer.training.trainers.base import Trainer
from explorer.training.verdict import Verdict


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

    def rate_verdict(self) -> Verdict | None:
        if self.obeys_lr_scale is not False:
            return None
        # The flags are timm's.
        reason = tr(
            "This timm is too old for lr_scale, so initial_lr was changed. Your --warmup-lr and --min-lr "
            "stay."
        )
        return Verdict("approximately", reason)
