"""An export's choices saved as JSON, to apply to other files."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.paths import as_location, as_path
from explorer.core.urls import is_url
from explorer.formats.json_files import JSON, open_json
from explorer.output.checked_choices import checked_choices
from explorer.output.options import ExportOptions, with_each_file
from explorer.output.planning.inputs import Input, files_of
from explorer.output.planning.output_file import OutputFile
from explorer.output.planning.plan import Plan

VERSION = 1


def read_recipe(path: Path) -> dict[str, Any]:
    with open_json(path) as opened:
        saved = opened.root
    if not isinstance(saved, dict) or not re.fullmatch(r"\d+(\.0)?", str(saved.get("version"))):
        raise Unreadable(tr('{name} is not a recipe: it has no "version" number.', name=path.name))
    if float(saved["version"]) != VERSION:
        raise Unreadable(
            tr(
                "{name} is a version {version} recipe, and this release reads version {readable}. Upgrade "
                "Checkpoint Explorer.",
                name=path.name,
                version=saved["version"],
                readable=VERSION,
            )
        )
    given = {key: value for key, value in saved.items() if key != "version"}
    choices = checked_choices(given, tr("The recipe {name}", name=path.name))
    return with_local_files(choices, lambda file: str(path.parent / file))


def with_mapping(options: ExportOptions, plan: Plan) -> ExportOptions:
    """With a fit's whole mapping as pairs, so that the recipe does not depend on matching again."""
    if plan.fit is None or plan.is_blocked:
        return options
    return replace(options, pair=plan.fit.pairs or options.pair)


def plan_recipe(options: ExportOptions, path: Path, inputs: Iterable[Input] = ()) -> Plan:
    """It never replaces a file that it names, or one of `inputs`."""
    folder = path.absolute().parent

    def portable(file: Path) -> str:
        """Relative to the recipe where it can be, so that the two can move together."""
        file = file.absolute()
        return file.relative_to(folder).as_posix() if file.is_relative_to(folder) else str(file)

    choices = with_local_files(options.without_credentials(), portable)
    made_from = files_of([*inputs, *map(as_location, options.files)])
    return Plan(None, [OutputFile(path, JSON, {"version": VERSION, **choices}, made_from=made_from)])


def with_local_files(choices: Mapping[str, Any], change: Callable[[Path], object]) -> dict[str, Any]:
    """`change` gets each file on this machine that the choices name, and gives what takes its place."""
    return with_each_file(choices, lambda file: file if is_url(file) else change(as_path(file)))
