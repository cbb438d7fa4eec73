"""The columns of a checkpoint's tree."""

import math
from collections.abc import Callable

from explorer.core import text
from explorer.documents.outline import Entry
from explorer.documents.rows import natural
from explorer.formats.values import describe, type_name
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.widgets.tables import Column


def _shape(entry: Entry) -> str:
    return text.shape(entry.tensor.shape) if entry.tensor else ""


def _type(entry: Entry) -> str:
    return entry.tensor.dtype.short if entry.tensor else "" if entry.is_module else type_name(entry.value)


def _device(entry: Entry) -> str:
    return entry.tensor.device if entry.tensor else ""


def _name_tip(entry: Entry) -> str:
    lines = [entry.path.removesuffix("."), entry.note, f"Tied to {entry.tied_to}" if entry.tied_to else ""]
    return "\n".join(
        filter(None, lines + [describe(entry.value)] * (not entry.nbytes and not entry.is_module))
    )


def tree_columns(total_bytes: int, flat: bool) -> list[Column]:
    def name(entry: Entry) -> str:
        return entry.path or entry.name if flat else entry.name

    return [
        Column("Name", name, tooltip=_name_tip, order=lambda entry: natural(name(entry))),
        Column("Shape", _shape, 14, order=lambda entry: entry.tensor.numel if entry.tensor else -1),
        Column(
            "Type",
            _type,
            7,
            tooltip=lambda entry: entry.tensor.dtype.name if entry.tensor else _type(entry),
            mark=lambda entry: None if entry.tensor else "muted",
            order=_type,
        ),
        Column("Device", _device, 7, order=_device),
        Column(
            "Params",
            lambda entry: text.count(entry.parameters) if entry.parameters else "",
            8,
            right=True,
            tooltip=lambda entry: text.counted(entry.parameters, "parameter") if entry.parameters else "",
            order=lambda entry: entry.parameters,
        ),
        Column(
            "Size",
            lambda entry: text.size(entry.nbytes) if entry.nbytes else "",
            11,
            right=True,
            tooltip=lambda entry: text.counted(entry.nbytes, "byte") if entry.nbytes else "",
            order=lambda entry: entry.nbytes,
            bar=lambda entry: entry.nbytes / (total_bytes or 1),
        ),
    ]


def statistics_columns(figures: StatisticsCache) -> list[Column]:
    def column(field: str) -> Column:
        def value(entry: Entry) -> float | None:
            found = figures.known.get(entry.value) if entry.tensor else None
            return getattr(found, field) if found and found.finite else None

        def spelled(digits: int) -> Callable[[Entry], str]:
            def spell(entry: Entry) -> str:
                waiting = entry.tensor is not None and entry.tensor not in figures.known
                return (
                    "…" if waiting else "" if (found := value(entry)) is None else text.number(found, digits)
                )

            return spell

        def order(entry: Entry) -> float:
            return -math.inf if (found := value(entry)) is None else found

        return Column(field.capitalize(), spelled(3), 8, right=True, tooltip=spelled(12), order=order)

    return [column(field) for field in ("min", "max", "mean", "std")]
