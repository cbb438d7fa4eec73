"""An export's choices saved as JSON, to apply to other files."""

import difflib
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from explorer.core.errors import Refused, Unreadable
from explorer.core.paths import as_location, as_path
from explorer.core.urls import Url, is_url, without_credentials
from explorer.formats.folders.layouts import open_json
from explorer.output.inputs import Input, files_of
from explorer.output.options import ExportOptions
from explorer.output.plan import OutputFile, Plan
from explorer.output.targets import JSON

VERSION = 1

_TEXT = ("text", lambda value: type(value) is str)
_FLAG = ("true or false", lambda value: type(value) is bool)
_GLOBS = (
    "a list of text",
    lambda value: type(value) in (list, tuple) and all(type(item) is str for item in value),
)
_PAIRS = (
    "an object of text",
    lambda value: isinstance(value, dict) and all(type(item) is str for item in value.values()),
)
_TYPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    **dict.fromkeys((one.name for one in fields(ExportOptions)), _TEXT),
    "weights_only": _FLAG,
    "strip_prefix": _FLAG,
    "salvage": _FLAG,
    "drop": _GLOBS,
    "keep": _GLOBS,
    "rename": _PAIRS,
    "layer": _PAIRS,
    "set": ("an object", lambda value: isinstance(value, dict)),
    "max_shard_size": ("a size", lambda value: type(value) in (int, str)),
}


def checked_choices(given: dict[str, Any], where: str) -> dict[str, Any]:
    """`given` as fields of ExportOptions. A choice that is None is left out."""
    choices = {}
    for spelled, value in given.items():
        name = spelled.strip().lower().replace("-", "_")
        if name not in _TYPES:
            close = difflib.get_close_matches(name, _TYPES, 1)
            hint = f"Did you mean {close[0]}?" if close else f"The choices are: {', '.join(_TYPES)}."
            raise Refused(f'{where} has no choice called "{spelled}". {hint}')
        expected, fits = _TYPES[name]
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        value = value.with_credentials if isinstance(value, Url) else value
        value = [value] if _TYPES[name] is _GLOBS and type(value) is str else value
        if value is not None:
            if not fits(value):
                raise Refused(f"{where}: {name} must be {expected}, not {without_credentials(repr(value))}.")
            choices[name] = tuple(value) if _TYPES[name] is _GLOBS else value
    return choices


def read_recipe(path: Path) -> dict[str, Any]:
    with open_json(path) as opened:
        saved = opened.root
    if not isinstance(saved, dict) or not re.fullmatch(r"\d+(\.0)?", str(saved.get("version"))):
        raise Unreadable(f'{path.name} is not a recipe: it has no "version" number.')
    if float(saved["version"]) != VERSION:
        raise Unreadable(
            f"{path.name} is a version {saved['version']} recipe, and this release reads version "
            f"{VERSION}. Upgrade Checkpoint Explorer."
        )
    choices = checked_choices(
        {key: value for key, value in saved.items() if key != "version"}, f"The recipe {path.name}"
    )
    if "like" in choices and not is_url(choices["like"]):
        choices["like"] = str(path.parent / as_path(choices["like"]))
    return choices


def plan_recipe(options: ExportOptions, path: Path, inputs: Iterable[Input] = ()) -> Plan:
    """It never replaces the template, or one of `inputs`."""
    choices = options.changed()
    if options.like and not is_url(options.like):
        # Relative to the recipe where it can be, so that the two can move together.
        like, folder = as_path(options.like).absolute(), path.absolute().parent
        choices["like"] = like.relative_to(folder).as_posix() if like.is_relative_to(folder) else str(like)
    made_from = files_of([*inputs, as_location(options.like)] if options.like else inputs)
    return Plan(None, [OutputFile(path, JSON, {"version": VERSION, **choices}, made_from=made_from)])
