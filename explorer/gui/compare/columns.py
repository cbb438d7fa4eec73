"""The columns of a comparison's tree, and of its list by size."""

import math
from functools import partial

from explorer.analysis.diff.comparison import STATUSES
from explorer.analysis.diff.labels import DISTANCE_COLUMNS, STATUS_LABELS, change_text, distance_cells
from explorer.analysis.model_map.colouring import Scale
from explorer.core.messages import tr
from explorer.core.text import number_order
from explorer.gui.compare.outline import VALUES, DiffNode
from explorer.gui.widgets.table_model import Column

_SIGNS = {"same": "=", "changed": "≠", "reshaped": "⇄", "added": "+", "removed": "−"}
_STATUS_CELLS = {"": "…"} | {status: f"{_SIGNS[status]} {STATUS_LABELS[status]}" for status in STATUSES}
_STATUS_COLOURS = {"": "muted", "same": "muted", "changed": None}
_WIDTHS = {"rel_l2": 12, "max_abs": 8, "cosine": 7, "share_changed": 8}
# Bars are logarithmic: a full one is a change as large as A, and an empty one so many powers of ten less.
_BAR_DECADES = 5
_SHORTEST_BAR = 0.02
_RANKED_WIDTH = 27


def _paths(node: DiffNode) -> str:
    if node.pair is None:
        return f"{node.name}\n{node.detail}"
    lines = []
    if node.pair.a:
        lines.append(f"A: {node.pair.a.path}")
    if node.pair.b:
        lines.append(f"B: {node.pair.b.path}")
    return "\n".join([*lines, node.remark]).strip()


def _status(node: DiffNode) -> str:
    if node.path.startswith(VALUES):
        return ""
    status = node.overall_status
    if status and node.counts and node.is_mixed:
        total = node.counts.total()
        return "≠ " + tr("{differing:,} of {total:,}", differing=total - node.counts["same"], total=total)
    return _STATUS_CELLS[status]


def _status_colour(node: DiffNode) -> str | None:
    if node.distance and node.distance.broken:
        return "error"
    return _STATUS_COLOURS.get(node.overall_status, "orange")


def _bar(node: DiffNode) -> float:
    if node.distance is None or not node.distance.rel_l2:
        return 0
    return max(_SHORTEST_BAR, 1 + math.log10(node.distance.rel_l2) / _BAR_DECADES)


def _distance_column(number: int) -> Column:
    key, title, meaning = DISTANCE_COLUMNS[number]

    def exact(node: DiffNode) -> float | None:
        return getattr(node.distance, key) if node.distance else None

    def order(node: DiffNode) -> float:
        """A tensor that was added, removed or reshaped outranks any finite change."""
        value = exact(node)
        if value is not None:
            return value
        return math.inf if node.differs and node.pair else -math.inf

    return Column(
        title,
        lambda node: distance_cells(node.distance)[number],
        _WIDTHS[key],
        right=True,
        tooltip=lambda node: "" if exact(node) is None else f"{meaning}: {exact(node)!r}",
        order=order,
        bar=_bar if key == "rel_l2" else None,
    )


COLUMNS = [
    Column(tr("Name"), lambda node: node.name, tooltip=_paths, order=lambda node: number_order(node.name)),
    Column(tr("Status"), _status, 11, mark=_status_colour, order=_status),
    *map(_distance_column, range(len(DISTANCE_COLUMNS))),
]


def _change_or_status(node: DiffNode) -> str:
    return change_text(node.distance) if node.distance and node.differs else _status(node)


def _ranked_bar(scale: Scale | None, node: DiffNode) -> float:
    """The largest change fills it."""
    if node.distance is None or not node.differs or node.distance.broken or not node.distance.rel_l2:
        return 0
    change = node.distance.rel_l2
    if scale is None or change >= scale.high:
        return 1
    return max(_SHORTEST_BAR, scale.level(change) if scale.is_logarithmic else change / scale.high)


def ranked_columns(scale: Scale | None) -> list[Column]:
    change = _distance_column(0)._replace(
        text=_change_or_status,
        width=_RANKED_WIDTH,
        mark=_status_colour,
        order=None,
        bar=partial(_ranked_bar, scale),
    )
    return [COLUMNS[0]._replace(order=None), change]
