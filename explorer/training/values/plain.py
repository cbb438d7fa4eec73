"""Reads a setting as plain Python and stores it back, be it a number, a tensor or a Counter in the file."""

import math
from collections import Counter
from typing import Any

from explorer.core import text
from explorer.core.compare import ABSENT
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.objects import Record, fields_of
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.values import describe, number

# A Counter of milestones has small counts. Any other would make a huge list.
_MAX_REPEATS = 100


def is_editable(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(
            item is None or type(item) in (int, float, bool, str) or number(item) is not None
            for item in value
        )
    return value is None or type(value) in (bool, str) or _is_counter(value) or number(value) is not None


def plain(value: Any) -> Any:
    """An editable value as plain Python. Milestones, which torch keeps in a Counter, become a list."""
    if _is_counter(value):
        return sorted(Counter(fields_of(value)).elements())
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    held = number(value)
    return value if held is None else held


def as_data(value: Any) -> Any:
    """A value for JSON: itself if it is plain, else its description."""
    if value is ABSENT:
        return None
    return plain(value) if is_editable(value) else describe(value)


def describe_plain(value: Any, depth: int = 2) -> str:
    return describe(plain(value) if is_editable(value) else value, depth)


def spelled(value: Any) -> str:
    """How the user would type an editable value."""
    value = plain(value)
    if type(value) in (list, tuple):
        return ", ".join(map(spelled, value))
    return text.number(value, 12) if type(value) is float else str(value)


def tidy(value: float) -> float:
    """0.3, not 0.30000000000000004."""
    if not math.isfinite(value):
        raise Refused(tr("The result is too large to be a number."))
    return float(f"{value:.15g}")


def ratio(value: float | None, base: float | None) -> float | None:
    """A multiplier, without the noise of the division. None if there is no base to multiply."""
    return float(f"{value / base:.12g}") if value is not None and base else None


def store(container: Any, key: Any, value: Any) -> None:
    """Put a plain value in place of the old one, as a tensor or Counter if that was one."""
    holders = [container]
    if type(container) is Record:
        # Classes such as EasyDict keep each value both as an entry and as an attribute.
        holders = [
            held for held in (container.fields, container.state) if isinstance(held, dict) and key in held
        ]
    for holder in holders or [container.items]:
        holder[key] = _spelled_like(holder[key], value)


def _spelled_like(old: Any, value: Any) -> Any:
    if plain(old) == value and type(plain(old)) is type(value):
        return old
    if _is_counter(old):
        return Record(old.maker, (dict(Counter(value)),))
    if type(old) in (list, tuple) and len(old) == len(value):
        return type(old)(map(_spelled_like, old, value))
    if isinstance(old, Tensor):
        try:
            made = StoredTensor.holding(value, old.dtype, old.shape)
        except OverflowError:
            raise Refused(
                tr(
                    "{value} does not fit in the {dtype} that the file uses there.",
                    value=value,
                    dtype=old.dtype.name,
                )
            ) from None
        made.storage.device = old.device
        made.traits = old.traits._replace(origin=None)
        return made
    return value


def _is_counter(value: Any) -> bool:
    if type(value) is not Record or value.class_name != "collections.Counter":
        return False
    counts = fields_of(value)
    return counts is not None and all(
        type(key) is int and type(repeats) is int and repeats < _MAX_REPEATS
        for key, repeats in counts.items()
    )
