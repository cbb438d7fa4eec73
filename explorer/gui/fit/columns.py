"""The columns of the matches: the source on the left, the target on the right, and then the evidence."""

from collections.abc import Callable

from explorer.core import text
from explorer.core.messages import tr, tr_count
from explorer.core.text import number_order
from explorer.gui.fit.outline import FitNode
from explorer.gui.widgets.table_model import Column
from explorer.gui.widgets.tree_painter import Badge
from explorer.output.planning import actions
from explorer.output.planning.fit_rows import CERTAINTY_LABELS, STATUS_LABELS, FitLayer

_NONE = "—"
_COLOURS = {
    "open": "orange",
    "missing": "error",
    "misshapen": "error",
    "skipped": "orange",
    "template": "blue",
    "overlap": "blue",
    "dropped": "muted",
}


def source_name(node: FitNode) -> str:
    return node.name or ("?" if node.shown.status == "open" else _NONE)


def target_name(node: FitNode) -> str:
    return node.shown.target or _NONE


def badges(node: FitNode) -> list[Badge]:
    return [(f"×{len(node.children):,}", "muted")] if node.children else []


def remark(node: FitNode) -> str:
    match = node.layers[0].match
    count = len(match.candidates) if match else 0
    return tr_count("{count:,} fits", "{count:,} fit", count) if count else ""


def _source_shape(layer: FitLayer) -> str:
    shapes = layer.source_shapes
    if len(shapes) > 1 and len(set(shapes)) == 1:
        return tr("{count} of {shape}", count=len(shapes), shape=text.shape(shapes[0]))
    return " + ".join(map(text.shape, shapes))


def _target_shape(layer: FitLayer) -> str:
    return "" if layer.target_shape is None else text.shape(layer.target_shape)


def _of_blocks(spell: Callable[[FitLayer], str]) -> Callable[[FitNode], str]:
    """The first block's, marked if the last block's is another, as where a network grows wider."""

    def spelled(node: FitNode) -> str:
        blocks = node.children or [node]
        first, last = spell(blocks[0].layers[0]), spell(blocks[-1].layers[0])
        return first if first == last else f"{first} …"

    return spelled


source_shape, target_shape = _of_blocks(_source_shape), _of_blocks(_target_shape)


def action(node: FitNode) -> str:
    status = node.shown.status
    return actions.label(node.layers[0].actions) if status == "matched" else STATUS_LABELS[status]


def certainty(node: FitNode) -> str:
    """Nothing where there is no match to be certain of."""
    layer = node.layers[0]
    return CERTAINTY_LABELS[layer.certainty] if layer.sources and layer.target else ""


def _shape_colour(node: FitNode) -> str:
    return "error" if node.shown.status == "misshapen" else "muted"


def _certainty_colour(node: FitNode) -> str | None:
    return {"open": "orange", "chosen": "blue"}.get(node.layers[0].certainty)


COLUMNS = [
    Column(tr("Source"), source_name, order=lambda node: number_order(node.name)),
    Column(tr("Shape"), source_shape, 14, mark=_shape_colour),
    Column(tr("Target"), target_name, order=lambda node: number_order(node.shown.target)),
    Column(tr("Shape"), target_shape, 14, mark=_shape_colour),
    Column(tr("Action"), action, 15, mark=lambda node: _COLOURS.get(node.shown.status), order=action),
    Column(tr("Certainty"), certainty, 8, mark=_certainty_colour, order=certainty),
    Column(tr("Reason"), lambda node: node.layers[0].reason, 26, mark=lambda node: "muted", prose=True),
]
