"""`ckpt history`."""

from typing import Any

import click

from explorer.analysis.history.metrics import metric_in_words, rates_in_words, scores_first
from explorer.api import reading
from explorer.cli.options import flags_of, given, json_flag
from explorer.cli.results import print_unread
from explorer.cli.terminal import number_cell, print_json, progress_bar, say, table
from explorer.core import speed, text
from explorer.core.messages import clauses, joined, tr

_MAX_METRICS = 5
_MAX_DRIFT_STEPS = 8


@click.command(help=tr("List a run's checkpoints by step, and say which to resume from."))
@click.argument("folder")
@json_flag
@flags_of(reading.history)
def history(folder: str, as_json: bool, **arguments: Any) -> None:
    speed.load_kernels_without_numpy()
    with progress_bar(tr("Checking")) as progress:
        found = reading.history(folder, progress=progress, **given(arguments))
    if as_json:
        print_json(found)
        return
    _print_checkpoints(found)
    say()
    for line in (found["rule"], *found["warnings"]):
        say(text.printable(line))
    print_unread(found, tr("Not covered:"))
    _print_drift(found["checkpoints"])
    if "headline" in found:
        say()
        for line in filter(None, (found["headline"], found["explanation"])):
            say(text.printable(line))


def _print_checkpoints(found: dict[str, Any]) -> None:
    entries = found["checkpoints"]
    names = (name for entry in entries for name in entry["metrics"])
    metrics = scores_first(names)[:_MAX_METRICS]
    rows = []
    for entry in entries:
        files = dict.fromkeys([entry["file"], *entry["weights"], entry["state"]])
        rows.append(
            [
                "-" if entry["step"] is None else f"{entry['step']:,}",
                joined(" + ", files),
                text.size(entry["size"]),
                rates_in_words(entry["lrs"]) or "-",
                *(
                    metric_in_words(entry["metrics"][name]) if name in entry["metrics"] else "-"
                    for name in metrics
                ),
                clauses([_mark(entry["file"], found), entry["problem"]]),
            ]
        )
    header = (tr("Step"), tr("Files"), tr("Size"), "lr", *metrics, "")
    table(header, rows, right=(0, *range(2, len(header) - 1)))


def _mark(file: str, found: dict[str, Any]) -> str:
    if file == found["latest"]:
        return tr("auto-resume takes this")
    if file == found["latest_sound"]:
        return tr("the latest that is sound")
    return ""


def _print_drift(entries: list[dict[str, Any]]) -> None:
    layers = dict.fromkeys(name for entry in entries for name in entry.get("drift", ()))
    if not layers:
        return
    shown = entries[-_MAX_DRIFT_STEPS:]
    header = (
        tr("Drift since the first"),
        *(entry["file"] if entry["step"] is None else str(entry["step"]) for entry in shown),
    )
    rows = [[name, *(number_cell(entry["drift"].get(name)) for entry in shown)] for name in layers]
    say()
    table(header, rows, right=range(1, len(header)))
