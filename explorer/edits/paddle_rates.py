"""Rate edits to a .pdopt, which holds no groups and only a scheduler's position. Most go in the script."""

from typing import NoReturn

from explorer.core.errors import WouldNotHold
from explorer.core.objects import fields_of
from explorer.edits.draft import Draft
from explorer.training.optimizers.finding import PADDLE_SCHEDULER, Optimizer
from explorer.training.typed import store, tidy

_RECOMPUTED = "Paddle's schedulers recompute the rate at their next step, from a base_lr that is not saved."


def set_rate(draft: Draft, optimizer: Optimizer, lr: float) -> None:
    schedule, old = fields_of(optimizer.fields.get(PADDLE_SCHEDULER)), optimizer.groups[0].lr
    if schedule is None:
        raise WouldNotHold("This Paddle file holds no learning rate.", f"optimizer.set_lr({lr!r})")
    if lr == old:
        return
    if "num_bad_epochs" in schedule and "last_lr" in schedule:
        store(schedule, "last_lr", lr)
        draft.judge("yes", "Paddle's ReduceOnPlateau goes on from the saved rate.")
        draft.refresh()
        return
    if not old:
        set_peak(draft, optimizer, lr)
    # Scaling what the optimizer reads suits every scheduler, and leaves its saved state as it is.
    raise WouldNotHold(
        _RECOMPUTED,
        "class Scaled(type(scheduler)):  # keep this for later resumes too\n"
        "    def __call__(self):\n"
        f"        return {tidy(lr / old)!r} * super().__call__()\n"
        "scheduler.__class__ = Scaled",
    )


def set_peak(draft: Draft, optimizer: Optimizer, lr: float) -> NoReturn:
    raise WouldNotHold(
        "A Paddle file does not hold the rate that the script gave.",
        f"# Build the scheduler, or else the optimizer, with learning_rate={lr!r}. Give a warm-up that "
        "end_lr.",
    )


def collect_multiplier(
    draft: Draft, optimizer: Optimizer, setting: str, selector: str, factor: float
) -> None:
    """They are refused together at the end, with the code for all of them."""
    for position in draft.select(optimizer, selector):
        draft.tuning(optimizer).wishes.setdefault(position, {})[setting] = factor
