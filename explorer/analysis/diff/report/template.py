"""Fills in the fragments of resources/report.html. Every value is escaped, unless it is `Html` already."""

import html
import re
from collections.abc import Iterable
from functools import cache
from string import Template

from explorer.core import text
from explorer.core.resources import resource

_FRAGMENT_START = re.compile(r"^<!-- (\w+) -->$", re.MULTILINE)


class Html(str):
    """Markup, which goes into a page as it is."""


NOTHING = Html()


def fill(fragment: str, /, **values: str) -> Html:
    return Html(_fragments()[fragment].substitute({name: _escaped(value) for name, value in values.items()}))


def concatenated(parts: Iterable[Html]) -> Html:
    return Html("".join(parts))


def _escaped(value: str) -> str:
    return value if isinstance(value, Html) else html.escape(text.printable(value))


@cache
def _fragments() -> dict[str, Template]:
    _, *names_and_bodies = _FRAGMENT_START.split(resource("report.html").read_text(encoding="utf-8"))
    return {
        name: Template("".join(line.strip() for line in body.splitlines()))
        for name, body in zip(names_and_bodies[::2], names_and_bodies[1::2], strict=True)
    }
