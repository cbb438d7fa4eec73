"""`ckpt average`."""

import sys
from typing import Any

import click

from explorer.api import averaging
from explorer.cli.options import flags_of, given, json_flag, out_flag
from explorer.cli.plans import Printer
from explorer.cli.results import ERROR
from explorer.cli.terminal import progress_bar
from explorer.core.messages import tr


@click.command(
    help=tr(
        "Write the mean of several checkpoints' weights.\n\n"
        "A PATH may be a run's folder, which stands for its checkpoints, oldest first."
    )
)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@out_flag
@flags_of(averaging.average)
@json_flag
def average(paths: tuple[str, ...], out: str, as_json: bool, **arguments: Any) -> None:
    printer = Printer(as_json, bool(arguments["dry_run"]))
    with progress_bar(tr("Averaging")) as progress:
        keywords: dict[str, Any] = given(arguments) | {"on_plan": printer.plan, "progress": progress}
        printer.report(averaging.average(paths, out, **keywords))
    printer.finish()
    if printer.failed:
        sys.exit(ERROR)
