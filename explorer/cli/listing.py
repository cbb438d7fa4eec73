"""`ckpt info` as text."""

from functools import cache
from itertools import islice
from math import prod
from typing import Any

from explorer.analysis.report import plain_values
from explorer.analysis.summary import state_facts, summarize
from explorer.cli.findings import print_unread
from explorer.cli.terminal import figure, say, table, table_of_columns
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.dtypes import DTYPES
from explorer.training.groups.folding import MANY_GROUPS, listed_groups, selector
from explorer.training.naming.names import buffer_owners
from explorer.training.optimizers import catalog
from explorer.training.optimizers.finding import Group, optimizers

_MAX_VALUES = 60
_MAX_LABEL = 24


def print_info(checkpoint: Checkpoint, found: dict[str, Any], explain: bool) -> None:
    summary = summarize(checkpoint)
    say(text.printable(f"{checkpoint.name}: {' · '.join(summary.facts)}"))
    if found["tensors"]:
        say()
        _print_tensors(found["tensors"], buffer_owners(checkpoint))
    if found["lost"]:
        say()
        table(("Lost",), [(path,) for path in found["lost"]])
    for optimizer, described in zip(optimizers(checkpoint), found["optimizers"], strict=True):
        say()
        _print_optimizer(described, listed_groups(optimizer, len(optimizer.groups) > MANY_GROUPS), explain)
    if values := list(islice(plain_values(checkpoint), _MAX_VALUES + 1)):
        say()
        table(
            ("Value", ""),
            values[:_MAX_VALUES]
            + [("…", "open the window to browse the rest")] * (len(values) > _MAX_VALUES),
        )
    if summary.wrappers:
        say(
            f"\nKeys carry {' and '.join(summary.wrappers)} wrappers; ckpt export --weights-only strips them."
        )
    for note in found["notes"]:
        say(f"\n{text.printable(note)}")
    if found["side_data"]:
        say(f"\nSide data: {text.printable(text.some(found['side_data'], 12))}.")
    print_unread(found, "Not shown")


@cache
def _layout_cells(dtype: str, shape: tuple[int, ...], device: str) -> tuple[str, ...]:
    return text.shape(shape), dtype, device, text.size(prod(shape) * DTYPES[dtype].size)


def _print_tensors(tensors: list[dict[str, Any]], owners: dict[str, str]) -> None:
    header = ["Tensor", "Shape", "Type", "Device", "Size"]
    paths = [entry["path"] or "(root)" for entry in tensors]
    layouts = [_layout_cells(entry["dtype"], tuple(entry["shape"]), entry["device"]) for entry in tensors]
    figures = ("min", "max", "mean", "std", "nan", "inf") * ("stats" in tensors[0])
    columns = {name: [figure((entry["stats"] or {}).get(name)) for entry in tensors] for name in figures}
    if "zeros" in tensors[0]:
        columns["zeros"] = [figure(entry["zeros"]) for entry in tensors]
    numeric = len(columns)
    if "sha256" in tensors[0]:
        columns["sha256"] = [entry["sha256"] or "-" for entry in tensors]
    if any("form" in entry for entry in tensors):
        columns["Stored as"] = [entry.get("form", "") for entry in tensors]
    if owners:
        columns["Parameter"] = [owners.get(entry["path"], "") for entry in tensors]
    cells = [paths, *zip(*layouts, strict=True), *columns.values()]
    table_of_columns([*header, *columns], cells, right=range(4, 5 + numeric))


def _print_optimizer(optimizer: dict[str, Any], listed: list[list[Group]], explain: bool) -> None:
    groups = optimizer["groups"]
    names = [name for group in groups for name in group["params"]]
    steps = {step for group in groups for step in group["steps"] if step is not None}
    stateless = sum(group["without_state"] for group in groups)
    facts = [
        f"{optimizer['kind']} at {optimizer['path'] or 'the root'}",
        f"base lr {figure(optimizer['base_lr'])}",
        *state_facts(steps, stateless, len(names)),
        *(scheduler["kind"] for scheduler in optimizer["schedulers"]),
    ]
    say(text.printable(" · ".join(facts)))
    rows = []
    for alike in listed:
        group = groups[alike[0].number]
        members = [name for one in alike for name in groups[one.number]["params"]]
        label = selector(alike) + f" {group['name'] or ''}" * (len(alike) == 1)
        if len(alike) > 1 and len(label) > _MAX_LABEL:
            label = label[:_MAX_LABEL].rpartition(",")[0] + ",…"
        figures = map(figure, (group["lr"], group["lr_mult"], group["weight_decay"], group["decay_mult"]))
        rows.append(
            [
                label,
                f"{len(members):,}",
                *figures,
                _momentum(group["settings"]),
                text.some([name or "?" for name in members], 2),
            ]
        )
    table(
        ("Group", "Tensors", "lr", "lr ×", "decay", "decay ×", "Momentum", "Parameters"),
        rows,
        right=range(1, 6),
    )
    inferred = any("inferred" in group["certainty"] for group in groups)
    evidence = f"inferred from {optimizer['names_from']}" if inferred else optimizer["names_from"]
    say(f"  Named {len(names) - names.count(None):,} of {len(names):,}: {evidence}.")
    if explain and groups:
        say()
        settings = [
            (key, str(value), optimizer["meanings"][key]) for key, value in groups[0]["settings"].items()
        ]
        table(
            ("Setting or buffer", "Group 0", "Meaning"),
            settings + [(key, "", line) for key, line in optimizer["buffers"].items()],
        )
    if "layers" in optimizer:
        say()
        keys = ("weight_norm", "momentum_norm", "relative_update")
        rows = [[layer["name"], *(figure(layer[key]) for key in keys)] for layer in optimizer["layers"]]
        table(("Parameter", "Weight norm", "Momentum norm", "Update / weight"), rows, right=(1, 2, 3))


def _momentum(settings: dict[str, Any]) -> str:
    return catalog.memory_in_words(settings.get("betas", settings.get("momentum")))
