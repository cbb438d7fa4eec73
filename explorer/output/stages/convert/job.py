"""Settles what a conversion is to convert: which model, and whether with its optimizer."""

from typing import NamedTuple

from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.output.options import ExportOptions
from explorer.output.stages.select.edits import DroppedPaths, dropped_paths
from explorer.output.stages.select.model import choose_model
from explorer.output.stages.template import Template
from explorer.training.files.salvaged import lost_state
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.optimizers.paddle import MASTER_WEIGHTS, PADDLE_SCHEDULER
from explorer.training.weights.state_dict import StateDict


class ConversionJob(NamedTuple):
    # The source with its companions. All paths are its own.
    checkpoint: Checkpoint
    model: StateDict
    dropped: DroppedPaths
    options: ExportOptions
    template: Template | None
    to_paddle: bool
    with_optimizer: bool


def conversion_job(
    checkpoint: Checkpoint,
    options: ExportOptions,
    *,
    template: Template | None,
    to_paddle: bool,
    with_optimizer: bool,
) -> ConversionJob:
    dropped = dropped_paths(checkpoint, options)
    if with_optimizer:
        for optimizer in optimizers(checkpoint):
            if not dropped.covers(optimizer.path):
                _require_whole(optimizer, checkpoint, dropped)
    model = choose_model(checkpoint, options.pick, dropped)
    return ConversionJob(checkpoint, model, dropped, options, template, to_paddle, with_optimizer)


def _require_whole(optimizer: Optimizer, checkpoint: Checkpoint, dropped: DroppedPaths) -> None:
    if any(tree.is_within(path, optimizer.path) for path in lost_state(checkpoint)):
        question = tr("A part of the optimizer's state is lost, so it cannot be converted.")
        raise ChoiceNeeded(question, "weights_only", [Remedy("weights_only", True)])
    separable = [tree.join(optimizer.path, key) for key in (MASTER_WEIGHTS, PADDLE_SCHEDULER)]
    inside = [
        path for path in dropped.paths if tree.is_within(path, optimizer.path) and path not in separable
    ]
    if optimizer.path and inside:
        raise Refused(
            tr(
                "An optimizer is converted whole, so {paths} cannot be dropped from it. Drop {optimizer}, or "
                "the weights whose state should go.",
                paths=text.some(inside),
                optimizer=optimizer.path,
            )
        )
