"""Converts the optimizer of a model whose weights are converted."""

from collections.abc import Iterable
from dataclasses import replace

from explorer.convert.optimizers.compatibility import paddle_rule_for
from explorer.convert.optimizers.converted import ConvertedOptimizer
from explorer.convert.optimizers.grouping import script_groups
from explorer.convert.optimizers.matching import OptimizerMatch, note_on_inference
from explorer.convert.optimizers.numbering import make_internal_names
from explorer.convert.optimizers.recovery import recover_settings, scheduler_step
from explorer.convert.optimizers.refusals import no_equivalent
from explorer.convert.optimizers.to_paddle import optimizer_to_paddle
from explorer.convert.optimizers.to_torch import optimizer_to_torch
from explorer.convert.weights.conversion import ConvertedWeights
from explorer.convert.weights.internal_names import CONVERTED_SUFFIX
from explorer.core import text
from explorer.core.derived import Operation, origins
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX
from explorer.formats.values import number
from explorer.output.stages.convert.converted import ConvertedModel
from explorer.output.stages.convert.job import ConversionJob
from explorer.training.optimizers.paddle import PaddleOptimizer
from explorer.training.run.settings import TRAINING_ARGUMENTS, settings_in
from explorer.training.schedulers.base import Scheduler
from explorer.training.schedulers.discovery import driving
from explorer.training.trainers import trainer_of
from explorer.training.weights.wrappers import unwrapped

# The one key of the option `set` that says how to convert to Paddle, and is no edit of the source.
OPTIMIZER_KIND = "kind"


def with_optimizer(job: ConversionJob, model: ConvertedModel) -> ConvertedModel:
    """For Paddle it gets its internal names too, with or without an optimizer."""
    match = model.match
    model = _for_paddle(job, model) if job.to_paddle else _for_torch(job, model)
    if job.options.set and model.optimizer is None:
        raise Refused(
            tr(
                "No optimizer is being converted, so there is nothing to set {keys} on.",
                keys=text.some(list(job.options.set)),
            )
        )
    return _with_remarks_on_owners(job, match, model) if match else model


def kept_schedulers(job: ConversionJob, match: OptimizerMatch) -> list[Scheduler]:
    return [one for one in driving(job.checkpoint, match.optimizer) if not job.dropped.covers(one.path)]


def _with_optimizer(model: ConvertedModel, optimizer: ConvertedOptimizer) -> ConvertedModel:
    return _with_remarks(replace(model, optimizer=optimizer), optimizer.notes, optimizer.warnings)


def _with_remarks(
    model: ConvertedModel, notes: Iterable[str] = (), warnings: Iterable[str] = ()
) -> ConvertedModel:
    return replace(model, notes=(*model.notes, *notes), warnings=(*model.warnings, *warnings))


def _for_paddle(job: ConversionJob, model: ConvertedModel) -> ConvertedModel:
    names, match = _internal_names(job, model), model.match
    model = replace(model, paddle_names=names)
    if match is None:
        return model
    if untied := _untied_by_transposing(match, model.weights):
        warning = tr(
            "{keys} is tied in torch, but a Paddle Linear needs a transposed copy, so the two get the same "
            "state and then train apart. If your Paddle model multiplies by the tied weight itself, leave "
            "the copy out with {drop}.",
            keys=text.some(untied),
            drop=Remedy("drop"),
        )
        model = _with_remarks(model, warnings=[warning])
    if any(name.endswith(CONVERTED_SUFFIX) for name in names.values()):
        note = tr(
            "Paddle finds optimizer state by internal names such as linear_0.w_0, and the files do not show "
            "your model's. Load it with the code below, which goes by the weights' own names, or give a "
            ".pdparams that your script saved as {like}. Loaded any other way, the first step fails.",
            like=Remedy("like"),
        )
        model = _with_remarks(model, notes=[note])
    schedulers = kept_schedulers(job, match)
    last_epoch = number(schedulers[0].fields.get("last_epoch")) if schedulers else None
    kind = job.options.set.get(OPTIMIZER_KIND)
    rule = paddle_rule_for(match.optimizer, None if kind is None else str(kind))
    optimizer = optimizer_to_paddle(
        match,
        rule,
        model.weights,
        model.tensors,
        names,
        last_epoch,
        job.template.model if job.template else None,
    )
    return _with_optimizer(model, optimizer)


