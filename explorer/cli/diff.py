"""`ckpt diff`."""

import sys
from typing import Any

import click

from explorer.analysis.diff.labels import DISTANCE_COLUMNS, STATUS_LABELS
from explorer.api import reading
from explorer.cli.options import flags_of, given, json_flag
from explorer.cli.results import FOUND, MAX_ROWS, print_first_rows, print_unread
from explorer.cli.terminal import number_cell, print_json, progress_bar, say
from explorer.core import text
from explorer.core.messages import tr

# After more rows than this, the summary has scrolled away, and is said again.
_ROWS_ON_A_SCREEN = 30


@click.command(help=tr("Compare two checkpoints, element by element. Exits 1 if they differ."))
@click.argument("a")
@click.argument("b")
@json_flag
@flags_of(reading.diff)
def diff(a: str, b: str, as_json: bool, **arguments: Any) -> None:
    with progress_bar(tr("Comparing")) as progress:
        found = reading.diff(a, b, progress=progress, **given(arguments))
    if as_json:
        print_json(found)
    else:
        _print_differences(found)
    if not found["same"]:
        sys.exit(FOUND)


def _print_differences(found: dict[str, Any]) -> None:
    say(found["summary"])
    for line in [*found["aligned"], *found["warnings"]]:
        say(text.printable(line))
    tensors = [entry for entry in found["tensors"] if entry["status"] != "same"]
    header = (tr("Tensor"), tr("Status"), *(column.title for column in DISTANCE_COLUMNS), "")
    print_first_rows(header, [_tensor_row(entry) for entry in tensors], len(tensors), (2, 3, 4, 5))
    values = [[_path_of(entry), entry["change"]] for entry in found["values"][:MAX_ROWS]]
    print_first_rows((tr("Value"), tr("Old -> new")), values, len(found["values"]))
    if found["would_not_load"]:
        say("\n" + tr("B would not load where A does:"))
        for line in found["would_not_load"]:
            say(f"  {text.printable(line)}")
    print_unread(found, tr("Not compared:"))
    if len(tensors) > _ROWS_ON_A_SCREEN:
        say("\n" + found["summary"])


def _tensor_row(entry: dict[str, Any]) -> list[str]:
    share = entry["share_changed"]
    return [
        _path_of(entry),
        STATUS_LABELS[entry["status"]],
        *(number_cell(entry[key]) for key in ("rel_l2", "max_abs", "cosine")),
        "-" if share is None else f"{text.number(100 * share, 3)}%",
        entry["note"],
    ]


def _path_of(entry: dict[str, Any]) -> str:
    return entry["a"] or entry["b"] or tr("(root)")
