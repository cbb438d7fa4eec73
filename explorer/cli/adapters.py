"""The part of `ckpt info` that describes an adapter."""

from typing import Any

from explorer.analysis.adapter_info import adapter_facts
from explorer.cli.terminal import number_cell, say, table
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import sentences, tr
from explorer.training.adapters.adapter import Adapter
from explorer.training.adapters.discovery import adapter_in

_MAX_NAMED = 12


def print_adapter(checkpoint: Checkpoint, described: dict[str, Any]) -> None:
    adapter = adapter_in(checkpoint)
    assert adapter is not None
    say(" · ".join(adapter_facts(adapter)))
    if described["layers"]:
        header = (tr("Layer"), tr("Shape"), tr("Rank"), tr("Alpha"), tr("Size of the change"))
        table(header, list(map(_row, described["layers"])), right=(2, 3, 4))
    for remark in _remarks(adapter, described):
        say(text.printable(remark))


def _row(layer: dict[str, Any]) -> tuple[str, ...]:
    numbers = (number_cell(layer[key]) for key in ("rank", "alpha", "change"))
    return layer["name"], text.shape(layer["shape"]), *numbers


def _remarks(adapter: Adapter, described: dict[str, Any]) -> list[str]:
    remarks = []
    if described["targets"]:
        remarks.append(tr("It adapts {layers}.", layers=text.some(described["targets"], _MAX_NAMED)))
    if described["saved"]:
        remarks.append(
            tr("It holds these whole: {weights}.", weights=text.some(described["saved"], _MAX_NAMED))
        )
    if adapter.lacks_alpha:
        remarks.append(tr("No file holds its alpha, so the sizes are those for a scale of 1."))
    if adapter.method == "DoRA":
        remarks.append(tr("The sizes leave out DoRA's rescaling. A diff against the base includes it."))
    if adapter.problems:
        remarks.append(sentences(tr("It cannot be merged."), *adapter.problems))
    return remarks
