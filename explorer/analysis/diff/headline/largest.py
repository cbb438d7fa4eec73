"""The largest change, with its figure."""

import math
from collections.abc import Iterable, Iterator

from explorer.analysis.diff.comparison import TensorPair
from explorer.analysis.diff.distance import Distance
from explorer.core import text
from explorer.core.messages import tr

# From this factor up, a percentage is hard to read.
_MANY_TIMES = 10
_TOO_LONG_TO_WRITE_OUT = 1e9
_ROLES = ("parameter", "buffer", "other", "optimizer")


def size_of_change(pair: TensorPair) -> tuple[float, ...]:
    """A sort key. Weights go before other tensors, and NaN and new shapes before any figure."""
    if pair.status == "same":
        return (-math.inf,)
    rank, distance = -_ROLES.index(pair.role) - (not pair.rolls_up) / 2, pair.distance
    if distance is None:
        return rank, False, math.inf, math.inf
    return rank, bool(distance.broken), distance.rel_l2, distance.rms_change


def _percent(share: float) -> str:
    return text.number(100 * share, 2) if not 0.1 <= share < _MANY_TIMES else f"{100 * share:,.0f}"


def largest_changes(pairs: Iterable[tuple[str, TensorPair]]) -> Iterator[str]:
    """NaN, growth from zero and a relative change have no common measure, so each kind names its own."""
    changed = [(name, pair) for name, pair in pairs if pair.status == "changed" and pair.rolls_up]
    role = min((pair.role for _, pair in changed), key=_ROLES.index, default=None)
    distances = {
        name.removesuffix(".weight"): pair.distance
        for name, pair in changed
        if pair.role == role and pair.distance
    }
    if broken := [name for name, one in distances.items() if one.broken]:
        name = max(broken, key=lambda name: (distances[name].spoiled, distances[name].broken))
        yield _not_finite(name, distances[name])
    sound = {name: one for name, one in distances.items() if not one.broken}
    if measurable := [name for name, one in sound.items() if one.rms_a]:
        name = max(measurable, key=lambda name: sound[name].rel_l2)
        yield _most(name, sound[name])
    if from_zero := [name for name, one in sound.items() if not one.rms_a]:
        name = max(from_zero, key=lambda name: sound[name].max_abs)
        yield tr("{name} grew from zero, up to {value}", name=name, value=text.number(sound[name].max_abs, 3))


def _not_finite(name: str, distance: Distance) -> str:
    if distance.spoiled:
        return tr(
            "In {name}, {count:,} of {total:,} elements became NaN or Inf",
            name=name,
            count=distance.spoiled,
            total=distance.elements,
        )
    return tr(
        "In {name}, {count:,} of {total:,} elements were NaN or Inf in A",
        name=name,
        count=distance.broken,
        total=distance.elements,
    )


def _most(name: str, distance: Distance) -> str:
    growth = distance.rms_b / distance.rms_a
    if growth < _MANY_TIMES:
        return tr("Most in {name}, by {percent}%", name=name, percent=_percent(distance.rel_l2))
    factor = f"{float(f'{growth:.2g}'):,.0f}" if growth < _TOO_LONG_TO_WRITE_OUT else text.number(growth, 2)
    return tr("Most in {name}, which grew {factor}-fold", name=name, factor=factor)
