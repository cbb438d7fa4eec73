"""What a run's rates and losses show of trouble. No tensor is read."""

import math
from collections.abc import Sequence
from itertools import islice, pairwise

from explorer.analysis.history.metrics import is_training_loss, loss_name
from explorer.analysis.history.saved import SavedCheckpoint

# A rate has jumped if it is this many times the highest that its group has had.
_RATE_JUMP = 3
# A loss has leapt if it is this many times the highest of the last few. A noisy one must leap further.
_LOSS_LEAP = 2
_NOISY_LOSS_LEAP = 20
_HIGH_LOSS = 1.5
_RECENT_LOSSES = 4
_LEAST_LOSSES = 3


class Signs:
    """Of a line of training. `at` is a position in that line."""

    def __init__(self, line: Sequence[SavedCheckpoint]) -> None:
        self._line = line
        self._loss_name = loss_name(name for saved in line for name in saved.metrics) or ""
        self.losses = [saved.metrics.get(self._loss_name) for saved in line]
        # By checkpoint, and by group: how many times its highest earlier rate each group has.
        self._rises: list[dict[int, float]] = []
        highest: dict[int, float] = {}
        for saved in line:
            rates = {group: lr for group, lr in enumerate(saved.lrs) if lr and lr > 0}
            self._rises.append(
                {group: lr / highest[group] for group, lr in rates.items() if group in highest}
            )
            highest |= {group: max(lr, highest.get(group, 0)) for group, lr in rates.items()}

    @property
    def show_trouble(self) -> bool:
        return any(
            self.jumps(at) or self.loss_leaps(at) or self.loss_is_lost(at) for at in range(len(self._line))
        )

    def jumps(self, at: int) -> dict[int, float]:
        """By group, how many times its rate rose, where no warm-up or schedule accounts for that."""
        if at < 1:
            return {}
        peaks = dict(enumerate(self._line[at - 1].peak_lrs))
        # With one checkpoint to go by, a rise of all groups may be a warm-up.
        if at == 1 and not any(peaks.values()) and all(rise > 1 for rise in self._rises[at].values()):
            return {}
        return {
            group: rise
            for group, rise in self._rises[at].items()
            if rise >= _RATE_JUMP * max(1, self._rises[at - 1].get(group, 1))
            and (self._line[at].lrs[group] or 0) > (peaks.get(group) or 0) * 1.01
        }

    def planned_rise(self, at: int) -> float:
        """How much faster than ever the schedule lets the weights move on the way to this checkpoint."""
        planned = [1.0]
        # A rate may be saved just before it is used, or just after.
        for one in (at - 1, at):
            jumps = self.jumps(one)
            planned += (rise for group, rise in self._rises[one].items() if group not in jumps)
        return max(planned)

    def jump_lasts(self, at: int, until: int) -> bool:
        before, after = self._line[at - 1].lrs, dict(enumerate(self._line[until].lrs))
        return any(
            (after.get(group) or 0) >= _RATE_JUMP * (before[group] or 0)
            for group in self.jumps(at)
            if group < len(before)
        )

    def loss_is_lost(self, at: int) -> bool:
        """Whether it is NaN or Inf, and was a number before. One that never was is only a placeholder."""
        loss = self.losses[at]
        return loss is not None and not math.isfinite(loss) and bool(self._recent(at))

    def loss_leaps(self, at: int) -> bool:
        recent, loss = self._recent(at), self.losses[at]
        if loss is None or len(recent) < _LEAST_LOSSES or min(recent) <= 0:
            return False
        noise = max(later / earlier for earlier, later in pairwise(recent))
        # Other losses rise in a sound run too, as it overfits or as its adversary learns.
        needed = _LOSS_LEAP * max(1, noise) ** 2 if is_training_loss(self._loss_name) else math.inf
        return loss > max(recent) * min(needed, _NOISY_LOSS_LEAP)

    def loss_since(self, at: int, until: int) -> float | None:
        """The loss around `until` as a multiple of that before `at`. None where that is not known."""
        before = self._recent(at)[-2:]
        start = max(min(at + 1, until), until - 1)
        after = [loss for loss in self.losses[start : until + 1] if loss is not None]
        if not before or not after or min(before) <= 0:
            return None
        return (
            sum(after) / len(after) / (sum(before) / len(before)) if math.isfinite(sum(after)) else math.inf
        )

    def loss_stays_high(self, at: int, until: int) -> bool:
        """Whether it is well above the losses before `at`, from there or the next checkpoint to `until`."""
        recent = self._recent(at)[-2:]
        after = [loss for loss in self.losses[min(at + 1, until) : until + 1] if loss is not None]
        if not recent or not after or min(recent) <= 0:
            return False
        return not any(loss < _HIGH_LOSS * max(recent) for loss in after)

    def _recent(self, at: int) -> list[float]:
        earlier = (loss for loss in reversed(self.losses[:at]) if loss is not None and math.isfinite(loss))
        return list(islice(earlier, _RECENT_LOSSES))[::-1]
