"""Converts a checkpoint to the other framework, and arranges the result in that framework's files."""

from dataclasses import replace
from typing import Any

from explorer.convert.optimizers.converted import ConvertedOptimizer
from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.compare import Change
from explorer.core.messages import tr
from explorer.core.objects import Ordered, fields_of
from explorer.core.tensor import Tensor
from explorer.formats.folders.paddle import nlp_files
from explorer.formats.metadata_keys import ROUND_TRIP_KEY
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX, WEIGHTS_SUFFIX
from explorer.output.planning.output_file import OutputFile
from explorer.output.planning.rows import LayerDecision
from explorer.output.stages.check.source import require_readable
from explorer.output.stages.comparing_code import has_every_key
from explorer.output.stages.convert.converted import ConvertedModel
from explorer.output.stages.convert.job import ConversionJob, conversion_job
from explorer.output.stages.convert.loading_code import paddle_code, torch_code
from explorer.output.stages.convert.model import IN_ANOTHER_FORM, convert_model
from explorer.output.stages.convert.optimizer import OPTIMIZER_KIND, kept_schedulers
from explorer.output.stages.fit.outcome import with_fit
from explorer.output.stages.select.model import account_for_the_rest
from explorer.output.stages.select.set_values import require_written, with_values
from explorer.output.stages.state import ExportState
from explorer.training.files.companions import with_companions
from explorer.training.trainers import trainer_of
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.name_table import set_name_table
from explorer.training.weights.state_dict import StateDict

_AVERAGE_KEY = "model_ema"


def convert_checkpoint(export: ExportState) -> ExportState:
    job, changes = _job_and_changes(export)
    model = convert_model(job)
    export = replace(export, listed=job.checkpoint).with_notes(*model.notes).with_warnings(*model.warnings)
    converted = _optimizer_and_schedulers(job, model)
    if not (model.fitted and model.fitted.questions):
        export = _check_changes(export, changes, converted)

    metadata = {key: value for key, value in export.file.metadata.items() if key != ROUND_TRIP_KEY}
    metadata |= model.weights.round_trip.as_metadata()
    export = export.with_file(replace(export.file, metadata=metadata))
    if export.target.framework == "paddle":
        export = _as_paddle_files(export, model)
    elif model.optimizer:
        plain_values = _plain_values(job)
        values = dict(plain_values.values()) | trainer_of(job.checkpoint).metrics
        if job.average:
            export, values[_AVERAGE_KEY] = _with_average(export, job, job.average)
            converted.append(job.average.path)
        export = _as_torch_checkpoint(export, model, model.optimizer, values)
        converted += [
            *plain_values,
            *(name for name, part in job.checkpoint.parts.items() if not part.tensors),
        ]
    else:
        export = export.with_root(Ordered(model.tensors))

    export = export.with_decisions(_decisions(model))
    export = account_for_the_rest(export, job.checkpoint, job.model, job.dropped, also_kept=converted)
    export = _explain_omissions(export, job.checkpoint, model)
    return with_fit(export, model.fitted, model.tensors) if model.fitted else export


def _job_and_changes(export: ExportState) -> tuple[ConversionJob, list[Change]]:
    """For Paddle the option `set` edits the source first. For torch it gives what the source does not say."""
    source, options = export.checkpoint, export.options
    to_paddle = export.layouts.output == "paddle"
    with_optimizer = not options.weights_only and export.target.holds == "tree"
    whole = with_companions(source) if with_optimizer or not state_dicts(source) else source
    if with_optimizer:
        require_readable(whole, options)
    is_named_file = whole.parts and not source.parts and state_dicts(source)
    if is_named_file and options.pick not in whole.parts:
        options = replace(options, pick=tree.join(source.name, options.pick or "").rstrip("/"))
    changes: list[Change] = []
    if to_paddle and (values := {key: value for key, value in options.set.items() if key != OPTIMIZER_KIND}):
        whole, changes, _ = with_values(whole, values)
        options = replace(
            options, set={key: value for key, value in options.set.items() if key not in values}
        )
    job = conversion_job(
        whole,
        options,
        template=export.template,
        to_paddle=to_paddle,
        with_optimizer=with_optimizer,
        is_picked=export.options.pick is not None,
    )
    return job, changes


def _with_average(export: ExportState, job: ConversionJob, average: StateDict) -> tuple[ExportState, Ordered]:
    converted = convert_model(
        job._replace(model=average, with_optimizer=False, options=replace(job.options, set={}))
    )
    note = tr(
        "The optimizer trains the raw weights in {raw}, so those are the model. Their average in {averaged} "
        "is under {key}.",
        raw=job.model.path,
        averaged=average.path,
        key=_AVERAGE_KEY,
    )
    return export.with_notes(note).with_decisions(_decisions(converted)), Ordered(converted.tensors)


