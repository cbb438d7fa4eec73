"""ultralytics, which computes every rate from its arguments."""

from explorer.core.errors import WouldNotHold
from explorer.core.messages import tr
from explorer.formats.values import number
from explorer.training.trainers.base import Trainer
from explorer.training.trainers.configs import RateChange

_DEFAULT_LR0 = 0.01


class Ultralytics(Trainer):
    name = "ultralytics"
    marks = frozenset({"train_args", "ema"})

    def check_rates(self, change: RateChange) -> None:
        lr0 = number(self.section("train_args").get("lr0")) or _DEFAULT_LR0
        # Not translated: code.
        code = f"# Start a new run from these weights: model.train(lr0={lr0 * max(change.factors):.6g})"
        raise WouldNotHold(
            tr(
                "ultralytics rebuilds its schedule from its arguments, and overwrites the saved rates every "
                "epoch."
            ),
            code,
        )
