"""The columns of a checkpoint's tree."""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from explorer.core import text
from explorer.core.dequantized import Dequantized
from explorer.core.messages import joined, tr, tr_count
from explorer.core.tensor import Tensor
from explorer.core.text import number_order
from explorer.documents.blocks import Repeated
from explorer.documents.entries import Entry
from explorer.formats.values import describe, type_name
from explorer.gui.checkpoint.tensor_statistics import StatisticsCache
from explorer.gui.widgets.table_model import Column

if TYPE_CHECKING:
    from explorer.analysis.measures.statistics import Statistics

# More would stall the painting.
_MOST_MERGED = 512
# By the field of `Statistics`.
_STATISTICS = {"min": tr("Min"), "max": tr("Max"), "mean": tr("Mean"), "std": tr("Std")}


def _shape(entry: Entry) -> str:
    if isinstance(entry, Repeated) and not entry.like:
        # TRANSLATORS: in place of a shape, which differs from block to block.
        return tr("varies") if entry.members[0].tensor else ""
    tensor = _sample(entry).tensor
    return text.shape(tensor.shape) if tensor else ""


def _sample(entry: Entry) -> Entry:
    return entry.like or entry if isinstance(entry, Repeated) else entry


def _type(entry: Entry) -> str:
    entry = _sample(entry)
    if isinstance(entry.value, Dequantized):
        codes, kind = entry.value.codes.dtype, entry.value.form.rpartition(" ")[2]
        return codes.short if kind == codes.name else kind
    if entry.tensor:
        return entry.tensor.dtype.short
    return "" if entry.is_module or isinstance(entry, Repeated) else type_name(entry.value)


def _type_tip(entry: Entry) -> str:
    entry = _sample(entry)
    if isinstance(entry.value, Dequantized):
        return tr("{form}, read as {dtype}", form=entry.value.form, dtype=entry.value.dtype.name)
    return entry.tensor.dtype.name if entry.tensor else _type(entry)


def _device(entry: Entry) -> str:
    tensor = _sample(entry).tensor
    return tensor.device if tensor else ""


def _name_tip(entry: Entry) -> str:
    lines = [entry.path.removesuffix("."), entry.note]
    if entry.tied_to:
        lines.append(tr("Tied to {path}", path=entry.tied_to))
    if not entry.nbytes and not entry.children:
        lines.append(describe(entry.shown_value))
    return joined("\n", lines)


def _parameters_tip(entry: Entry) -> str:
    if not entry.parameters:
        return ""
    return tr_count("{count:,} parameter", "{count:,} parameters", entry.parameters)


def _size_tip(entry: Entry) -> str:
    return tr_count("{count:,} byte", "{count:,} bytes", entry.nbytes) if entry.nbytes else ""


def key_columns(flat: bool) -> list[Column]:
    """What a key is. These are always shown."""

    def name(entry: Entry) -> str:
        return entry.path if flat and entry.path else entry.name

    return [
        Column(
            tr("Name"), name, tooltip=_name_tip, order=lambda entry: number_order(name(entry)), key="name"
        ),
        Column(
            tr("Shape"),
            _shape,
            12,
            order=lambda entry: entry.tensor.numel if entry.tensor else -1,
            key="shape",
        ),
        Column(
            tr("Type"),
            _type,
            5,
            tooltip=_type_tip,
            mark=lambda entry: "muted",
            order=_type,
            key="type",
        ),
    ]


def size_columns(with_device: bool) -> list[Column]:
    return [
        *([Column(tr("Device"), _device, 6, order=_device, key="device")] if with_device else []),
        Column(
            tr("Params"),
            lambda entry: text.count(entry.parameters) if entry.parameters else "",
            7,
            right=True,
            tooltip=_parameters_tip,
            order=lambda entry: entry.parameters,
            key="parameters",
        ),
        Column(
            tr("Size"),
            lambda entry: text.size(entry.nbytes) if entry.nbytes else "",
            7,
            right=True,
            tooltip=_size_tip,
            order=lambda entry: entry.nbytes,
            key="size",
        ),
    ]


def statistics_columns(cache: StatisticsCache) -> list[Column]:
    """They take the place of the size columns."""

    @functools.cache
    def merged(entry: Entry) -> "Statistics | None":
        found = [one for tensor in _tensors(entry) if (one := cache.known[tensor])]
        return functools.reduce(lambda total, one: total.merged(one), found) if found else None

    def is_read(entry: Entry) -> bool:
        return all(tensor in cache.known for tensor in _tensors(entry))

    return [_statistics_column(field, is_read, merged) for field in _STATISTICS]


def _tensors(entry: Entry) -> list[Tensor]:
    """A folded row has the statistics of all its blocks together."""
    members = entry.members if isinstance(entry, Repeated) else [entry]
    if len(members) > _MOST_MERGED:
        return []
    return [member.tensor for member in members if member.tensor and not member.dropped]


def _statistics_column(
    field: str, is_read: Callable[[Entry], bool], merged: Callable[[Entry], "Statistics | None"]
) -> Column:
    def value_of(entry: Entry) -> float | None:
        statistics = merged(entry) if is_read(entry) else None
        return getattr(statistics, field) if statistics and statistics.finite else None

    def spelled(entry: Entry, digits: int) -> str:
        if not is_read(entry):
            return "…"
        value = value_of(entry)
        return "" if value is None else text.number(value, digits)

    def order(entry: Entry) -> float:
        value = value_of(entry)
        return -math.inf if value is None else value

    return Column(
        _STATISTICS[field],
        functools.partial(spelled, digits=3),
        8,
        right=True,
        tooltip=functools.partial(spelled, digits=12),
        order=order,
        key=field,
    )