def _optimizer_and_schedulers(job: ConversionJob, model: ConvertedModel) -> list[str]:
    """The paths of those that are converted, with the optimizer's first."""
    if model.match is None:
        return []
    schedulers = kept_schedulers(job, model.match) if job.to_paddle else []
    return [model.match.optimizer.path, *(one.path for one in schedulers)]


def _check_changes(export: ExportState, changes: list[Change], converted: list[str]) -> ExportState:
    """Of a scheduler, Paddle keeps only the position and the rate that the optimizer has."""
    optimizer, schedulers = converted[:1], converted[1:]

    def lies_in(paths: list[str], change: Change) -> bool:
        return any(tree.is_within(change.path, path) for path in paths)

    sets_optimizer = any(lies_in(optimizer, change) for change in changes)

    def is_converted(change: Change) -> bool:
        if lies_in(schedulers, change):
            return sets_optimizer or change.path.endswith("/last_epoch")
        return lies_in(optimizer, change)

    require_written(changes, is_converted)
    if not sets_optimizer:
        return export
    return export.with_notes(
        tr("A .pdopt holds no settings, so what was set reaches Paddle through the code below.")
    )


def _as_paddle_files(export: ExportState, model: ConvertedModel) -> ExportState:
    root: dict[str, Any] = dict(model.tensors)
    set_name_table(root, model.paddle_names)
    if model.optimizer is None:
        return export.with_root(root)
    path = export.file.path
    if path.suffix.lower() == OPTIMIZER_SUFFIX:
        path = path.with_suffix(WEIGHTS_SUFFIX)
    weights = replace(export.file, path=path, root=root)
    state = OutputFile(
        path.with_suffix(OPTIMIZER_SUFFIX),
        export.target,
        model.optimizer.root,
        dict(model.optimizer.metadata),
    )
    code = paddle_code(weights.path, state.path, model.optimizer.code, model.paddle_names)
    return replace(export, files=(weights, state), code=code)


def _as_torch_checkpoint(
    export: ExportState, model: ConvertedModel, optimizer: ConvertedOptimizer, values: dict[str, Any]
) -> ExportState:
    root = values | {"model": Ordered(model.tensors), "optimizer": optimizer.root}
    is_strict = model.fitted is None or model.fitted.found is None or has_every_key(model.fitted)
    code = torch_code(export.file.path, optimizer.code, has_model=True, is_strict=is_strict)
    return replace(export, code=code).with_root(root)


def _plain_values(job: ConversionJob) -> dict[str, tuple[str, Any]]:
    """Those beside a Paddle model, such as the epoch, which torch's file can hold too. By path, with keys."""
    found = {}
    for name, part in (job.checkpoint.parts or {"": job.checkpoint}).items():
        # In torch's file, the position of Paddle's scheduler or loss scaler would pass for the run's own.
        fields = {} if name in (nlp_files.SCHEDULER, nlp_files.SCALER) else fields_of(part.root) or {}
        for key, value in fields.items():
            if type(value) in (int, float, str, bool) and not job.dropped.covers(tree.join(name, key)):
                found[tree.join(name, key)] = key, value
    return found


def _decisions(model: ConvertedModel) -> dict[Tensor, LayerDecision]:
    """A bias is the same whatever its layer turns out to be, so it waits for no decision."""
    return {
        model.tensors[mapping.target]: LayerDecision(mapping.layer.name, mapping.decision)
        for mapping in model.weights.mappings
        if mapping.decision.certainty != "open" or not mapping.target.endswith("bias")
    }


def _explain_omissions(export: ExportState, source: Checkpoint, model: ConvertedModel) -> ExportState:
    selected = model.selected.tensors
    reasons = {selected[key]: reason for key, reason in model.weights.dropped.items()}
    if model.masters:
        replaced = [selected[key] for key in model.masters]
        reasons |= dict.fromkeys(replaced, tr("its master weight takes its place"))
        export = export.with_notes(
            tr("The optimizer's float32 master weights take the place of the half-precision weights.")
        )
    if model.match:
        optimizer_path = model.match.optimizer.path
        state = [tensor for path, tensor in source.tensors if tree.is_within(path, optimizer_path)]
        reasons |= dict.fromkeys(state, IN_ANOTHER_FORM)
    if others := [key for key, value in model.selected.entries.items() if not isinstance(value, Tensor)]:
        export = export.with_warnings(
            tr("Left out, as they are not tensors: {keys}.", keys=text.some(others))
        )
    return export.with_omissions(reasons)
