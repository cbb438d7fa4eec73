"""Fits a source's weights to a target's, in one framework or between them."""

from collections.abc import Mapping
from contextlib import suppress

from explorer.convert.fitting import obstacles, remarks, same_names
from explorer.convert.fitting.amendments import amended
from explorer.convert.fitting.attention import AttentionRows
from explorer.convert.fitting.choices import FitChoices
from explorer.convert.fitting.fitted import FittedWeights, Gap
from explorer.convert.fitting.orientation import Orientations, is_transposing
from explorer.convert.fitting.questions import Question
from explorer.convert.fitting.reshaping import Reshaping
from explorer.convert.fitting.rotary import rotary_rows
from explorer.convert.fitting.side import Side
from explorer.convert.matching.matcher import match as match_models
from explorer.convert.matching.results import Match
from explorer.convert.weights.conversion import (
    BATCH_NORM_MOMENTUM,
    ConvertedWeights,
    convert_weights,
    converted_tensors,
)
from explorer.convert.weights.decision import UNCHANGED
from explorer.convert.weights.mappings import WeightMapping
from explorer.convert.weights.round_trip import RoundTripInfo
from explorer.convert.weights.to_torch import batch_counter
from explorer.core.derived import Packed
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.regrouped import Overlaid
from explorer.core.shapes import Shape
from explorer.core.tensor import Tensor


def fit_in_layout(source: Side, target: Side, choices: FitChoices) -> FittedWeights:
    weights = source.weights
    # Without the modules' versions, torch fills in the counters itself.
    needs_counters = weights.metadata is not None or weights.is_module
    is_left_alone = not (choices.pins or choices.qkv or choices.rotary or choices.layer)
    if is_left_alone and same_names.has_same_shapes(weights.tensors, target.weights, needs_counters):
        return same_names.as_they_are(source, target)
    return _Fitter(source, target, choices).fitted({})


def fit_across(
    source: Side,
    target: Side,
    choices: FitChoices,
    round_trip: RoundTripInfo,
    stand_ins: Mapping[str, Tensor],
) -> FittedWeights:
    """`stand_ins` replace the weights of their keys."""
    converted = None
    if not (choices.pins or choices.rotary):
        # Whatever a plain conversion refuses, a fit refuses too or gets past.
        with suppress(Refused):
            converted = convert_weights(
                source.layers, target.is_paddle, target.layers, round_trip, choices.layer, stand_ins
            )
    if converted and same_names.has_same_shapes(converted.tensors, target.weights):
        return same_names.as_converted(source, target, converted, choices, stand_ins)
    return _Fitter(source, target, choices).fitted(stand_ins)


def made_in_layout(mapping: WeightMapping, tensors: Mapping[str, Tensor]) -> Tensor:
    return mapping.make(*(tensors[key] for key in mapping.sources))


def _require_shapes(target: Side) -> None:
    parameters = target.weights.parameters.values()
    if 2 * sum(tensor.numel == 0 for tensor in parameters) > len(parameters):
        raise Refused(
            tr(
                "The tensors of {template} are empty, as those of a model under ZeRO-3 or FSDP can be, so it "
                "has neither shapes nor values. Give a checkpoint of the whole model.",
                template=target.name,
            )
        )


