"""Folds names that differ only in their block numbers into patterns."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from explorer.convert.matching.results import Pin
from explorer.convert.matching.segments import DIGIT, DIGITS, LETTER, segment

_VARIABLES = "ijklmnopqrstuvwxyzabcdefgh"


class Template(NamedTuple):
    # The name with a mark for each block number.
    text: str
    numbers: tuple[int, ...]


class Folded(NamedTuple):
    # One for each name of an item.
    patterns: tuple[str, ...]
    # Which items they stand for.
    items: list[int]


def template_of(name: str) -> Template:
    """The number of conv2 tells it from its siblings, and stays. So does that of downsample.0."""
    if not DIGIT.search(name):
        return Template(name, ())
    if "+" in name:
        parts = [template_of(part) for part in name.split("+")]
        return Template("+".join(part.text for part in parts), sum((part.numbers for part in parts), ()))
    module, dot, own = name.rpartition(".")
    text, numbers = module_template(module)
    if not numbers and (last := segment(own)).is_index:
        return Template(text + dot + DIGITS, last.numbers)
    return Template(text + dot + own, numbers)


@lru_cache(maxsize=1 << 10)
def module_template(module: str) -> Template:
    texts: list[str] = []
    numbers: tuple[int, ...] = ()
    for text in module.split("."):
        own = segment(text)
        is_block = own.template != text and not (own.names_a_layer and len(own.numbers) == 1)
        texts.append(own.template if is_block else text)
        numbers += own.numbers if is_block else ()
    return Template(".".join(texts), numbers)


def fold(items: Sequence[Sequence[Template]]) -> Iterator[Folded]:
    """Each item is some names that go together. Any one name of a pattern gives the others."""
    alike: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for number, item in enumerate(items):
        alike[tuple(one.text for one in item)].append(number)
    stack = list(reversed(alike.values()))
    while stack:
        numbers = stack.pop()
        texts = [one.text for one in items[numbers[0]]]
        if not any(one.numbers for one in items[numbers[0]]):
            yield Folded(tuple(texts), numbers)
            continue
        # For each name, the values that each of its block numbers takes.
        columns = [
            list(zip(*(items[n][at].numbers for n in numbers), strict=True)) for at in range(len(texts))
        ]
        courses = [[_course(column) for column in of_name] for of_name in columns]
        varying = [{course for course in of_name if any(course)} for of_name in courses]
        if all(one == varying[0] for one in varying) and len(varying[0]) <= len(_VARIABLES):
            yield Folded(tuple(_spelled(texts, columns, courses)), numbers)
            continue
        outermost = next(course for of_name in courses for course in of_name if any(course))
        parts = defaultdict(list)
        for number, value in zip(numbers, outermost, strict=True):
            parts[value].append(number)
        stack += reversed(parts.values())


def folded_pins(pairs: Sequence[Pin]) -> Iterator[tuple[Pin, list[int]]]:
    """Pins with patterns, and which of `pairs` each stands for."""
    for side_lacks in ((False, False), (True, False), (False, True)):
        places = [at for at, pair in enumerate(pairs) if (not pair.source, not pair.target) == side_lacks]
        for patterns, items in fold([[template_of(name) for name in pairs[at] if name] for at in places]):
            source, target = pairs[places[items[0]]]
            yield Pin(source and patterns[0], target and patterns[-1]), [places[at] for at in items]


def _course(column: tuple[int, ...]) -> tuple[int, ...]:
    """Two numbers with one course differ by an offset."""
    return tuple(value - column[0] for value in column)


def _spelled(
    texts: list[str], columns: list[list[tuple[int, ...]]], courses: list[list[tuple[int, ...]]]
) -> Iterator[str]:
    starts: dict[tuple[int, ...], int] = {}
    fields = []
    for of_name, its_courses in zip(columns, courses, strict=True):
        moving = [
            (course, column[0]) for column, course in zip(of_name, its_courses, strict=True) if any(course)
        ]
        fields.append([(course, first - starts.setdefault(course, first)) for course, first in moving])
    letters = dict(zip(starts, _VARIABLES, strict=False))
    # Stars serve where every name has the same numbers in the same order, each as a segment between others.
    has_stars = all(one == [(course, 0) for course in starts] for one in fields) and all(
        map(_has_indices, texts)
    )
    for text, of_name, its_courses in zip(texts, columns, courses, strict=True):
        slots = iter(zip(of_name, its_courses, strict=True))
        spelled = ""
        for mark in text:
            if mark not in (DIGITS, LETTER) or (slot := next(slots, None)) is None:
                spelled += mark
            elif not any(slot[1]):
                spelled += str(slot[0][0]) if mark == DIGITS else chr(ord("a") + slot[0][0])
            elif has_stars:
                spelled += "*"
            else:
                offset = slot[0][0] - starts[slot[1]]
                spelled += (
                    f"{{{letters[slot[1]]}{f'{offset:+}' if offset else ''}{':a' if mark == LETTER else ''}}}"
                )
        yield spelled


def _has_indices(text: str) -> bool:
    segments = text.split(".")
    return LETTER not in text and segments[1:-1].count(DIGITS) == text.count(DIGITS)


def differing_start(pair: Pin) -> Pin | None:
    """Each name up to the segments that both end with, and with its last dot."""
    old, new = pair.source.split("."), pair.target.split(".")
    shared = 0
    while shared < min(len(old), len(new)) and old[-1 - shared] == new[-1 - shared]:
        shared += 1
    if not shared or old == new or "+" in pair.source + pair.target:
        return None
    return Pin(*("".join(f"{one}." for one in segments[:-shared]) for segments in (old, new)))
