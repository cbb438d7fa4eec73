"""`ckpt check`."""

import sys
from typing import Any

import click

from explorer.analysis.health.findings import LEVEL_LABELS
from explorer.api import reading
from explorer.cli.options import flags_of, given, json_flag
from explorer.cli.results import FOUND, MAX_ROWS, more, print_unread
from explorer.cli.terminal import print_json, progress_bar, say
from explorer.core import speed, text
from explorer.core.messages import labelled, tr


@click.command(help=tr("Say whether it will resume, and look for NaN, Inf and damage. Exits 1 on errors."))
@click.argument("path")
@json_flag
@flags_of(reading.check)
def check(path: str, as_json: bool, **arguments: Any) -> None:
    speed.load_kernels_without_numpy()
    with progress_bar(tr("Checking")) as progress:
        found = reading.check(path, progress=progress, **given(arguments))
    if as_json:
        print_json(found)
    else:
        _print_findings(found)
    if not found["healthy"]:
        sys.exit(FOUND)


def _print_findings(found: dict[str, Any]) -> None:
    findings = found["findings"]
    for finding in findings[:MAX_ROWS]:
        place = finding["path"] or tr("(file)")
        say(text.printable(labelled(LEVEL_LABELS[finding["level"]], labelled(place, finding["message"]))))
        if finding["fix"]:
            say("  " + text.printable(tr("fix: {command}", command=finding["fix"])))
    if len(findings) > MAX_ROWS:
        say(more(len(findings) - MAX_ROWS))
    if found["resume"]:
        say(text.printable(found["resume"]["summary"]))
    say(found["summary"])
    print_unread(found, tr("Not checked:"))
