"""Where q, k and v lie among the rows of a fused weight, and how to get from one order to another."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from explorer.core.regrouped import Run


class Grouping(NamedTuple):
    """The rows that q, k and v have, and the key-value heads among which each is shared out."""

    sizes: tuple[int, ...]
    groups: int


@lru_cache(maxsize=64)
def runs_between(grouping: Grouping, source: tuple[int, ...], target: tuple[int, ...]) -> tuple[Run, ...]:
    """The source's rows in the target's order.

    An order says how many parts in turn are interleaved: (3,) is all of them, and (1, 1, 1) is none.
    """
    places, start = {}, 0
    for part, group in _pieces(source, grouping.groups):
        places[part, group] = Run(start, start := start + grouping.sizes[part] // grouping.groups)
    return tuple(places[piece] for piece in _pieces(target, grouping.groups))


def _pieces(order: Sequence[int], groups: int) -> Iterator[tuple[int, int]]:
    first = 0
    for count in order:
        yield from ((part, group) for group in range(groups) for part in range(first, first + count))
        first += count
