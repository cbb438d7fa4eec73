"""The table of a fit: a row for each pattern of layers, with its blocks folded into it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from explorer.convert.fitting.fitted import FittedWeights, Gap
from explorer.convert.fitting.folding import folded
from explorer.convert.fitting.questions import Question
from explorer.convert.fitting.remarks import lost_keys
from explorer.convert.fitting.side import Side
from explorer.convert.matching.results import Certainty, LayerMatch
from explorer.convert.matching.rows import rows_of
from explorer.core.derived import origins
from explorer.core.messages import tr
from explorer.core.shapes import Shape
from explorer.output.planning import actions
from explorer.output.planning.actions import Action

Status = Gap | Literal["open", "dropped", "matched"]
# In the order in which rows are listed. A layer has the first that any of its weights has.
STATUS_LABELS: dict[Status, str] = {
    "open": tr("open"),
    "missing": tr("missing"),
    "misshapen": tr("misshapen"),
    "skipped": tr("left out"),
    "template": tr("from the template"),
    "overlap": tr("overlap"),
    "dropped": tr("dropped"),
    "matched": tr("matched"),
}
CERTAINTY_LABELS: dict[Certainty, str] = {
    "exact": tr("exact"),
    "inferred": tr("inferred"),
    "chosen": tr("chosen"),
    "open": tr("open"),
}
_RANKS = {status: rank for rank, status in enumerate(STATUS_LABELS)}
# The kinds of question that leave a row open, though it may have its source and its shape.
_DOUBTS = {
    "pair": tr("the order of its halves is not known"),
    "layer": tr("which way round it is stored is not known"),
    "qkv": tr("the order of q, k and v is not known"),
    "rotary": tr("the order of its rotary rows is not known"),
    "heads": tr("the number of heads is not known"),
}


class FitLayer(NamedTuple):
    """One layer of the template, or one of the source that is dropped. The shapes are its main weight's."""

    status: Status
    sources: tuple[str, ...]
    target: str
    source_shapes: tuple[Shape, ...]
    target_shape: Shape | None
    actions: tuple[Action, ...]
    certainty: Certainty
    reason: str
    # The template's.
    keys: tuple[str, ...] = ()
    # None for a weight that is dropped from a layer that stays.
    match: LayerMatch | None = None


class FitRow(NamedTuple):
    """Layers that differ only in their block numbers. `sources` and `target` are patterns."""

    status: Status
    sources: tuple[str, ...]
    target: str
    layers: tuple[FitLayer, ...]

    @property
    def action_label(self) -> str:
        first = self.layers[0]
        return actions.label(first.actions) if self.status == "matched" else STATUS_LABELS[self.status]

    @property
    def certainty_label(self) -> str:
        return CERTAINTY_LABELS[self.layers[0].certainty]

    def as_document(self) -> dict[str, Any]:
        first = self.layers[0]
        return {
            "sources": self.sources,
            "target": self.target,
            "layers": len(self.layers),
            "status": self.status,
            "action": actions.fixed_words(first.actions),
            "certainty": first.certainty,
            "reason": first.reason,
        }


def fit_rows(fitted: FittedWeights, questions: Sequence[Question]) -> list[FitRow]:
    """Those that need the user come first."""
    doubts = {key: _DOUBTS[one.kind] for one in questions if one.kind in _DOUBTS for key in one.targets}
    rows = []
    for row in rows_of(fitted.matching):
        layers = tuple(
            _layer(fitted, layer, doubts) if layer.weights else _dropped_layer(fitted.source, layer)
            for layer in row.layers
        )
        rows.append(FitRow(_gravest(layer.status for layer in layers), row.sources, row.target, layers))
    return sorted([*rows, *_dropped_weights(fitted)], key=lambda row: _RANKS[row.status])


def _gravest(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=_RANKS.__getitem__)


def _layer(fitted: FittedWeights, layer: LayerMatch, doubts: Mapping[str, str]) -> FitLayer:
    keys = tuple(match.target for match in layer.weights)
    status = _gravest(fitted.gaps.get(key, "matched") for key in keys)
    certainty, reason = layer.certainty, layer.reason
    if layer.how == "open":
        status = "open"
    elif doubt := next((doubts[key] for key in keys if key in doubts), None):
        status, certainty, reason = "open", "open", doubt
    # The weight that gives the layer its status, or else its matrix.
    main = max(
        layer.weights,
        key=lambda match: (
            fitted.gaps.get(match.target) == status,
            len(fitted.target.shape_of(match.target)),
        ),
    )
    if layer.sources and not main.sources and main.how == "missing":
        reason = tr("the source's layer has no {leaf}", leaf=fitted.target.leaf_of(main.target))
    source_shapes = tuple(map(fitted.source.shape_of, main.sources))
    shape, done = fitted.target.shape_of(main.target), _actions(fitted, main.target, status)
    return FitLayer(
        status, layer.sources, layer.target, source_shapes, shape, done, certainty, reason, keys, layer
    )


def _actions(fitted: FittedWeights, key: str, status: Status) -> tuple[Action, ...]:
    tensor = fitted.weights.tensors.get(key)
    if status in ("open", "missing", "misshapen"):
        return (actions.DECIDE,)
    if tensor is None:
        return (actions.LEAVE_OUT,)
    if status == "template":
        return (actions.ADD,)
    return tuple(Action(*one) for one in origins(tensor)[1] if one.kind != "compact") or (actions.COPY,)


def _dropped_layer(source: Side, layer: LayerMatch) -> FitLayer:
    found = (source.weights.tensors.get(name) or source.layers.layers.get(name) for name in layer.sources)
    shapes = tuple(one.shape for one in found if one and one.shape is not None)
    return FitLayer(
        "dropped",
        layer.sources,
        "",
        shapes,
        None,
        (actions.LEAVE_OUT,),
        layer.certainty,
        layer.reason,
        (),
        layer,
    )


def _dropped_weights(fitted: FittedWeights) -> Iterator[FitRow]:
    """Those of layers that stay."""
    source, matching = fitted.source, fitted.matching
    whole = {name for layer in matching.layers if layer.how == "dropped" for name in layer.sources}
    single = (
        key for key in lost_keys(source, matching) if whole.isdisjoint((key, source.layer_of(key).name))
    )
    for pattern, keys in folded(single).items():
        layers = (
            FitLayer(
                "dropped",
                (key,),
                "",
                (source.shape_of(key),),
                None,
                (actions.LEAVE_OUT,),
                "exact",
                matching.dropped[key],
            )
            for key in keys
        )
        yield FitRow("dropped", (pattern,), "", tuple(layers))
