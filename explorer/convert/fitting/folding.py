"""Names many keys in few words, by folding those that differ only in their block numbers."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

from explorer.core import text
from explorer.core.messages import tr

# A number that is a whole part of a key, but not the first: that is more often a layer than a block.
_BLOCK_NUMBER = re.compile(r"(?<=\.)([0-9]{1,9})(?=\.|$)")
_NAMED = 12


def folded(keys: Iterable[str]) -> dict[str, list[str]]:
    """The keys by their pattern, such as layers.{0-11}.norm.weight."""
    alike: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for key in keys:
        alike[tuple(_BLOCK_NUMBER.split(key)[::2])].append(key)
    return {_pattern(members): members for members in alike.values()}


def some_folded(keys: Iterable[str]) -> str:
    return text.some(list(folded(keys)), _NAMED)


def describe_difference(key: str, found: object, wanted: object) -> str:
    # TRANSLATORS: {found} and {wanted} are two shapes, or two dtypes.
    return tr("{key} is {found}, not {wanted}", key=key, found=found, wanted=wanted)


def _pattern(keys: list[str]) -> str:
    columns = [set(column) for column in zip(*map(_BLOCK_NUMBER.split, keys), strict=True)]
    # Two lists of numbers would claim every combination of them.
    is_plain = sum(len(column) > 1 for column in columns) == 1
    return "".join(
        min(column) if len(column) == 1 else _ranges(map(int, column)) if is_plain else "*"
        for column in columns
    )


def _ranges(numbers: Iterable[int]) -> str:
    neighbours = groupby(enumerate(sorted(numbers)), key=lambda one: one[1] - one[0])
    runs = [[number for _, number in run] for _, run in neighbours]
    return "{" + ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs) + "}"
