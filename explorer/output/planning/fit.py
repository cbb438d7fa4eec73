"""How an export's weights fit the template's model: what goes where, and what stands in the way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from explorer.convert.fitting.fitted import FittedWeights
from explorer.convert.fitting.folding import some_folded
from explorer.convert.fitting.questions import Answer, Question, as_answer, spelled_pins
from explorer.convert.fitting.remarks import lost_keys, wrong_model
from explorer.convert.matching.recipe import recipe_of
from explorer.convert.matching.results import Row
from explorer.convert.matching.rows import candidates_for
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import joined, tr, tr_count
from explorer.core.remedies import Remedy
from explorer.output.planning.fit_rows import FitLayer, FitRow, fit_rows

_QUESTIONS_LISTED = 40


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
        return fit_rows(self.fitted, self.questions)

    def candidates(self, row: FitRow, layer: FitLayer | None = None) -> list[Answer]:
        """The sources that would fit a row, or that one of its layers alone."""
        fitted = self.fitted
        matches = tuple(one.match for one in ([layer] if layer else row.layers) if one.match)
        if not matches or not row.target:
            return []
        named = layer or row
        wanted = Row(named.target, named.sources, matches)
        found = candidates_for(wanted, fitted.matching, fitted.source.model, fitted.target.model)
        return list(map(as_answer, found))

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
        lines = [
            tr(
                "The output does not fit the model in {template} yet. Choose one answer to each point.",
                template=self.template,
            )
        ]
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
            lines.append(wrong_model(self.fitted.source, self.fitted.target, lost) or "")
        return joined("\n  ", lines)


def _question_as_document(question: Question) -> dict[str, Any]:
    answers = [
        {"label": answer.label, "options": {remedy.option: remedy.value for remedy in answer.remedies}}
        for answer in question.answers
    ]
    return {"kind": question.kind, "text": question.text, "targets": question.targets, "answers": answers}
