"""Settles whose weight layout the source has and the output gets. Flat formats hold either."""

from dataclasses import replace

from explorer.convert.weights.layout import could_load_transposed, guess_layout, relative_layout
from explorer.core import text
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.formats.registry import spec_of
from explorer.output.options import FRAMEWORKS, ExportOptions
from explorer.output.stages.select.edits import renamer
from explorer.output.stages.state import ExportState, Route, WeightLayouts
from explorer.output.stages.template import Template
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import StateDict

_OTHER = {"torch": "paddle", "paddle": "torch"}
# Weights with none of these endings are the same in both layouts.
_LAYER_KEYS = ("weight", "weight_v", "weight_orig", "_mean", "scale", "weight_ih_l0", ".w_0")


def settle_layouts(export: ExportState) -> ExportState:
    """If the two differ, the export is a conversion."""
    source, output = _stated_layouts(export)
    if (source and output) or not (output or export.template):
        return _with_layouts(export, WeightLayouts(source, output or source))
    model = max(state_dicts(export.checkpoint), key=lambda one: len(one.entries), default=None)
    if model is None or not any(key.endswith(_LAYER_KEYS) for key in model.tensors):
        return _with_layouts(export, WeightLayouts(source or output, source or output))
    return _settle_by_weights(export, model, source, output)


def _with_layouts(export: ExportState, layouts: WeightLayouts) -> ExportState:
    route = export.route if layouts.source == layouts.output else Route.CONVERSION
    return replace(export, layouts=layouts, route=route)


def _stated_layouts(export: ExportState) -> WeightLayouts:
    """As the options, the formats and the template say."""
    options, target = export.options, export.target
    for given in (options.layout, options.from_layout):
        if given not in (None, *FRAMEWORKS):
            raise Refused(
                tr(
                    '"{typed}" is not a layout. They are: {names}.',
                    typed=given,
                    names=text.listed(FRAMEWORKS),
                )
            )
    if target.framework and options.layout not in (None, target.framework):
        raise Refused(
            tr(
                "A {format} file has its own framework's layout. {layout} is for safetensors and .npz.",
                format=target.title,
                layout=Remedy("layout"),
            )
        )
    return WeightLayouts(
        options.from_layout or export.checkpoint.format.framework,
        target.framework or options.layout or (export.template.layout if export.template else None),
    )


def _settle_by_weights(
    export: ExportState, model: StateDict, source: str | None, output: str | None
) -> ExportState:
    checkpoint, template = export.checkpoint, export.template
    if source is None and (guess := guess_layout(model)):
        source = guess.layout
        export = export.with_notes(
            tr(
                "{file} does not say whose layout it has; {key} shows {framework}'s.",
                file=checkpoint.name,
                key=guess.key,
                framework=source,
            )
        )
    if template and not (source and output):
        if settled := _by_template(WeightLayouts(source, output), model, export.options, template):
            return _with_layouts(export, settled)
        if source:
            raise _question(template.name, "layout")
    if source:
        return _with_layouts(export, WeightLayouts(source, output))
    if spec_of(checkpoint.format).is_usually_torch and output == "torch" and not could_load_transposed(model):
        return _with_layouts(export, WeightLayouts(output, output)).with_notes(
            tr(
                "{file} does not say whose layout it has, so its weights are copied as they are. If torch "
                "rejects their names or shapes, they are Paddle's: add {from_layout}.",
                file=checkpoint.name,
                from_layout=Remedy("from_layout", "paddle"),
            )
        )
    raise _question(checkpoint.name, "from_layout")


def _by_template(
    known: WeightLayouts, model: StateDict, options: ExportOptions, template: Template
) -> WeightLayouts | None:
    """The shapes show whether the two sides are laid out alike, so either side settles the other."""
    relation = relative_layout(model, renamer(options, strip_by_default=True), template.model)
    theirs = template.layout or known.output
    if relation == "other":
        if known.source:
            return WeightLayouts(known.source, _OTHER[known.source])
        return WeightLayouts(_OTHER[theirs], known.output) if theirs else None
    if relation == "same" or not _has_square_matrix(model):
        shared = known.source or theirs
        return WeightLayouts(shared, known.output or shared)
    return None


def _has_square_matrix(model: StateDict) -> bool:
    shapes = (tensor.shape for key, tensor in model.tensors.items() if key.endswith(_LAYER_KEYS))
    return any(len(shape) == 2 and shape[0] == shape[1] for shape in shapes)


def _question(name: str, option: str) -> ChoiceNeeded:
    question = tr("{file} does not show whether its weights are laid out for torch or for Paddle.", file=name)
    return ChoiceNeeded(question, option, [Remedy(option, layout) for layout in FRAMEWORKS])
