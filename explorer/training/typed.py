"""Turns what the user typed into a value of the type that the file has there."""

import ast
import math
from collections import Counter
from numbers import Integral, Real
from typing import Any

from explorer.core import text
from explorer.core.compare import ABSENT
from explorer.core.errors import Refused
from explorer.core.objects import Record, fields_of
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.values import describe, number

_WORDS = {
    "true": True,
    "yes": True,
    "on": True,
    "false": False,
    "no": False,
    "off": False,
    "none": None,
    "null": None,
}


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
    return value if (held := number(value)) is None else held


def as_data(value: Any) -> Any:
    """A value for JSON: itself if it is plain, else its description."""
    return None if value is ABSENT else plain(value) if is_editable(value) else describe(value)


def describe_plain(value: Any, depth: int = 2) -> str:
    return describe(plain(value) if is_editable(value) else value, depth)


def spelled(value: Any) -> str:
    """How the user would type an editable value."""
    value = plain(value)
    if type(value) in (list, tuple):
        return ", ".join(map(spelled, value))
    return text.number(value, 12) if type(value) is float else str(value)


def parsed_like(old: Any, given: Any, name: str, real: bool = False) -> Any:
    """`given`, text or a Python value, in `old`'s type. `real` lets an integer become a float."""
    if not is_editable(old):
        raise Refused(f"{name} is {describe(old, 0)}, which is not a plain value that can be edited.")
    old = plain(old)
    if type(old) is str:
        return str(given)
    if type(old) in (list, tuple):
        items = _items(given, name)
        if type(old) is tuple and len(items) != len(old):
            raise Refused(f"{name} takes {text.counted(len(old), 'value')}, such as {spelled(old)}.")
        samples = [old[min(position, len(old) - 1)] if old else None for position in range(len(items))]
        return type(old)(
            parsed_like(sample, item, name, real) for sample, item in zip(samples, items, strict=True)
        )
    if old is None:
        return _literal(given)
    if type(old) is bool:
        flag = _literal(given)
        if flag not in (True, False):
            raise Refused(f"{name} is true or false, not {given}.")
        return bool(flag)
    value = finite_number(given, name)
    if type(old) is float or (real and value != old):
        return float(value)
    if value != int(value):
        raise Refused(f"{name} is a whole number, so it cannot be {given}.")
    return int(value)


def finite_number(given: Any, name: str) -> float:
    if isinstance(given, str):
        value = int(given) if given.strip().isdecimal() and len(given) < 100 else text.parse_number(given)
    elif isinstance(given, Real) and not isinstance(given, bool):
        value = int(given) if isinstance(given, Integral) else float(given)
    else:
        raise Refused(f"{name} is a number, so it cannot be {given!r}.")
    if not math.isfinite(value):
        raise Refused(f"{name} must be a finite number, not {given}.")
    return value


def rate(given: Any, name: str) -> float:
    """A learning rate, weight decay or multiplier."""
    value = finite_number(given, name)
    if value < 0:
        raise Refused(f"{name} cannot be negative.")
    return abs(float(value))


def tidy(value: float) -> float:
    """0.3, not 0.30000000000000004."""
    if not math.isfinite(value):
        raise Refused("The result is too large to be a number.")
    return float(f"{value:.15g}")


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
            raise Refused(f"{value} does not fit in the {old.dtype.name} that the file uses there.") from None
        made.storage.device, made.traits = old.device, old.traits._replace(origin=None)
        return made
    return value


def _is_counter(value: Any) -> bool:
    counts = fields_of(value) if type(value) is Record and value.class_name == "collections.Counter" else None
    return counts is not None and all(
        type(key) is int and type(n) is int and n < 100 for key, n in counts.items()
    )


def _items(given: Any, name: str) -> list[Any]:
    if isinstance(given, list | tuple):
        return list(given)
    if not isinstance(given, str):
        raise Refused(f"{name} takes a list of values.")
    inner = given.strip().strip("[]()")
    parts = inner.split(";" if ";" in inner else ",") if "," in inner or ";" in inner else inner.split()
    return [part.strip().strip("'\"") for part in parts if part.strip()]


def _literal(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    if given.strip().lower() in _WORDS:
        return _WORDS[given.strip().lower()]
    try:
        value = ast.literal_eval(given.strip())
    except (ValueError, SyntaxError, TypeError):
        return given
    return value if is_editable(value) else given
