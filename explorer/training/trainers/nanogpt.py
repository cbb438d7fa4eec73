"""nanoGPT's training loop, which computes every rate from its config."""

from explorer.core.errors import WouldNotHold
from explorer.core.messages import tr
from explorer.training.trainers.base import Trainer
from explorer.training.trainers.configs import RateChange


class NanoGpt(Trainer):
    name = "nanoGPT"
    marks = frozenset({"iter_num", "model_args"})

    step_keys = ("iter_num",)

    @property
    def doubt(self) -> str:
        return tr(
            "A nanoGPT loop sets every group's lr from its config at each step. See that yours does not."
        )

    def check_rates(self, change: RateChange) -> None:
        if change.has_scheduler:
            return
        # Not translated: code.
        code = (
            "# After the lines that set the groups' lr:\n"
            f"for group, factor in zip(optimizer.param_groups, {change.factors!r}):\n"
            '    group["lr"] *= factor'
        )
        raise WouldNotHold(
            tr("A nanoGPT loop sets every group's lr from its config's learning_rate at each step."), code
        )
