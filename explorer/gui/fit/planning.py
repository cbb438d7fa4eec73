"""What the dialog has done on a worker: opening the target, and planning."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError, Refused
from explorer.core.paths import PathLike
from explorer.core.progress import Progress
from explorer.core.speed import paused_gc
from explorer.formats.registry import export_targets
from explorer.gui.export.destination import Outlook, outlook_of, without_frames
from explorer.gui.export.source_facts import format_of
from explorer.gui.fit.outline import Outline, outline_of
from explorer.output.export import plan_export
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import Plan
from explorer.output.stages.template import Template, read_template
from explorer.training.files.companions import with_companions
from explorer.training.optimizers.discovery import optimizers


class TargetModel(NamedTuple):
    """It stays open, so that an answer does not read it again."""

    like: PathLike
    template: Template
    source_has_optimizer: bool


class Planned(NamedTuple):
    # With a problem, it is only for showing.
    plan: Plan
    outlook: Outlook
    outline: Outline | None
    # What keeps weights that do fit from being written: their optimizer.
    problem: CheckpointError | None


def open_target(like: PathLike, source: Checkpoint) -> TargetModel:
    template = read_template(like, keep_values=True)
    return TargetModel(like, template, bool(optimizers(with_companions(source))))


def suited(
    options: ExportOptions, target: TargetModel, source: Checkpoint, keeps_format: bool
) -> ExportOptions:
    """With the target's own format, or its framework's if only that can hold the optimizer."""
    targets, layout = export_targets(), target.template.layout
    to = format_of(target.template.checkpoint)
    if keeps_format and options.to in targets and targets[options.to].framework in (None, layout):
        return options
    if targets[to].holds == "tree":
        return replace(options, to=to)
    if target.source_has_optimizer and not options.weights_only:
        return replace(options, to=layout or source.format.framework or "torch")
    return replace(options, to=to, weights_only=True)


def plan_fit(
    source: Checkpoint, out: Path, options: ExportOptions, target: TargetModel, progress: Progress
) -> Planned:
    problem: CheckpointError | None = None
    try:
        plan = plan_export([source], out, options, template=target.template)
    except Refused as refusal:
        without_optimizer = _plan_weights_alone(source, out, options, target)
        if without_optimizer is None:
            raise
        plan, problem = without_optimizer, without_frames(refusal)
    progress.check()
    with paused_gc():
        outline = outline_of(plan.fit) if plan.fit else None
    return Planned(plan, outlook_of(plan), outline, problem)


def _plan_weights_alone(
    source: Checkpoint, out: Path, options: ExportOptions, target: TargetModel
) -> Plan | None:
    """So that the matches can be shown where it is the optimizer that was refused."""
    if options.weights_only or not target.source_has_optimizer:
        return None
    try:
        return plan_export([source], out, replace(options, weights_only=True), template=target.template)
    except Refused:
        return None
