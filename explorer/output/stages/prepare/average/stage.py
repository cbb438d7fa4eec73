"""Puts the average of the sources in the place of one source's weights. The other stages export that."""

from collections.abc import Sequence
from dataclasses import replace

from explorer.core import text
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.run_names import distinct_names
from explorer.formats.quantized import dequantized
from explorer.formats.quantized.trees import as_unquantized
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import AveragedSource
from explorer.output.stages.check.source import require_whole_source
from explorer.output.stages.prepare.average.lining_up import layouts_of, lined_up
from explorer.output.stages.prepare.average.models import Model, Source, choose_models, doubts_about_kinds
from explorer.output.stages.prepare.average.weights import averaged_weights, with_weights
from explorer.output.stages.select.eval_weights import take_eval_weights
from explorer.output.stages.state import ExportState, in_turn
from explorer.output.stages.template import with_model_names
from explorer.output.targets import target_for, target_named_by
from explorer.training.weights.discovery import remarks_on_weights, state_dicts


def average(exports: Sequence[ExportState]) -> ExportState:
    """Takes each source as if it were exported alone."""
    request = exports[0].request
    names = distinct_names([export.source.path for export in exports])
    prepared = [_prepared(export, name) for export, name in zip(exports, names, strict=True)]
    sources = [Source(name, one.checkpoint) for name, one in zip(names, prepared, strict=True)]
    at = _base_among(exports)
    base = sources[at].checkpoint
    export = replace(exports[at], source=base)
    # A pipeline is averaged model by model.
    picks = [one.path for one in state_dicts(base)] if export.is_whole_pipeline else [request.options.pick]
    for pick in picks:
        models = choose_models(sources, replace(request.options, pick=pick))
        export = _with_average(export, models, at)
    notes = dict.fromkeys(note for one in (export, *prepared) for note in one.notes)
    warnings = dict.fromkeys(line for one in (export, *prepared) for line in one.warnings)
    return replace(
        export,
        # The later stages take the first for the source, and give its warnings themselves.
        request=export.request._replace(sources=(exports[at].source, *request.sources)),
        notes=tuple(notes),
        warnings=tuple(line for line in warnings if line not in prepared[at].warnings),
    )


def _prepared(export: ExportState, name: str) -> ExportState:
    """Checked, and with the values and names that its model has."""
    try:
        export = in_turn(export, (require_whole_source, take_eval_weights))
    except ChoiceNeeded:
        raise
    except Refused as error:
        raise Refused(tr("{file} cannot be averaged. {reason}", file=name, reason=error)) from None
    checkpoint = with_model_names(export.checkpoint)
    export = export.with_warnings(*remarks_on_weights(checkpoint))
    return replace(export, checkpoint=as_unquantized(checkpoint) if dequantized(checkpoint) else checkpoint)


def _base_among(exports: Sequence[ExportState]) -> int:
    """The source that gives the names, the metadata and the config: the first that needs no conversion."""
    wanted = _wanted_layout(exports[0])

    def merit(at: int) -> tuple[bool, bool]:
        has_config = exports[at].options.model_folder
        return has_config, wanted is not None and exports[at].source.format.framework == wanted

    return max(range(len(exports)), key=merit)


def _wanted_layout(export: ExportState) -> str | None:
    out, options = export.request.out, export.options
    target = target_for(out, options.to) if options.to else target_named_by(out)
    return (target.framework if target else None) or options.layout


def _with_average(export: ExportState, models: list[Model], at: int) -> ExportState:
    """The export's source is the base, with the models that have been averaged so far."""
    request, base = export.request, models[at]
    assert request.averaging is not None
    layouts = layouts_of(models, request.options)
    sources = [
        lined_up(base, model, layouts[at] if layout and layout != layouts[at] else None, request.options)
        for model, layout in zip(models, layouts, strict=True)
    ]
    converts = _wanted_layout(export) not in (None, layouts[at] or "torch")
    is_reworked = bool(converts or request.options.like or request.options.lora)
    averaged = averaged_weights(sources, base, request.averaging, request.options, is_reworked)
    old = next((one for one in state_dicts(export.source) if one.path == base.weights.path), base.weights)
    checkpoint = with_weights(export.source, old, averaged.holder)
    options = replace(request.options, eval_weights=False)
    if not export.is_whole_pipeline:
        options = replace(options, pick=base.weights.path or "/")
    if converted := [source.model.name for source in sources if source.is_converted]:
        options = _after_converting(options, layouts[at])
        export = export.with_notes(
            tr("Read in the layout and names of {base}: {files}.", base=base.name, files=text.some(converted))
        )
    doubts = (*doubts_about_kinds(models), *(doubt for model in models for doubt in model.weights.doubts))
    return replace(
        export.with_notes(*averaged.notes).with_warnings(*doubts, *averaged.warnings),
        request=request._replace(options=options),
        averaged=tuple(map(AveragedSource, [model.path for model in models], request.averaging.shares)),
        source=checkpoint,
        checkpoint=checkpoint,
        listed=checkpoint,
    )


def _after_converting(options: ExportOptions, layout: str | None) -> ExportOptions:
    """The answers about the sources' layouts have been used."""
    return replace(options, from_layout=layout, layer=options.layer if options.like else {})