def _internal_names(job: ConversionJob, model: ConvertedModel) -> dict[str, str]:
    mappings = model.weights.mappings
    known = job.template.paddle_names if job.template else {}
    if all(unwrapped(mapping.target) in known for mapping in mappings):
        return {mapping.target: known[unwrapped(mapping.target)] for mapping in mappings}
    is_whole = len(model.selected.entries) == len(job.model.entries)
    trained = model.match.by_weight if model.match else None
    return make_internal_names(mappings, model.weights.tensors, trained, is_whole)


def _untied_by_transposing(match: OptimizerMatch, weights: ConvertedWeights) -> list[str]:
    """The transposed weights that share their optimizer state with a weight that is not transposed."""
    slots, transpose = match.by_weight, Operation("transpose")
    transposed = {key for key, tensor in weights.tensors.items() if transpose in origins(tensor)[1]}
    plain_slots = {
        id(slots[key])
        for mapping in weights.mappings
        for key in mapping.sources
        if key in slots and mapping.target not in transposed
    }
    return [
        mapping.target
        for mapping in weights.mappings
        if mapping.target in transposed
        and mapping.sources
        and id(slots.get(mapping.sources[0])) in plain_slots
    ]


def _for_torch(job: ConversionJob, model: ConvertedModel) -> ConvertedModel:
    match = model.match
    if match is None and not (job.with_optimizer and _has_empty_pdopt(job)):
        return model
    optimizer = match.optimizer if match else None
    saved = trainer_of(job.checkpoint).saved_optimizer(settings_in(job.checkpoint, TRAINING_ARGUMENTS))
    settings = recover_settings(optimizer, job.options.set, saved)
    step = scheduler_step(optimizer)
    if (
        isinstance(optimizer, PaddleOptimizer)
        and step is not None
        and not job.dropped.covers(optimizer.schedule_path)
    ):
        note = tr(
            "The scheduler was at step {step}. Paddle does not save which it is, so build it in the script.",
            step=step,
        )
        model = _with_remarks(model, notes=[note])
    template = job.template.model if job.template else None
    script = None
    # Another model has another script. For the same model, the groups are those that Paddle shows.
    if job.template and model.fitted and model.fitted.found:
        script = script_groups(job.template.checkpoint, job.template.model)
    return _with_optimizer(model, optimizer_to_torch(match, settings, model.weights, template, script))


def _has_empty_pdopt(job: ConversionJob) -> bool:
    """Plain SGD has no state, so its .pdopt holds nothing at all."""
    return any(
        name.lower().endswith(OPTIMIZER_SUFFIX) and not part.tensors and not job.dropped.covers(name)
        for name, part in job.checkpoint.parts.items()
    )


def _with_remarks_on_owners(
    job: ConversionJob, match: OptimizerMatch, model: ConvertedModel
) -> ConvertedModel:
    """On which weight each optimizer state goes to."""
    if job.template and (pairs := job.template.tied_apart(model.tensors)):
        raise no_equivalent(
            tr(
                "The template ties weights that each have an optimizer state of their own: {pairs}.",
                pairs=text.some(pairs),
            )
        )
    if match.inferred_from:
        model = _with_remarks(model, notes=[note_on_inference(match.inferred_from)])
    if match.trains_instead is not None:
        warning = tr(
            "The optimizer was training {trained}, not {model}. Its state goes to the weights of the same "
            "names.",
            trained=match.trains_instead or "/",
            model=job.model.path or "/",
        )
        model = _with_remarks(model, warnings=[warning])
    return model