class _Fitter:
    def __init__(self, source: Side, target: Side, choices: FitChoices) -> None:
        self._source, self._target, self._choices = source, target, choices
        self._wanted = target.weights.tensors
        _require_shapes(target)
        self._matching = amended(match_models(source.model, target.model, choices.pins), source, target)
        matches = self._matching.weights.values()
        self._orientations = Orientations(source, target, self._matching, choices.layer)
        is_complete = all(match.how != "open" for match in matches)
        paired = [match for match in matches if match.sources]
        self._attention = AttentionRows(source, target, paired, choices, is_complete)
        self._rotary = rotary_rows(source, target, paired, choices)
        self._gaps: dict[str, Gap] = {}
        self._misshapen: dict[str, Shape] = {}
        self._can_overlap = True

    def fitted(self, stand_ins: Mapping[str, Tensor]) -> FittedWeights:
        source, target, matching = self._source, self._target, self._matching
        mappings = [mapping for match in matching.weights.values() if (mapping := self._mapping(match))]
        notes = self._attention.notes
        if source.is_paddle == target.is_paddle:
            tensors = {one.target: made_in_layout(one, source.weights.tensors) for one in mappings}
        else:
            tensors = converted_tensors(mappings, source.weights, stand_ins)
            if any(key.endswith("_variance") for side in (source, target) for key in side.weights.tensors):
                notes.append(BATCH_NORM_MOMENTUM)
        for key, gap in self._gaps.items():
            if gap == "overlap":
                tensors[key] = Overlaid(self._wanted[key], tensors[key])
        said = remarks.on_fit(source, target, matching, self._gaps)
        notes += said.notes
        weights = ConvertedWeights(
            source.weights, mappings, tensors, dict(matching.dropped), RoundTripInfo({}, {}), notes
        )
        warnings = (*self._orientations.warnings, *self._attention.warnings, *said.warnings)
        return FittedWeights(
            source, target, weights, self._questions(mappings), self._gaps, matching, warnings
        )

    def _mapping(self, match: Match) -> WeightMapping | None:
        if match.how == "open":
            return None
        if match.how == "counter":
            return batch_counter(self._target.layer_of(match.target), UNCHANGED)._replace(target=match.target)
        if not match.sources:
            return self._for_missing(match.target)
        decision, shape = self._orientations.decision(match), self._wanted[match.target].shape
        is_matrix = len(self._source.shape_of(match.sources[0])) > 1
        make = Reshaping(
            match,
            shape,
            is_matrix and is_transposing(decision),
            self._attention.regrouping(match),
            int(self._source.is_paddle),
            int(self._target.is_paddle),
            self._rotary,
        )
        mapping = WeightMapping(
            match.target, match.sources, make, self._orientations.layer_of(match), decision
        )
        return mapping if match.fits else self._for_misshapen(match, mapping)

    def _for_missing(self, key: str) -> WeightMapping | None:
        if self._choices.missing == "template" and self._has_values(key):
            return self._from_template(key)
        self._gaps[key] = "skipped" if self._choices.missing == "skip" else "missing"
        return None

    def _for_misshapen(self, match: Match, mapping: WeightMapping) -> WeightMapping:
        key, choice = match.target, self._choices.misshapen
        shape = made_in_layout(mapping, self._source.weights.tensors).shape
        can_overlap = len(shape) == len(self._wanted[key].shape) and not match.parts
        if choice == "template" and self._has_values(key):
            return self._from_template(key)
        if choice == "overlap" and can_overlap and self._has_values(key):
            self._gaps[key] = "overlap"
        else:
            self._gaps[key], self._misshapen[key] = "misshapen", shape
            self._can_overlap &= can_overlap
        return mapping

    def _from_template(self, key: str) -> WeightMapping:
        self._gaps[key] = "template"
        own = Packed(self._wanted[key])
        return WeightMapping(key, (), lambda: own, self._target.layer_of(key), UNCHANGED)

    def _has_values(self, key: str) -> bool:
        return self._wanted[key].device != "meta"

    def _why_no_values(self, keys: list[str]) -> str | None:
        if all(map(self._has_values, keys)):
            return None
        return tr(
            "{template} was saved on the meta device, so it has no values to give. Save the model with its "
            "initial weights.",
            template=self._target.name,
        )

    def _questions(self, mappings: list[WeightMapping]) -> tuple[Question, ...]:
        questions = [
            *obstacles.about_pairs(self._matching),
            *obstacles.about_halves(self._matching),
            *self._attention.questions(),
            *self._rotary.questions,
            *obstacles.about_layers(mappings),
        ]
        if missing := [key for key, gap in self._gaps.items() if gap == "missing"]:
            questions.append(obstacles.about_missing(missing, self._why_no_values(missing)))
        if shapes := self._misshapen:
            no_values = self._why_no_values(list(shapes))
            questions.append(obstacles.about_misshapen(shapes, self._wanted, self._can_overlap, no_values))
        if not questions and not any(mapping.sources for mapping in mappings):
            raise Refused(
                tr(
                    "No weight of {source} has a place in the model in {template}, so the output would hold "
                    "nothing of it.",
                    source=self._source.name,
                    template=self._target.name,
                )
            )
        return tuple(questions)
