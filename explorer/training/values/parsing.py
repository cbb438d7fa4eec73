"""Turns what the user typed into a value of the type that the file has there."""

import ast
import math
from numbers import Integral, Real
from typing import Any

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr, tr_count
from explorer.formats.values import describe
from explorer.training.values.plain import is_editable, plain, spelled
from explorer.training.values.specs import SettingSpec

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
# Longer runs of digits are read as floats, since Python limits the length of an integer's text.
_MAX_DIGITS = 100


def checked(spec: SettingSpec | None, old: Any, given: Any, key: str) -> Any:
    """`given` as the new value of the setting `key`, if the setting takes it."""
    value = parsed_like(old, given, key, real=bool(spec and spec.real))
    if type(value) is list and type(old) is list and key != "milestones":
        if key == "min_lrs" and len(value) == 1:  # ReduceLROnPlateau takes one min_lr for all groups
            value *= len(old)
        if len(value) != len(old):
            raise Refused(
                tr_count("{key} takes {count:,} value.", "{key} takes {count:,} values.", len(old), key=key)
            )
    if spec and not _is_accepted(spec, value):
        raise Refused(
            tr("{key} must be {allowed}; {given} is not.", key=key, allowed=spec.allowed, given=given)
        )
    return value


def _is_accepted(spec: SettingSpec, value: Any) -> bool:
    try:
        return spec.accepts(value)
    except (TypeError, IndexError):
        return False


def parsed_like(old: Any, given: Any, name: str, real: bool = False) -> Any:
    """`given`, text or a Python value, in `old`'s type. `real` lets an integer become a float."""
    if not is_editable(old):
        raise Refused(
            tr(
                "{name} is {description}, which is not a plain value that can be edited.",
                name=name,
                description=describe(old, 0),
            )
        )
    old = plain(old)
    if type(old) is str:
        return str(given)
    if type(old) in (list, tuple):
        return _sequence_like(old, given, name, real)
    if old is None:
        return _literal(given)
    if type(old) is bool:
        flag = _literal(given)
        if flag not in (True, False):
            raise Refused(tr("{name} is true or false, not {given}.", name=name, given=given))
        return bool(flag)
    value = _finite_number(given, name)
    if type(old) is float or (real and value != old):
        return float(value)
    if value != int(value):
        raise Refused(tr("{name} is a whole number, so it cannot be {given}.", name=name, given=given))
    return int(value)


def rate(given: Any, name: str) -> float:
    """A learning rate, weight decay or multiplier."""
    value = _finite_number(given, name)
    if value < 0:
        raise Refused(tr("{name} cannot be negative.", name=name))
    return abs(float(value))


def _finite_number(given: Any, name: str) -> float:
    if isinstance(given, str):
        is_integer = given.strip().isdecimal() and len(given) < _MAX_DIGITS
        value = int(given) if is_integer else text.parse_number(given)
    elif isinstance(given, Real) and not isinstance(given, bool):
        value = int(given) if isinstance(given, Integral) else float(given)
    else:
        raise Refused(tr("{name} is a number, so it cannot be {given}.", name=name, given=repr(given)))
    if not math.isfinite(value):
        raise Refused(tr("{name} must be a finite number, not {given}.", name=name, given=given))
    return value


def _sequence_like(old: list[Any] | tuple[Any, ...], given: Any, name: str, real: bool) -> Any:
    items = _items(given, name)
    if type(old) is tuple and len(items) != len(old):
        raise Refused(
            tr_count(
                "{name} takes {count:,} value, such as {example}.",
                "{name} takes {count:,} values, such as {example}.",
                len(old),
                name=name,
                example=spelled(old),
            )
        )
    parsed = []
    for position, item in enumerate(items):
        # A list may grow, and its new items take the type of its last.
        sample = old[min(position, len(old) - 1)] if old else None
        parsed.append(parsed_like(sample, item, name, real))
    return type(old)(parsed)


def _items(given: Any, name: str) -> list[Any]:
    if isinstance(given, list | tuple):
        return list(given)
    if not isinstance(given, str):
        raise Refused(tr("{name} takes a list of values.", name=name))
    inner = given.strip().strip("[]()")
    # Semicolons come first, as they separate numbers with a decimal comma. None splits at spaces.
    separator = next((mark for mark in ";," if mark in inner), None)
    return [part.strip().strip("'\"") for part in inner.split(separator) if part.strip()]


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
