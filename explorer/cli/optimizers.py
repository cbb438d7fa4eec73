"""An optimizer as `ckpt info` prints it."""

from typing import Any

from explorer.analysis.summary import state_facts
from explorer.cli.terminal import number_cell, say, table
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.training.groups.folding import MANY_GROUPS, listed_groups, selector
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Optimizer
from explorer.training.schedulers.discovery import may_drive

_MAX_LABEL = 24


def print_optimizer(
    checkpoint: Checkpoint, optimizer: Optimizer, described: dict[str, Any], explain: bool
) -> None:
    """`described` is the optimizer's part of the JSON document."""
    groups = described["groups"]
    say(text.printable(" · ".join(_facts(checkpoint, optimizer, described))))
    table(
        (
            tr("Group"),
            tr("Tensors"),
            "lr",
            tr("lr ×"),
            tr("decay"),
            tr("decay ×"),
            tr("Momentum"),
            tr("Parameters"),
        ),
        [_group_row(alike, groups) for alike in listed_groups(optimizer, len(groups) > MANY_GROUPS)],
        right=range(1, 6),
    )
    say(f"  {_how_named(described)}")
    if explain and groups:
        say()
        rows = [(key, str(value), described["meanings"][key]) for key, value in groups[0]["settings"].items()]
        rows += [(key, "", meaning) for key, meaning in described["buffers"].items()]
        table((tr("Setting or buffer"), tr("Group 0"), tr("Meaning")), rows)
    if "layers" in described:
        say()
        keys = ("weight_norm", "momentum_norm", "relative_update")
        table(
            (tr("Parameter"), tr("Weight norm"), tr("Momentum norm"), tr("Update / weight")),
            [[layer["name"], *(number_cell(layer[key]) for key in keys)] for layer in described["layers"]],
            right=(1, 2, 3),
        )


def _facts(checkpoint: Checkpoint, optimizer: Optimizer, described: dict[str, Any]) -> list[str]:
    groups = described["groups"]
    steps = {step for group in groups for step in group["steps"] if step is not None}
    stateless = sum(group["without_state"] for group in groups)
    if optimizer.path:
        place = tr("{optimizer} at {path}", optimizer=optimizer.title, path=optimizer.path)
    else:
        place = tr("{optimizer} at the root", optimizer=optimizer.title)
    return [
        place,
        tr("base lr {lr}", lr=number_cell(described["base_lr"])),
        *state_facts(steps, stateless, sum(len(group["params"]) for group in groups)),
        *(scheduler.title for scheduler in may_drive(checkpoint, optimizer)),
    ]


def _group_row(alike: list[Group], groups: list[dict[str, Any]]) -> list[str]:
    group = groups[alike[0].number]
    members = [name or "?" for one in alike for name in groups[one.number]["params"]]
    label = selector(alike)
    if len(alike) == 1:
        label = f"{label} {group['name'] or ''}"
    elif len(label) > _MAX_LABEL:
        label = label[:_MAX_LABEL].rpartition(",")[0] + ",…"
    settings = group["settings"]
    return [
        label,
        f"{len(members):,}",
        *(number_cell(group[key]) for key in ("lr", "lr_mult", "weight_decay", "decay_mult")),
        catalog.memory_in_words(settings.get("betas", settings.get("momentum"))),
        text.some(members, 2),
    ]


def _how_named(described: dict[str, Any]) -> str:
    names = [name for group in described["groups"] for name in group["params"]]
    named, total, evidence = len(names) - names.count(None), len(names), described["names_from"]
    if any("inferred" in group["certainty"] for group in described["groups"]):
        return tr(
            "Named {named:,} of {total:,}: inferred from {evidence}.",
            named=named,
            total=total,
            evidence=evidence,
        )
    return tr("Named {named:,} of {total:,}: {evidence}.", named=named, total=total, evidence=evidence)
