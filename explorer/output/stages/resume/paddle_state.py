"""Rebuilds a Paddle optimizer's state for the fitted model, in the output or in a .pdopt beside it."""

from dataclasses import replace
from typing import Any

from explorer.convert.optimizers.within_paddle import rebuild
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.edits.draft import Draft
from explorer.formats.paddle.specs import OPTIMIZER_SUFFIX
from explorer.output.planning.output_file import OutputFile
from explorer.output.stages.as_read import keys_as_read, model_as_read
from explorer.output.stages.check.source import require_readable
from explorer.output.stages.convert.loading_code import plain_paddle_code
from explorer.output.stages.encode.internal_names import require_internal_names
from explorer.output.stages.fit.outcome import with_fit
from explorer.output.stages.fit.same_layout import fitted_to_template
from explorer.output.stages.resume.omissions import with_state_explained
from explorer.output.stages.select.edits import renamer
from explorer.output.stages.state import ExportState
from explorer.training.files.companions import companions, with_companions
from explorer.training.optimizers.discovery import optimizers
from explorer.training.optimizers.paddle import PaddleOptimizer
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import StateDict


def follow_in_paddle(export: ExportState) -> ExportState:
    """The same model's state needs only other internal names, which a later stage gives it."""
    output = export.output_as_checkpoint()
    if export.fit is None:
        return _alone(export) if optimizers(output) and not state_dicts(output) else export
    fitted = export.fit.fitted
    model = model_as_read(export.source, fitted.source.weights)
    if model is None:
        return export
    if not optimizers(output):
        # The .pdopt could not be exported with the same options: it holds no weights to rename or drop.
        is_edited = export.options.rename or len(fitted.source.weights.tensors) < len(model.tensors)
        return _with_pdopt(export, model) if fitted.found or is_edited else export
    if fitted.found:
        export, root = _rebuilt(export, output, model)
        return export.with_root(root)
    return export


def _alone(export: ExportState) -> ExportState:
    """A .pdopt goes by the fit of the weights beside it."""
    models = sorted(state_dicts(with_companions(export.source)), key=lambda one: one.is_average)
    if not models:
        return export
    fitted = fitted_to_template(export, models[0])
    if fitted.found is None:
        return export
    export = with_fit(export, fitted, {})
    if export.awaits_answers:
        return export
    export, root = _rebuilt(export, export.output_as_checkpoint(), models[0])
    return export.with_root(root)


def _with_pdopt(export: ExportState, model: StateDict) -> ExportState:
    source = export.source
    if export.options.pick is not None or source.parts:
        return export
    require_readable(with_companions(source), export.options)
    for other in companions(source).opened:
        if other.path.suffix.lower() == OPTIMIZER_SUFFIX and optimizers(other):
            if model.is_average:
                note = tr(
                    "These weights are an average. {file} is fitted with the raw weights, which it trains.",
                    file=other.name,
                )
                return export.with_notes(note)
            export, root = _rebuilt(export, other, model)
            state = OutputFile(
                export.file.path.with_suffix(OPTIMIZER_SUFFIX), export.target, root, other.metadata
            )
            code = plain_paddle_code(export.file.path, state.path)
            return replace(export, files=(*export.files, state), listed=with_companions(source), code=code)
    return export


def _rebuilt(export: ExportState, holder: Checkpoint, model: StateDict) -> tuple[ExportState, Any]:
    """Also returns the new root for `holder`. `model` is as the source has it."""
    template = export.template
    assert template is not None
    assert export.fit is not None
    require_internal_names(template)
    weights, draft = export.fit.fitted.weights, Draft(holder)
    former = keys_as_read(model, weights.source, renamer(export.options, strip_by_default=False))
    for optimizer in optimizers(draft.checkpoint):
        if isinstance(optimizer, PaddleOptimizer):
            export = with_state_explained(export, optimizer)
            export = export.with_notes(*rebuild(draft, optimizer, model, weights, former, template.model))
    return export, draft.checkpoint.root
