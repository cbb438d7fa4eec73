"""`ckpt info`."""

from functools import cache
from itertools import islice
from math import prod
from typing import Any

import click

from explorer.analysis.plain_values import plain_values
from explorer.analysis.summary import summarize
from explorer.api import opening, reading
from explorer.cli.options import flags_of, given, json_flag
from explorer.cli.results import print_unread
from explorer.cli.terminal import number_cell, print_json, progress_bar, say, table, table_of_columns
from explorer.core import speed, text
from explorer.core.checkpoint import Checkpoint
from explorer.core.dtypes import DTYPES
from explorer.core.errors import CutShort
from explorer.core.messages import tr, tr_count
from explorer.core.remedies import Remedy
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.kinds import KIND_LABELS

_MAX_VALUES = 60
_MAX_SIDE_DATA = 12
_STATISTICS = ("min", "max", "mean", "std", "nan", "inf")


@click.command(help=tr("List the tensors, optimizers and plain values of a checkpoint."))
@click.argument("path")
@json_flag
@click.option("--explain", is_flag=True, help=tr("Say what each hyperparameter and buffer means."))
@click.option(
    "--settings", is_flag=True, help=tr("List every setting and plain value, not only the main ones.")
)
@flags_of(reading.info)
def info(
    path: str,
    as_json: bool,
    explain: bool,
    settings: bool,
    with_: tuple[str, ...],
    salvage: bool,
    **extras: Any,
) -> None:
    if extras["stats"]:
        speed.load_kernels_without_numpy()
    damage = None
    with progress_bar(tr("Reading")) as progress:
        try:
            checkpoint = opening.open(path, with_, salvage=salvage, progress=progress)
        except CutShort as error:
            if error.survivors is None:
                raise
            checkpoint, damage = error.survivors, error
        found = reading.info(checkpoint, progress=progress, **given(extras))
    speed.leave_unfreed(checkpoint, found)
    if as_json:
        print_json(found)
    else:
        _print_contents(checkpoint, found, explain, settings)
    if damage:
        raise damage


def _print_contents(checkpoint: Checkpoint, found: dict[str, Any], explain: bool, in_full: bool) -> None:
    summary = summarize(checkpoint)
    say(text.printable(f"{checkpoint.name}: {' · '.join(summary.facts)}"))
    _print_without_scales(found["tensors"], checkpoint)
    _print_kinds(found["weights"])
    if found["adapter"]:
        from explorer.cli.adapters import print_adapter

        say()
        print_adapter(checkpoint, found["adapter"])
    if found["lost"]:
        say()
        table((tr("Lost"),), [(path,) for path in found["lost"]])
    for optimizer, described in zip(optimizers(checkpoint), found["optimizers"], strict=True):
        from explorer.cli.optimizers import print_optimizer

        say()
        print_optimizer(checkpoint, optimizer, described, explain)
    _print_values(checkpoint, in_full)
    if found["metrics"]:
        say()
        table((tr("Metric"), ""), [(name, text.number(value)) for name, value in found["metrics"].items()])
    if found["settings"]:
        from explorer.cli.settings import print_all_settings, print_main_settings

        (print_all_settings if in_full else print_main_settings)(found["settings"])
    if summary.wrappers:
        say()
        # TRANSLATORS: between the items of a list.
        wrappers = tr(" and ").join(summary.wrappers)
        say(tr("Keys carry {wrappers} wrappers; ckpt export --weights-only strips them.", wrappers=wrappers))
    for note in found["notes"]:
        say()
        say(text.printable(note))
    named = {*found["settings"], *(one["path"] for one in found["unread"])}
    if side_data := [name for name in found["side_data"] if name not in named]:
        say()
        say(text.printable(tr("Side data: {names}.", names=text.some(side_data, _MAX_SIDE_DATA))))
    print_unread(found, tr("Not shown:"))


def _print_without_scales(tensors: list[dict[str, Any]], checkpoint: Checkpoint) -> None:
    """There are up to five tensors of scales for each quantized weight."""
    listed = [entry for entry in tensors if "scales_of" not in entry]
    if listed:
        say()
        _print_tensors(listed, _buffer_owners(checkpoint))
    if count := len(tensors) - len(listed):
        left_out = tr_count(
            "and {count:,} tensor of scales; --json lists it",
            "and {count:,} tensors of scales; --json lists them",
            count,
        )
        say(f"  {left_out}")


def _buffer_owners(checkpoint: Checkpoint) -> dict[str, str]:
    """Bare weights are listed without loading what names an optimizer's parameters."""
    if not optimizers(checkpoint):
        return {}
    from explorer.training.naming.names import buffer_owners

    return buffer_owners(checkpoint)


def _print_kinds(weights: list[dict[str, Any]]) -> None:
    """The first line says what a lone set is."""
    if len(weights) > 1 and any(one["kind"] for one in weights):
        rows = [(one["path"] or tr("(root)"), KIND_LABELS.get(one["kind"], "")) for one in weights]
        say()
        table((tr("Set of weights"), ""), rows)


def _print_values(checkpoint: Checkpoint, in_full: bool) -> None:
    values = list(islice(plain_values(checkpoint, in_full), None if in_full else _MAX_VALUES + 1))
    if len(values) > _MAX_VALUES and not in_full:
        values[-1] = ("…", tr("{all} lists the rest", all=Remedy("settings", True)))
    if values:
        say()
        table((tr("Value"), ""), values)


@cache
def _type_cells(dtype: str, shape: tuple[int, ...], device: str) -> tuple[str, ...]:
    return text.shape(shape), dtype, device, text.size(prod(shape) * DTYPES[dtype].size)


def _stored_size(entry: dict[str, Any]) -> str:
    dtype, shape = entry.get("stored_dtype", entry["dtype"]), entry.get("stored_shape", entry["shape"])
    return text.size(prod(shape) * DTYPES[dtype].size)


def _print_tensors(tensors: list[dict[str, Any]], owners: dict[str, str]) -> None:
    header = [tr("Tensor"), tr("Shape"), tr("Type"), tr("Device"), tr("Size")]
    root = tr("(root)")
    paths = [entry["path"] or root for entry in tensors]
    types = [_type_cells(entry["dtype"], tuple(entry["shape"]), entry["device"]) for entry in tensors]
    is_coded = any("form" in entry for entry in tensors)
    if is_coded:
        types = [(*cells[:-1], _stored_size(entry)) for cells, entry in zip(types, tensors, strict=True)]
    columns = {}
    if "stats" in tensors[0]:
        for name in _STATISTICS:
            columns[name] = [number_cell((entry["stats"] or {}).get(name)) for entry in tensors]
    if "zeros" in tensors[0]:
        columns["zeros"] = [number_cell(entry["zeros"]) for entry in tensors]
    numeric = range(len(header) - 1, len(header) + len(columns))
    if "sha256" in tensors[0]:
        columns["sha256"] = [entry["sha256"] or "-" for entry in tensors]
    if is_coded:
        columns[tr("Stored as")] = [entry.get("form", "") for entry in tensors]
    if owners:
        columns[tr("Parameter")] = [owners.get(entry["path"], "") for entry in tensors]
    cells = [paths, *([row[at] for row in types] for at in range(len(header) - 1)), *columns.values()]
    table_of_columns([*header, *columns], cells, right=numeric)
