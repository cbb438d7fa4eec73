"""The columns of a comparison's tree."""

import math
from collections.abc import Callable

from explorer.analysis.diff import words
from explorer.documents.rows import natural
from explorer.gui.compare.outline import DiffNode
from explorer.gui.widgets.tables import Column

_FIELDS = tuple(words.FIGURES)
_MEANINGS = (
    "‖B − A‖ / ‖A‖",
    "The largest |B − A|",
    "The cosine between A and B",
    "The share of elements that changed",
)
# Bars are logarithmic, from a change of one part in this many to a change as large as A.
_BAR_DECADES = 5


def _bar(node: DiffNode) -> float:
    change = node.shown_figures.rel_l2 if node.shown_figures else 0
    return max(0.02, 1 + math.log10(change) / _BAR_DECADES) if change else 0


def _mark(node: DiffNode) -> str | None:
    if node.shown_figures and node.shown_figures.broken:
        return "error"
    return {"": "muted", "same": "muted", "changed": None}.get(node.overall_status, "orange")


def _figure_column(number: int) -> Column:
    def exact(node: DiffNode) -> float | None:
        return getattr(node.shown_figures, _FIELDS[number]) if node.shown_figures else None

    def order(node: DiffNode) -> float:
        found = exact(node)
        return found if found is not None else math.inf if node.differs and node.pair else -math.inf

    bar: Callable[[DiffNode], float] | None = None if number else _bar
    return Column(
        words.FIGURES[_FIELDS[number]],
        lambda node: words.cells(node.shown_figures)[number],
        (12, 8, 7, 8)[number],
        right=True,
        tooltip=lambda node: "" if exact(node) is None else f"{_MEANINGS[number]}: {exact(node)!r}",
        order=order,
        bar=bar,
    )


def _paths(node: DiffNode) -> str:
    if node.pair is None:
        return f"{node.name}\n{node.detail}"
    sides = (("A", node.pair.a), ("B", node.pair.b))
    return "\n".join([*(f"{title}: {side.path}" for title, side in sides if side), node.remark]).strip()


COLUMNS = [
    Column("Name", lambda node: node.name, tooltip=_paths, order=lambda node: natural(node.name)),
    Column("Status", lambda node: node.status_text, 11, mark=_mark, order=lambda node: node.status_text),
    *map(_figure_column, range(len(_FIELDS))),
]
