"""The losses and scores that a checkpoint holds."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.objects import fields_of
from explorer.formats.values import number
from explorer.training.optimizers.discovery import optimizers
from explorer.training.run.counters import counter_keys, is_schedulers_own
from explorer.training.trainers import trainer_of
from explorer.training.trainers.base import top_levels
from explorer.training.weights.discovery import state_dicts

_HOLDS_METRICS = re.compile(r"metric|stats|result|score|log_history", re.IGNORECASE)
_LIKELY_A_SCORE = re.compile(r"loss|acc|score|error|metric|psnr|[wc]er\b|[am]?ap\b", re.IGNORECASE)
# A log's last entries are the latest of training and the latest of evaluation.
_LAST_ENTRIES = 2


def metrics_of(checkpoint: Checkpoint) -> dict[str, float]:
    """Every finite float that is at the top level, or in a dict named for metrics, and is no counter."""
    found, others = {}, counter_keys() | trainer_of(checkpoint).marks
    for fields in _places(checkpoint):
        for key, value in fields.items():
            if type(key) is str and key not in others:
                metric = number(value)
                if type(metric) is float and math.isfinite(metric):
                    found[key] = metric
    return found


def scores_first(names: Iterable[str]) -> list[str]:
    """Each name once. A table has room for only a few, and a log holds rates and timings too."""
    return sorted(dict.fromkeys(names), key=lambda name: not _LIKELY_A_SCORE.search(name))


def _places(checkpoint: Checkpoint) -> Iterator[dict[Any, Any]]:
    yield trainer_of(checkpoint).metrics
    taken = {id(model.holder) for model in state_dicts(checkpoint)}
    taken |= {id(optimizer.fields) for optimizer in optimizers(checkpoint)}
    for top in top_levels(checkpoint):
        is_loss_scaler = "incr_ratio" in top
        if is_schedulers_own(top) or is_loss_scaler or id(top) in taken:
            continue
        yield top
        for key, value in top.items():
            if _HOLDS_METRICS.search(str(key)):
                entries = value[-_LAST_ENTRIES:] if type(value) is list else [value]
                yield from filter(None, map(fields_of, entries))
