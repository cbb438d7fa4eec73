"""Settles what a conversion is to convert: which model, and whether with its optimizer."""

from typing import NamedTuple

from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.formats.paddle.specs import MASTER_WEIGHTS, PADDLE_SCHEDULER
from explorer.output.options import ExportOptions
from explorer.output.stages.select.edits import DroppedPaths, dropped_paths
from explorer.output.stages.select.model import choose_model
from explorer.output.stages.template import Template
from explorer.training.files.salvaged import lost_state
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.discovery import state_dicts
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
    # The moving average of `model`, where that is converted with it.
    average: StateDict | None = None


def conversion_job(
    checkpoint: Checkpoint,
    options: ExportOptions,
    *,
    template: Template | None,
    to_paddle: bool,
    with_optimizer: bool,
    is_picked: bool = True,
) -> ConversionJob:
    dropped = dropped_paths(checkpoint, options)
    converted = [one for one in optimizers(checkpoint) if with_optimizer and not dropped.covers(one.path)]
    for optimizer in converted:
        _require_whole(optimizer, checkpoint, dropped)
    pair = _raw_and_average(checkpoint, dropped) if converted and not to_paddle and not is_picked else None
    model, average = pair or (choose_model(checkpoint, options.pick, dropped), None)
    return ConversionJob(checkpoint, model, dropped, options, template, to_paddle, with_optimizer, average)


def _raw_and_average(checkpoint: Checkpoint, dropped: DroppedPaths) -> tuple[StateDict, StateDict] | None:
    """An optimizer belongs with the raw weights, also where the user named the file of their average."""
    models = [model for model in state_dicts(checkpoint) if not dropped.covers(model.path)]
    kinds = {model.averaged: model for model in models}
    return (kinds[False], kinds[True]) if len(models) == 2 and kinds.keys() == {True, False} else None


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
