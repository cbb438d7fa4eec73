"""`ckpt export`."""

import sys
from typing import Any

import click

from explorer.api import exporting
from explorer.cli.options import flags_of, given, json_flag, out_flag
from explorer.cli.plans import Printer
from explorer.cli.results import ERROR
from explorer.cli.terminal import progress_bar
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.output.batch import STEM


@click.command(
    help=tr(
        "Write a checkpoint for the CPU: whole, as clean weights, or converted.\n\n"
        "For several PATHs, OUT is a folder or a name with {stem} in it.",
        stem=STEM,
    )
)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@out_flag
@flags_of(exporting.export)
@json_flag
def export(paths: tuple[str, ...], out: str, as_json: bool, **arguments: Any) -> None:
    printer = Printer(as_json, bool(arguments["dry_run"]), many=len(paths) > 1 or STEM in out)
    with progress_bar(tr("Exporting")) as progress:
        keywords: dict[str, Any] = given(arguments) | {"on_plan": printer.plan, "progress": progress}
        if printer.many:
            for source, outcome in exporting.export_many(paths, out, **keywords):
                if isinstance(outcome, CheckpointError):
                    printer.failure(source, outcome)
                else:
                    printer.report(outcome)
        else:
            printer.report(exporting.export(paths[0], out, **keywords))
    printer.finish()
    if printer.failed:
        sys.exit(ERROR)
