"""Checks the choices that a caller or a recipe gives against the options of an export."""

from collections.abc import Mapping
from typing import Any

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import sentences, tr
from explorer.core.urls import without_credentials
from explorer.output.options import OPTIONS


def checked_choices(given: Mapping[str, Any], where: str) -> dict[str, Any]:
    """`given` as fields of ExportOptions. A choice that is None is left out."""
    choices = {}
    for spelled, value in given.items():
        name = spelled.strip().lower().replace("-", "_")
        if name not in OPTIONS:
            problem = tr('{where} has no choice called "{name}".', where=where, name=spelled)
            raise Refused(sentences(problem, _hint(name)))
        if value is None:
            continue
        try:
            choices[name] = OPTIONS[name].normalized(value)
        except TypeError:
            raise Refused(
                tr(
                    "{where}: {name} must be {expected}, not {value}.",
                    where=where,
                    name=name,
                    expected=OPTIONS[name].expected,
                    value=without_credentials(repr(value)),
                )
            ) from None
    return choices


def _hint(unknown: str) -> str:
    import difflib

    if close := difflib.get_close_matches(unknown, OPTIONS, 1):
        return tr("Did you mean {name}?", name=close[0])
    return tr("The choices are: {names}.", names=text.listed(OPTIONS))
