"""The losses and scores that a checkpoint holds."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from explorer.core import text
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
# Counts of work done, timings, and rates, which have a chart of their own.
_NO_METRIC = re.compile(
    r"flos|flops|runtime|per_sec|(^|[_/])(time|elapsed|seconds|lr|learning_rate|(num|total)_\w+|\w+_seen)($|[_/])",
    re.IGNORECASE,
)
_TRAINING_LOSS = re.compile(r"((train(ing)?|avg|mean|epoch)[_/])?loss", re.IGNORECASE)
# A best loss is infinite until there is one, and never rises.
_ANY_LOSS = re.compile(r"(?!.*(best|min|scale|weight)).*loss.*", re.IGNORECASE)
# A log's last entries are the latest of training and the latest of evaluation.
_LAST_ENTRIES = 2
_MAX_RATES_LISTED = 3


def metrics_of(checkpoint: Checkpoint) -> dict[str, float]:
    """Every float that is at the top level, or in a dict named for metrics, and is no counter."""
    found, others = {}, counter_keys() | trainer_of(checkpoint).marks
    for fields in _places(checkpoint):
        for key, value in fields.items():
            if type(key) is str and key not in others and not _NO_METRIC.search(key):
                metric = number(value)
                if type(metric) is float and (not math.isinf(metric) or loss_name([key])):
                    found[key] = metric
    return found


def logged_curves(checkpoint: Checkpoint) -> dict[str, dict[int, float]]:
    """Each metric by step, from the log that a Trainer keeps in its checkpoints."""
    curves: dict[str, dict[int, float]] = defaultdict(dict)
    logs = (top.get("log_history") for top in top_levels(checkpoint))
    for entry in (entry for log in logs if type(log) is list for entry in log if type(entry) is dict):
        if type(step := entry.get("step")) is int:
            for key, value in entry.items():
                if type(value) is float:
                    curves[key][step] = value
    return dict(curves)


def scores_first(names: Iterable[str]) -> list[str]:
    """Each name once. A table has room for only a few."""
    distinct = dict.fromkeys(names)
    loss = loss_name(distinct)
    return sorted(distinct, key=lambda name: (name != loss, not _LIKELY_A_SCORE.search(name)))


def loss_name(names: Iterable[str]) -> str | None:
    """The metric that best shows how training goes."""
    distinct = dict.fromkeys(names)
    return next(chain(filter(is_training_loss, distinct), filter(_ANY_LOSS.fullmatch, distinct)), None)


def is_training_loss(name: str) -> bool:
    return _TRAINING_LOSS.fullmatch(name) is not None


def metric_in_words(value: float) -> str:
    if math.isfinite(value):
        return text.number(value, 4)
    return "NaN" if math.isnan(value) else "Inf"


def rates_in_words(lrs: Iterable[float | None]) -> str:
    """The distinct rates of the groups, or their range if they are many."""
    rates = list(dict.fromkeys(lr for lr in lrs if lr is not None))
    if len(rates) > _MAX_RATES_LISTED:
        return f"{text.number(min(rates), 3)} … {text.number(max(rates), 3)}"
    return text.listed(text.number(rate, 3) for rate in rates)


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
                entries = _latest_entries(value) if type(value) is list else [value]
                yield from filter(None, map(fields_of, entries))


def _latest_entries(log: list[Any]) -> list[Any]:
    """Several evaluations may have been logged since the last loss of training."""
    with_loss = (entry for entry in reversed(log) if "loss" in (fields_of(entry) or ()))
    return [next(with_loss, None), *log[-_LAST_ENTRIES:]]
