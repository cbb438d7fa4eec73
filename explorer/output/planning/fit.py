"""How an export's weights fit the template's model: what goes where, and what stands in the way."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from explorer.convert.fitting.fitted import FittedWeights, Gap
from explorer.convert.fitting.folding import folded, some_folded
from explorer.convert.fitting.questions import Answer, Question, pairing, spelled_pins
from explorer.convert.fitting.remarks import lost_keys
from explorer.convert.matching.results import Certainty, LayerMatch, Row
from explorer.convert.matching.rows import candidates_for, recipe_of, rows_of
from explorer.core.derived import origins
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import joined, tr, tr_count
from explorer.core.remedies import Remedy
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
_QUESTIONS_LISTED = 40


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


class FitRefused(ChoiceNeeded):
    """Its message has every question. `setting` and `answers` are those of the first that has answers."""

    def __init__(self, message: str, questions: Sequence[Question]) -> None:
        first = next(question for question in questions if question.answers)
        answers = [answer.remedies[0] for answer in first.answers]
        super().__init__(message, answers[0].option, answers)
        self.args = (message,)
        self.questions = tuple(questions)


@dataclass(frozen=True, eq=False)
class Fit:
    fitted: FittedWeights
    questions: tuple[Question, ...]
    # Why a strict load may fail even so, where the template cannot show that.
    doubt: str | None = None
    has_optimizer: bool = False
    write_comparing_code: Callable[[], str] = str

    @property
    def template(self) -> str:
        return self.fitted.target.name

    @property
    def is_by_name(self) -> bool:
        """Whether every weight has its place by its name, so that nothing had to be matched."""
        return self.fitted.found is None

    @property
    def loads_strictly(self) -> bool:
        return not self.questions and not self.doubt and "skipped" not in self.fitted.gaps.values()

    @cached_property
    def comparing_code(self) -> str:
        """The lines that run both models on one input. Empty while questions are open."""
        return self.write_comparing_code()

    @property
    def verdict(self) -> str:
        if self.questions:
            return tr_count(
                "{count:,} question stands in the way of loading into the model in {template}.",
                "{count:,} questions stand in the way of loading into the model in {template}.",
                len(self.questions),
                template=self.template,
            )
        if skipped := [key for key, gap in self.fitted.gaps.items() if gap == "skipped"]:
            return tr(
                "It lacks {keys}, so it loads into the model in {template} only where missing keys are "
                "allowed, as with strict=False.",
                keys=some_folded(skipped),
                template=self.template,
            )
        return self.doubt or tr("It will load strictly into the model in {template}.", template=self.template)

    @cached_property
    def rows(self) -> list[FitRow]:
        """Those that need the user come first."""
        return sorted(self._rows(), key=lambda row: _RANKS[row.status])

    def candidates(self, row: FitRow, layer: FitLayer | None = None) -> list[Answer]:
        """The sources that would fit a row, or that one of its layers alone."""
        fitted = self.fitted
        matches = tuple(one.match for one in ([layer] if layer else row.layers) if one.match)
        if not matches or not row.target:
            return []
        named = layer or row
        wanted = Row(named.target, named.sources, matches)
        found = candidates_for(wanted, fitted.matching, fitted.source.model, fitted.target.model)
        return [pairing(one.source, one.pins) for one in found]

    @property
    def pairs(self) -> tuple[str, ...]:
        """The whole mapping as a short list of patterns, for a recipe."""
        fitted = self.fitted
        if fitted.found is None:
            return ()
        return spelled_pins(recipe_of(fitted.found, fitted.source.model, fitted.target.model))

    def require_answers(self) -> None:
        if self.questions:
            message = self._refusal()
            has_answers = any(question.answers for question in self.questions)
            raise FitRefused(message, self.questions) if has_answers else Refused(message)

    def as_document(self) -> dict[str, Any]:
        return {
            "template": self.template,
            "loads_strictly": self.loads_strictly,
            "verdict": self.verdict,
            "rows": [row.as_document() for row in self.rows],
            "questions": list(map(_question_as_document, self.questions)),
            "dropped": list(self.fitted.weights.dropped),
            "comparing_code": self.comparing_code,
        }

    def _refusal(self) -> str:
        lines = [tr("The output does not fit the model in {template} yet.", template=self.template)]
        pairs = [question for question in self.questions if question.kind == "pair"]
        unlisted = {id(question) for question in pairs[_QUESTIONS_LISTED:]}
        lines += [question.with_answers for question in self.questions if id(question) not in unlisted]
        if unlisted:
            more = tr(
                "and {count:,} more, which {dry_run} lists", count=len(unlisted), dry_run=Remedy("dry_run")
            )
            lines.append(more)
        if lost := lost_keys(self.fitted.source, self.fitted.matching):
            lines.append(
                tr(
                    "Unexpected ({count:,}): {keys}. These would be dropped. Give one a place with {pair}.",
                    count=len(lost),
                    keys=some_folded(lost),
                    pair=Remedy("pair", blank="SOURCE=TARGET"),
                )
            )
        return joined("\n  ", lines)

    def _rows(self) -> Iterator[FitRow]:
        matching = self.fitted.matching
        asked = {key for one in self.questions if one.kind in _DOUBTS for key in one.targets}
        for row in rows_of(matching):
            layers = tuple(self._layer(layer, asked) for layer in row.layers)
            status = min((layer.status for layer in layers), key=_RANKS.__getitem__)
            yield FitRow(status, row.sources, row.target, layers)
        whole = {name for layer in matching.layers if layer.how == "dropped" for name in layer.sources}
        lost = lost_keys(self.fitted.source, matching)
        single = (key for key in lost if key not in whole and self._layer_name(key) not in whole)
        for pattern, keys in folded(single).items():
            yield FitRow("dropped", (pattern,), "", tuple(map(self._dropped_weight, keys)))

    def _layer_name(self, key: str) -> str:
        return self.fitted.source.layer_of(key).name

    def _dropped_weight(self, key: str) -> FitLayer:
        shapes, reason = (self.fitted.source.shape_of(key),), self.fitted.matching.dropped[key]
        return FitLayer("dropped", (key,), "", shapes, None, (actions.LEAVE_OUT,), "exact", reason)

    def _layer(self, layer: LayerMatch, asked: set[str]) -> FitLayer:
        fitted, keys = self.fitted, tuple(match.target for match in layer.weights)
        status: Status = "dropped"
        done: tuple[Action, ...] = (actions.LEAVE_OUT,)
        source_shapes, target_shape = self._dropped_shapes(layer), None
        if layer.weights:
            main = max(layer.weights, key=lambda match: len(fitted.target.shape_of(match.target)))
            statuses: list[Status] = [fitted.gaps.get(key, "matched") for key in keys]
            is_open = layer.how == "open" or not asked.isdisjoint(keys)
            status = "open" if is_open else min(statuses, key=_RANKS.__getitem__)
            source_shapes = tuple(map(fitted.source.shape_of, main.sources))
            target_shape, done = fitted.target.shape_of(main.target), self._actions(main.target, status)
        certainty = "open" if status == "open" else layer.certainty
        return FitLayer(
            status,
            layer.sources,
            layer.target,
            source_shapes,
            target_shape,
            done,
            certainty,
            layer.reason,
            keys,
            layer,
        )

    def _dropped_shapes(self, layer: LayerMatch) -> tuple[Shape, ...]:
        source = self.fitted.source
        if layer.weights:
            return ()
        found = (source.weights.tensors.get(name) or source.layers.layers.get(name) for name in layer.sources)
        return tuple(one.shape for one in found if one and one.shape is not None)

    def _actions(self, key: str, status: Status) -> tuple[Action, ...]:
        tensor = self.fitted.weights.tensors.get(key)
        if status in ("open", "missing", "misshapen"):
            return (actions.DECIDE,)
        if tensor is None:
            return (actions.LEAVE_OUT,)
        if self.fitted.gaps.get(key) == "template":
            return (actions.ADD,)
        return tuple(Action(*one) for one in origins(tensor)[1] if one.kind != "compact") or (actions.COPY,)


# The kinds of question that leave a row open, though it has its source and its shape.
_DOUBTS = ("pair", "layer", "qkv", "heads")


def _question_as_document(question: Question) -> dict[str, Any]:
    answers = [
        {"label": answer.label, "options": {remedy.option: remedy.value for remedy in answer.remedies}}
        for answer in question.answers
    ]
    return {"kind": question.kind, "text": question.text, "targets": question.targets, "answers": answers}
