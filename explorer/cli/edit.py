"""`ckpt edit`."""

from typing import Any

import click

from explorer.api import editing
from explorer.cli.options import flags_of, given, json_flag, out_flag
from explorer.cli.plans import Printer
from explorer.cli.terminal import progress_bar
from explorer.core.messages import tr


@click.command(help=tr("Change learning rates and other settings so that resumed training obeys."))
@click.argument("path")
@out_flag
@flags_of(editing.edit)
@json_flag
def edit(path: str, out: str, as_json: bool, **arguments: Any) -> None:
    printer = Printer(as_json, bool(arguments["dry_run"]))
    with progress_bar(tr("Saving")) as progress:
        report = editing.edit(path, out, on_plan=printer.plan, progress=progress, **given(arguments))
    printer.report(report)
    printer.finish()
