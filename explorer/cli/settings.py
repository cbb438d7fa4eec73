"""Configs, training arguments and metadata as `ckpt info` prints them."""

from collections.abc import Iterable, Iterator
from typing import Any

from explorer.analysis.main_settings import leaves, main_settings
from explorer.cli.terminal import say, table
from explorer.core import text
from explorer.core.messages import tr, tr_count
from explorer.core.remedies import Remedy
from explorer.formats.values import describe

_LINE = 110
_INDENT = "    "
_MAX_FILES = 12
_MAX_VALUE = 80


def print_main_settings(settings: dict[str, dict[str, Any]]) -> None:
    say()
    say(tr("Settings, read-only; {all} lists them all:", all=Remedy("settings", True)))
    for name, values in list(settings.items())[:_MAX_FILES]:
        count = len(values)
        say(
            "  "
            + text.printable(
                tr_count("{name} ({count:,} item)", "{name} ({count:,} items)", count, name=name)
            )
        )
        shown = main_settings(values)
        for line in _lines(f"{text.printable(path)}={_briefly(value)}" for path, value in shown.items()):
            say(_INDENT + line)
    if others := list(settings)[_MAX_FILES:]:
        say("  " + text.printable(text.some(others)))


def print_all_settings(settings: dict[str, dict[str, Any]]) -> None:
    rows = [
        (path, _in_full(value)) for name, values in settings.items() for path, value in leaves(values, name)
    ]
    say()
    table((tr("Setting"), ""), rows)


def _in_full(value: Any) -> str:
    if type(value) is list:
        return "[" + ", ".join(map(_in_full, value)) + "]"
    return f'"{value}"' if type(value) is str else describe(value)


def _briefly(value: Any) -> str:
    spelled = text.printable(value) if type(value) is str else describe(value, 1)
    return spelled if len(spelled) <= _MAX_VALUE else spelled[:_MAX_VALUE] + "…"


def _lines(items: Iterable[str]) -> Iterator[str]:
    """textwrap would break an item at its own spaces."""
    line = ""
    for item in items:
        if line and len(_INDENT + line + item) >= _LINE:
            yield line
            line = ""
        line = f"{line}  {item}" if line else item
    if line:
        yield line
