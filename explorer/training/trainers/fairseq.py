"""fairseq, which computes every rate from its config."""

from explorer.core.errors import WouldNotHold
from explorer.core.messages import tr
from explorer.training.trainers.base import Trainer
from explorer.training.trainers.configs import RateChange


class Fairseq(Trainer):
    name = "fairseq"
    marks = frozenset({"optimizer_history"})

    def check_rates(self, change: RateChange) -> None:
        reason = tr("fairseq sets every group's lr from its config at each step.")
        raise WouldNotHold(reason, _code_for(change.factors))


def _code_for(factors: list[float]) -> str:
    """Not translated: code. The flags are fairseq's."""
    if len(set(factors)) == 1:
        return f"# Resume with --lr multiplied by {factors[0]!r}."
    return "# Give the groups their own rates with --optimizer composite."
