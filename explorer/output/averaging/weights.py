"""Reads and checks the weights of an average's sources."""

import math
import re
import sys
from collections.abc import Iterable

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr, tr_count

# A list such as "1,1,-1", or its items.
Weights = str | Iterable[float | str]
# Times any float32, it stays within float64.
_LARGEST = 1e200


def parse_weight(typed: str) -> float:
    weight = text.parse_number(typed)
    if not abs(weight) <= _LARGEST:
        raise Refused(tr("{typed} cannot be a weight. Give a finite number, such as 1 or 0.25.", typed=typed))
    return weight


def checked_weights(given: Weights | None, count: int) -> tuple[float, ...]:
    """One for each of `count` sources. They are equal unless they are given."""
    if given is None:
        return (1.0,) * count
    if isinstance(given, str):
        given = re.split(r"\s*[,;、]\s*|\s+", text.as_typed_in_ascii(given).strip("[]() \t\r\n,;"))
    weights = tuple(parse_weight(str(one)) for one in (given if isinstance(given, Iterable) else [given]))
    if len(weights) != count:
        raise Refused(
            tr_count(
                "There is {count:,} weight for {sources:,} checkpoints. Give one for each.",
                "There are {count:,} weights for {sources:,} checkpoints. Give one for each.",
                len(weights),
                sources=count,
            )
        )
    size = sum(map(abs, weights))
    # 0.1 + 0.2 - 0.3 misses 0 only by rounding.
    if abs(math.fsum(weights)) <= size * sys.float_info.epsilon:
        raise Refused(
            tr(
                "The weights add up to 0, so they cannot be divided by their sum. To add the difference "
                "B − C to A, give 1, 1 and -1."
            )
        )
    return weights
