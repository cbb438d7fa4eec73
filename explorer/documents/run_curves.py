"""What the charts of a run show: each group's rate, and a metric."""

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from explorer.analysis.history.metrics import logged_curves
from explorer.analysis.history.run_history import RunHistory
from explorer.analysis.history.saved import SavedCheckpoint
from explorer.core import text
from explorer.core.errors import Unreadable
from explorer.core.messages import tr_count
from explorer.formats.opening import open_checkpoint

# Each metric by step.
Log = dict[str, dict[int, float]]

_MAX_RATE_CURVES = 32
_MAX_GROUPS_NAMED = 3


class Curves(NamedTuple):
    steps: list[int]
    # By name, with a value or None for each step.
    values: dict[str, list[float | None]]


def read_log(line: list[SavedCheckpoint]) -> Log:
    """A Trainer's latest folder has the log of the whole run, also of steps whose checkpoints are gone."""
    if line and line[-1].metrics and line[-1].path.is_dir():
        # The table says why, if it cannot be read.
        with suppress(Unreadable), open_checkpoint(line[-1].path) as checkpoint:
            return logged_curves(checkpoint)
    return {}


def rate_curves(run: RunHistory) -> Curves:
    """Groups whose rates are the same throughout share a curve. Of very many, those that rose most lead."""
    steps, shown = _by_step(run)
    groups: dict[tuple[float | None, ...], list[int]] = defaultdict(list)
    for group in range(max((len(saved.lrs) for saved in shown), default=0)):
        rates = tuple(saved.lrs[group] if group < len(saved.lrs) else None for saved in shown)
        if any(rate is not None for rate in rates):
            groups[rates].append(group)
    kept = list(groups)
    if len(kept) > _MAX_GROUPS_NAMED:
        kept = sorted(kept, key=_rise, reverse=True)[:_MAX_RATE_CURVES]
    places = max((saved.group_places for saved in shown), key=len, default=())
    return Curves(steps, {_title(groups[rates], places): list(rates) for rates in kept})


def metric_curves(run: RunHistory, name: str | None, log: Log) -> Curves:
    if name is None:
        return Curves([], {})
    steps, shown = _by_step(run)
    values = [saved.metrics.get(name) for saved in shown]
    if logged := log.get(name):
        steps, values = list(logged), list(logged.values())
    return Curves(steps, {text.printable(name): values})


def _by_step(run: RunHistory) -> tuple[list[int], list[SavedCheckpoint]]:
    shown = [saved for saved in run.line if saved.step is not None]
    if len(shown) < 2:
        shown = [saved for saved in run.checkpoints if saved.step is not None] or run.checkpoints
    return [at if saved.step is None else saved.step for at, saved in enumerate(shown)], shown


def _rise(rates: tuple[float | None, ...]) -> float:
    known = [rate for rate in rates if rate]
    return round(max(known) / known[0], 1) if known else 0


def _title(groups: list[int], places: tuple[tuple[str, int], ...]) -> str:
    if max(groups) < len(places):
        named = [f"{text.printable(places[at][0])}[{places[at][1]}]" for at in groups]
        return text.some(named, _MAX_GROUPS_NAMED)
    numbers = text.some([str(group) for group in groups], _MAX_GROUPS_NAMED)
    # TRANSLATORS: an optimizer's param groups, by their numbers.
    return tr_count("group {numbers}", "groups {numbers}", len(groups), numbers=numbers)
