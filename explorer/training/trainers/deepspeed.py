"""DeepSpeed's model file."""

from explorer.core.errors import WouldNotHold
from explorer.training.trainers.base import RateChange, Trainer


class DeepSpeed(Trainer):
    name = "DeepSpeed"
    marks = frozenset({"ds_config", "ds_version"})

    def check_rates(self, change: RateChange) -> None:
        if self.section("ds_config").get("scheduler"):
            raise WouldNotHold(
                "DeepSpeed builds this scheduler from the JSON config of the new run, and it overwrites the "
                "saved rates after one step.",
                '# Under "scheduler", multiply each group\'s rates, such as warmup_max_lr, by: '
                + ", ".join(map(repr, change.factors)),
            )
