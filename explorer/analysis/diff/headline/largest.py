"""The largest change, with its figure."""

from collections.abc import Iterable, Iterator
from enum import IntEnum, auto

from explorer.analysis.diff.comparison import TensorPair
from explorer.analysis.diff.distance import Distance
from explorer.core import text
from explorer.core.messages import tr

# From this factor up, a percentage is hard to read.
_MANY_TIMES = 10
_TOO_LONG_TO_WRITE_OUT = 1e9
_ROLES = ("parameter", "buffer", "other", "optimizer")


class _Kind(IntEnum):
    """Of a change, from the least alarming."""

    RELATIVE = auto()
    FROM_ZERO = auto()
    NO_FIGURE = auto()
    NOT_FINITE = auto()


def size_of_change(pair: TensorPair) -> tuple[tuple[int, ...], float]:
    """A sort key: a rank, and a figure within that rank. Weights go before other tensors."""
    if pair.status in ("", "same"):
        return (), 0
    distance = pair.distance
    if distance is None:
        kind, figure = _Kind.NO_FIGURE, 0.0
    elif distance.broken:
        kind, figure = _Kind.NOT_FINITE, float(distance.spoiled)
    elif distance.rms_a:
        kind, figure = _Kind.RELATIVE, distance.rel_l2
    else:
        kind, figure = _Kind.FROM_ZERO, distance.max_abs
    return (-_ROLES.index(pair.role), pair.rolls_up, kind), figure


def _percent(share: float) -> str:
    return text.number(100 * share, 2) if not 0.1 <= share < _MANY_TIMES else f"{100 * share:,.0f}"


def largest_changes(pairs: Iterable[tuple[str, TensorPair]]) -> Iterator[str]:
    """NaN, growth from zero and a relative change have no common measure, so each kind names its own."""
    largest: dict[tuple[int, ...], tuple[float, str, Distance]] = {}
    for name, pair in pairs:
        if pair.distance and pair.distance.changed and pair.rolls_up:
            rank, figure = size_of_change(pair)
            if rank not in largest or figure > largest[rank][0]:
                largest[rank] = figure, name.removesuffix(".weight"), pair.distance
    role = max(largest, default=())[:-1]
    for kind, sentence in _SENTENCES.items():
        if found := largest.get((*role, kind)):
            yield sentence(*found[1:])


def _from_zero(name: str, distance: Distance) -> str:
    return tr("{name} grew from zero, up to {value}", name=name, value=text.number(distance.max_abs, 3))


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


_SENTENCES = {_Kind.NOT_FINITE: _not_finite, _Kind.RELATIVE: _most, _Kind.FROM_ZERO: _from_zero}
