"""The value that the stages of an export hand on. A stage never changes it, but returns a new one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Flag, auto
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import Change
from explorer.core.paths import Location, as_location
from explorer.core.tensor import Tensor
from explorer.formats.spec import Target
from explorer.output.options import ExportOptions
from explorer.output.planning.inputs import Input, files_of
from explorer.output.planning.output_file import OutputFile
from explorer.output.planning.plan import AveragedSource, Plan
from explorer.output.planning.rows import LayerDecision, Reasons
from explorer.output.stages.template import Template

if TYPE_CHECKING:
    from explorer.output.planning.fit import Fit


class Averaging(NamedTuple):
    """How several sources become one."""

    # One for each source. They are divided by their sum.
    weights: tuple[float, ...]
    # Whether an adapter's factors may be averaged as they are, though that does not average its effects.
    average_factors: bool = False

    @property
    def shares(self) -> list[float]:
        total = math.fsum(self.weights)
        return [weight / total for weight in self.weights]


class ExportRequest(NamedTuple):
    sources: tuple[Checkpoint, ...]
    out: Path
    options: ExportOptions
    # The one that the options name, if the caller has read it already.
    template: Template | None = None
    # Without it there is one source.
    averaging: Averaging | None = None


class Route(Flag):
    """What the output is made of. Each export takes one route, which the preparing stages settle."""

    TENSOR = auto()
    TREE = auto()
    WEIGHTS = auto()
    # The weights, and perhaps their optimizer, in the other framework's layout.
    CONVERSION = auto()
    # Paddle's optimizer state for torch, with a template in place of its weights.
    OPTIMIZER_ALONE = auto()
    # The routes that can give an output to load into a model.
    MODEL = TREE | WEIGHTS | CONVERSION


class WeightLayouts(NamedTuple):
    """Whose layout each side has, torch's or Paddle's. None where that is not known and does not matter."""

    source: str | None = None
    output: str | None = None


@dataclass(frozen=True)
class ExportState:
    request: ExportRequest
    # The sources as one checkpoint, as they were read.
    source: Checkpoint
    # The source as the stages have renamed and edited it so far. Selecting or converting fills the first
    # file from it, and the stages after that work on the files.
    checkpoint: Checkpoint
    # The one whose tensors the plan lists as sources. A conversion adds the source's other half.
    listed: Checkpoint

    route: Route = Route.TREE
    layouts: WeightLayouts = WeightLayouts()  # noqa: RUF009 - it is immutable
    template: Template | None = None
    # Whether wrappers go because the template has none, though the request does not say so.
    strips_for_template: bool = False
    fit: Fit | None = None
    averaged: tuple[AveragedSource, ...] = ()
    # What the option `set` has changed in `checkpoint`.
    changes: tuple[Change, ...] = ()
    # From merged adapters: new values for the config of the model at each path, and their tokenizer's files.
    config_changes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    tokenizer: Mapping[str, Location] = field(default_factory=dict)
    # What they were read from.
    adapter_files: tuple[Input, ...] = ()

    # Empty until `choose_output`. The first is the file that was asked for.
    files: tuple[OutputFile, ...] = ()
    folder: Path | None = None
    sharded_as: Path | None = None
    # For a model folder: its configs and tokenizer files, and the rest as in a plan.
    side_files: tuple[OutputFile, ...] = ()
    superseded: tuple[Path, ...] = ()
    folder_modes: Mapping[Path, int] = field(default_factory=dict)

    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    code: str = ""
    reasons: Reasons = field(default_factory=Reasons)

    @property
    def options(self) -> ExportOptions:
        options = self.request.options
        return replace(options, strip_prefix=True) if self.strips_for_template else options

    @property
    def file(self) -> OutputFile:
        return self.files[0]

    @property
    def target(self) -> Target:
        return self.file.target

    @property
    def converts(self) -> bool:
        return self.route in Route.CONVERSION | Route.OPTIMIZER_ALONE

    @property
    def awaits_answers(self) -> bool:
        """Whether the fit has questions. The output is then not whole, and no further stage runs."""
        return bool(self.fit and self.fit.questions)

    @property
    def is_whole_pipeline(self) -> bool:
        """Any other model folder holds the weights of one model."""
        return self.options.model_folder and not self.options.weights_only

    def output_as_checkpoint(self) -> Checkpoint:
        """The first file, to look for models and optimizers in."""
        return replace(self.checkpoint, root=self.file.root, parts={})

    def with_root(self, root: Any) -> ExportState:
        return self.with_file(replace(self.file, root=root))

    def with_file(self, file: OutputFile) -> ExportState:
        """In place of the first."""
        return replace(self, files=(file, *self.files[1:]))

    def with_notes(self, *notes: str) -> ExportState:
        return replace(self, notes=self.notes + notes)

    def with_warnings(self, *warnings: str) -> ExportState:
        return replace(self, warnings=self.warnings + warnings)

    def with_decisions(self, decisions: Mapping[Tensor, LayerDecision]) -> ExportState:
        return replace(self, reasons=replace(self.reasons, decisions={**self.reasons.decisions, **decisions}))

    def with_omissions(self, omissions: Mapping[Tensor, str]) -> ExportState:
        """Says why these source tensors are left out, if they are. The last reason given counts."""
        return replace(self, reasons=replace(self.reasons, omissions={**self.reasons.omissions, **omissions}))

    def with_default_omission(self, reason: str) -> ExportState:
        return replace(self, reasons=replace(self.reasons, default_omission=reason))

    def as_plan(self) -> Plan:
        like = self.request.options.like
        needed: list[Input] = [as_location(like)] if like else []
        if self.template:
            needed.append(self.template.checkpoint)
        if self.request.averaging:
            needed += self.request.sources
        return Plan(
            self.listed,
            [*self.files, *self.side_files],
            folder=self.folder,
            notes=list(self.notes),
            warnings=list(self.warnings),
            code=self.code,
            protected=files_of([*needed, *self.adapter_files]),
            fit=self.fit,
            averaged=self.averaged,
            reasons=self.reasons,
            converts=self.converts,
            sharded_as=self.sharded_as,
            folder_modes=self.folder_modes,
            superseded=self.superseded,
        )


Stage = Callable[[ExportState], ExportState]


def with_template(*stages: Stage) -> Stage:
    """Runs `stages` in turn, for an export that has a template."""
    return _when(lambda export: export.template is not None, stages)


def only(routes: Route, *stages: Stage) -> Stage:
    """Runs `stages` in turn, for an export that is on one of `routes` when it gets here."""
    return _when(lambda export: export.route in routes, stages)


def in_turn(export: ExportState, stages: Iterable[Stage]) -> ExportState:
    for stage in stages:
        if not export.awaits_answers:
            export = stage(export)
    return export


def _when(applies: Callable[[ExportState], bool], stages: Iterable[Stage]) -> Stage:
    return lambda export: in_turn(export, stages) if applies(export) else export
