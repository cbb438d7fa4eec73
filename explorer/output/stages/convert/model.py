"""Converts one model to the other framework: its weights, and its optimizer if it has one."""

from explorer.convert.fitting.fit import fit_across
from explorer.convert.fitting.fitted import FittedWeights
from explorer.convert.optimizers.matching import match_optimizer
from explorer.convert.weights.conversion import ConvertedWeights, convert_weights
from explorer.convert.weights.model_layers import ModelLayers
from explorer.convert.weights.round_trip import RoundTripInfo
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.formats.pytorch.rebuild import is_special_tensor
from explorer.output.stages.convert.converted import ConvertedModel
from explorer.output.stages.convert.job import ConversionJob
from explorer.output.stages.convert.masters import master_weights
from explorer.output.stages.convert.optimizer import with_optimizer
from explorer.output.stages.fit.sides import fit_choices, source_side, target_side
from explorer.output.stages.select import edits
from explorer.training.weights.state_dict import StateDict

# Why a tensor of the source's optimizer is not in the output.
IN_ANOTHER_FORM = tr("the target keeps this in another form")


def convert_model(job: ConversionJob) -> ConvertedModel:
    selected = edits.edited_weights(job.checkpoint, job.model, job.options)
    _require_plain_tensors(selected)
    match = None
    if job.with_optimizer:
        match = match_optimizer(job.checkpoint, job.model, selected, job.dropped.covers)
    saved = {job.model.tensors[key]: master for key, master in master_weights(job, match).items()}
    masters = {key: saved[tensor] for key, tensor in selected.tensors.items() if tensor in saved}
    weights, fitted = _convert_weights(job, selected, masters)
    tensors = edits.cast_weights(weights.tensors, job.options.dtype)
    model = ConvertedModel(selected, weights, tensors, match, masters, fitted, notes=tuple(weights.notes))
    return model if fitted and fitted.questions else with_optimizer(job, model)


def _require_plain_tensors(weights: StateDict) -> None:
    if special := [key for key, value in weights.entries.items() if is_special_tensor(value)]:
        raise Refused(
            tr(
                "Tensors with a layout of their own cannot be converted: {keys}. Leave them out with {drop}.",
                keys=text.some(special),
                drop=Remedy("drop"),
            )
        )


def _convert_weights(
    job: ConversionJob, selected: StateDict, masters: dict[str, Tensor]
) -> tuple[ConvertedWeights, FittedWeights | None]:
    keys = edits.former_keys(job.model, selected, job.options)
    source = ModelLayers(
        selected, not job.to_paddle, job.checkpoint.classes, original=job.model, original_keys=keys
    )
    round_trip = RoundTripInfo.read(job.checkpoint.metadata_at(job.model.path))
    round_trip = round_trip.renamed(edits.renamer(job.options, strip_by_default=True))
    if job.template is None:
        return convert_weights(source, job.to_paddle, None, round_trip, job.options.layer, masters), None
    ours = source_side(
        job.checkpoint,
        job.model.path,
        selected,
        not job.to_paddle,
        lambda: source,
        job.options.rename.values(),
    )
    theirs = target_side(job.template, selected, job.to_paddle, job.options)
    fitted = fit_across(ours, theirs, fit_choices(job.options), round_trip, masters)
    return fitted.weights, fitted
