"""Trainers that compute every rate from their config, whatever the checkpoint holds."""

from explorer.core.errors import WouldNotHold
from explorer.formats.values import number
from explorer.training.trainers.base import RateChange, Trainer

_ULTRALYTICS_LR0 = 0.01


class Ultralytics(Trainer):
    name = "ultralytics"
    marks = frozenset({"train_args", "ema"})

    def check_rates(self, change: RateChange) -> None:
        lr0 = number(self.section("train_args").get("lr0")) or _ULTRALYTICS_LR0
        raise WouldNotHold(
            "ultralytics rebuilds its schedule from its arguments, and overwrites the saved rates every "
            "epoch.",
            f"# Start a new run from these weights: model.train(lr0={lr0 * max(change.factors):.6g})",
        )


class NanoGpt(Trainer):
    name = "nanoGPT"
    marks = frozenset({"iter_num", "model_args"})

    def check_rates(self, change: RateChange) -> None:
        if not change.has_scheduler:
            raise WouldNotHold(
                "A nanoGPT loop sets every group's lr from its config's learning_rate at each step.",
                change.as_loop(),
            )

    @property
    def doubt(self) -> str:
        return "A nanoGPT loop sets every group's lr from its config at each step. See that yours does not."


class Fairseq(Trainer):
    name = "fairseq"
    marks = frozenset({"optimizer_history"})

    def check_rates(self, change: RateChange) -> None:
        if len(set(change.factors)) == 1:
            advice = f"# Resume with --lr multiplied by {change.factors[0]!r}."
        else:
            advice = "# Give the groups their own rates with --optimizer composite."
        raise WouldNotHold("fairseq sets every group's lr from its config at each step.", advice)
