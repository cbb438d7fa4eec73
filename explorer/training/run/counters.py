"""How far training had come, as far as the file says."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.objects import fields_of
from explorer.formats.values import number
from explorer.training.trainers import all_trainers, trainer_of, trainers_for
from explorer.training.trainers.base import Trainer, top_levels


def _keys_by_counter(trainers: Iterable[type[Trainer]]) -> dict[str, tuple[str, ...]]:
    """The likeliest key first. Scripts copy from trainers, so a trainer's keys are looked for in any file."""
    own = [key for trainer in trainers for key in trainer.step_keys]
    return {
        "epoch": ("epoch", "last_epoch", "cur_epoch"),
        # "step" may count within the epoch, and "steps" may be the length of the run.
        "step": ("global_step", "global_steps", *own, "step", "iter", "iteration", "steps"),
    }


@cache
def counter_keys() -> frozenset[str]:
    return frozenset(key for keys in _keys_by_counter(all_trainers()).values() for key in keys)


def is_schedulers_own(top: dict[Any, Any]) -> bool:
    """Whether this is the top level of a file that holds only a scheduler, torch's or Paddle's."""
    return "base_lrs" in top or {"last_epoch", "last_lr"} <= top.keys()


def counters(checkpoint: Checkpoint) -> dict[str, float]:
    # A scheduler's own file counts that scheduler's steps, not the run's.
    tops = [top for top in top_levels(checkpoint) if not is_schedulers_own(top)]
    trainers = trainers_for(checkpoint)
    sections = dict.fromkeys(key for trainer in trainers for key in trainer.counter_sections)
    places = tops + [fields_of(top.get(key)) or {} for top in tops for key in sections]
    found = {}
    for counter, keys in _keys_by_counter(trainers).items():
        values = [number(place.get(key)) for key in keys for place in places]
        if saved := [value for value in values if value is not None]:
            found[counter] = saved[0]
    return found | trainer_of(checkpoint).counters
