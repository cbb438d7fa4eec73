"""Patterns of names. A `*` stands for any text, and {i}, {i+1} or {i:a} for a number or its letter."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

_FIELD = re.compile(r"\*|\{([a-z])([+-][0-9]{1,9})?(:a)?\}")
_LETTERS = 26
# By a variable's letter, or by a star's number.
Values = dict[str | int, str | int]


def listed_in(text: str) -> list[str]:
    """The patterns that a "+" joins."""
    return [part.strip() for part in re.split(r"\+(?![^{}]*\})", text)]


class Pattern:
    def __init__(self, text: str) -> None:
        self._literals = _FIELD.split(text)[:: _FIELD.groups + 1]
        stars = iter(range(len(text)))
        self._fields = [
            (found[1] or next(stars), int(found[2] or 0), bool(found[3])) for found in _FIELD.finditer(text)
        ]
        self.variables = {name for name, _, _ in self._fields}

    def found_in(self, names: "Names", crosses_dots: bool = False) -> Iterator[tuple[str, Values]]:
        """A star between other text keeps within one segment, unless it `crosses_dots`."""
        if not self._fields:
            yield from [(self._literals[0], {})] if self._literals[0] in names else ()
            return
        regex = re.compile(self._regex(crosses_dots), re.DOTALL)
        for name in names.starting_with(self._literals[0]):
            if (found := regex.fullmatch(name)) and (values := self._values(found.groups())) is not None:
                yield name, values

    def _regex(self, crosses_dots: bool) -> str:
        regex = re.escape(self._literals[0])
        for number, ((name, _, is_letter), after) in enumerate(
            zip(self._fields, self._literals[1:], strict=True)
        ):
            is_at_end = (number == 0 and not self._literals[0]) or (
                number == len(self._fields) - 1 and not after
            )
            if isinstance(name, str):
                regex += "([a-z])" if is_letter else "([0-9]{1,9})"
            else:
                regex += "(.*)" if crosses_dots or is_at_end else r"([^.]*)"
            regex += re.escape(after)
        return regex

    def _values(self, texts: Iterable[str]) -> Values | None:
        values: Values = {}
        for (name, offset, is_letter), text in zip(self._fields, texts, strict=True):
            value: str | int = text
            if isinstance(name, str):
                value = (ord(text) - ord("a") if is_letter else int(text)) - offset
            if values.setdefault(name, value) != value:
                return None
        return values

    def filled(self, values: Values) -> str | None:
        """None if a number has no letter."""
        text = self._literals[0]
        for (name, offset, is_letter), after in zip(self._fields, self._literals[1:], strict=True):
            value = values[name]
            if isinstance(value, int):
                if is_letter and not 0 <= value + offset < _LETTERS:
                    return None
                value = chr(ord("a") + value + offset) if is_letter else str(value + offset)
            text += value + after
        return text


class Names:
    """Names that can be looked up by their start, so that a pattern need not be tried on all."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._sorted = sorted(self._names)

    def __contains__(self, name: str | None) -> bool:
        return name in self._names

    def starting_with(self, start: str) -> Iterator[str]:
        for at in range(bisect_left(self._sorted, start), len(self._sorted)):
            if not self._sorted[at].startswith(start):
                return
            yield self._sorted[at]
