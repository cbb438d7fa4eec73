"""What an output will be, settled before anything is written."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from explorer.convert.weights.decision import Decision
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import either, joined, tr, tr_count
from explorer.core.paths import Location
from explorer.core.remedies import Remedy
from explorer.core.source import MemorySource
from explorer.edits.edited import Edited
from explorer.output.planning.inputs import FileSet, Input, files_of
from explorer.output.planning.output_file import OutputFile
from explorer.output.planning.rows import PlanRow, Reasons, plan_rows
from explorer.output.targets import COPY

if TYPE_CHECKING:
    from explorer.output.planning.fit import Fit

# How many lost tensors a warning names. The source checkpoint lists them all.
LOST_NAMED = 12
_QUESTIONS_LISTED = 20


class AveragedSource(NamedTuple):
    path: Location
    # Its weight, divided by the sum of all.
    share: float


@dataclass(frozen=True)
class Plan:
    source: Checkpoint | None
    files: list[OutputFile]
    # When the files make up a new folder, it appears whole or not at all.
    folder: Path | None = None
    notes: list[str] = field(default_factory=list)
    # What will not be as the user probably expects: values left out, mismatches with the template.
    warnings: list[str] = field(default_factory=list)
    code: str = ""
    # What the run needs besides the source, such as a template or the other files of a batch.
    protected: FileSet = field(default_factory=FileSet)

    # For an export.
    reasons: Reasons = field(default_factory=Reasons)
    converts: bool = False
    fit: Fit | None = None
    averaged: tuple[AveragedSource, ...] = ()
    # The name that shards have as a whole.
    sharded_as: Path | None = None

    # For saved edits.
    edited: Edited | None = None
    # In the copy of a folder: where each link leads, and the mode of each folder.
    links: Mapping[Path, Path] = field(default_factory=dict)
    folder_modes: Mapping[Path, int] = field(default_factory=dict)
    # The files of another run that are in the copy's way.
    superseded: tuple[Path, ...] = ()

    def protecting(self, files: FileSet) -> Plan:
        """The same plan, which must not replace these either."""
        return replace(self, protected=self.protected.union(files))

    def with_by_product(self, other: Plan) -> Plan:
        """The same plan, which writes a recipe or the like too."""
        return replace(self, files=[*self.files, *other.files])

    def with_remarks(self, warnings: Iterable[str], notes: Iterable[str] = ()) -> Plan:
        return replace(self, warnings=[*self.warnings, *warnings], notes=[*self.notes, *notes])

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def lost(self) -> tuple[str, ...]:
        return self.source.lost if self.source else ()

    @property
    def scatters(self) -> bool:
        """Whether it saves edits into the files of ranks, which hold pieces and not whole tensors."""
        return self.edited is not None and self.edited.checkpoint.is_gathered

    @property
    def tensor_count(self) -> int:
        if self.source and self.scatters:
            return len(self.source.tensors)
        return sum(len(file.index.tensors) for file in self.files)

    @cached_property
    def rows(self) -> list[PlanRow]:
        """A row for each tensor written and each left out. Those that need a decision come first."""
        return plan_rows(self.source, self.files, self.reasons) if self.source else []

    @cached_property
    def questions(self) -> dict[str, Decision]:
        """The layers that a conversion cannot settle by itself."""
        decisions = self.reasons.decisions.values()
        return {layer: decision for layer, decision in decisions if decision.certainty == "open"}

    @property
    def is_blocked(self) -> bool:
        """Whether it waits for answers, and cannot be written yet."""
        return bool(self.questions or (self.fit and self.fit.questions))

    def require_answers(self) -> None:
        if self.fit:
            self.fit.require_answers()
        if self.questions:
            raise Refused(_as_message(self.questions))


def _as_message(questions: dict[str, Decision]) -> str:
    heading = tr_count(
        "{count:,} layer cannot be converted without your decision:",
        "{count:,} layers cannot be converted without your decision:",
        len(questions),
    )
    lines = [_question(*question) for question in list(questions.items())[:_QUESTIONS_LISTED]]
    if len(questions) > _QUESTIONS_LISTED:
        lines.append(tr("and {count:,} more", count=len(questions) - _QUESTIONS_LISTED))
    advice = tr(
        "A glob covers many, and {like} takes the answers from a checkpoint of the target model.",
        like=Remedy("like", blank="FILE"),
    )
    return joined("\n", [joined("\n  ", [heading, *lines]), advice])


def _question(layer: str, decision: Decision) -> str:
    return tr(
        "{weight}: {reason}. Choose {answers}",
        weight=f"{layer}.weight" if layer else "weight",
        reason=decision.reason,
        answers=either(Remedy("layer", {layer or "weight": kind}) for kind in decision.choices),
    )


def plan_bytes(content: bytes, path: Path, inputs: Iterable[Input] = ()) -> Plan:
    """A report or a picture is saved as safely as a checkpoint, and never over one of its `inputs`."""
    return Plan(None, [OutputFile(path, COPY, MemorySource(content), made_from=files_of(inputs))])
