"""Refuses an output that would not load strictly into the template's model."""

from explorer.core import text
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.edits.casting import CAST_TYPES
from explorer.output.stages.state import ExportState
from explorer.output.stages.template import Template, TemplateMatch, closest_match, describe_difference
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import wrappers_in


def require_template_match(export: ExportState) -> ExportState:
    template = export.template
    if template is None:
        return export
    output = export.output_as_checkpoint()
    models = state_dicts(output)
    match = closest_match(models, template)
    if match is None:
        # Such state is matched with the template when it takes its internal names.
        if any(optimizer.keys_are_internal_names for optimizer in optimizers(output)):
            return export
        raise Refused(
            tr("The output holds no weights to load into the model in {template}.", template=template.name)
        )
    problem = tr("The output does not fit the model in {template}.", template=template.name)
    match.require_exact(problem, _advice(models))

    export = _check_dtypes(export, match, template)
    export = export.with_notes(*_notes(match, template, is_only_model=len(models) == 1))
    if pairs := template.tied_apart(match.model.tensors):
        export = export.with_warnings(
            tr(
                "The template ties weights that the output holds apart, so only one of each pair will count: "
                "{pairs}.",
                pairs=text.some(pairs),
            )
        )
    return export


def _advice(models: list[StateDict]) -> str:
    if any("/" in key for model in models for key in model.entries):
        return tr(
            "Its tensors are named by their paths. Add {weights_only} for the model's own names.",
            weights_only=Remedy("weights_only", True),
        )
    return tr(
        "Change names with {rename}, leave weights out with {drop}, or export without {like}.",
        rename=Remedy("rename"),
        drop=Remedy("drop"),
        like=Remedy("like"),
    )


def _check_dtypes(export: ExportState, match: TemplateMatch, template: Template) -> ExportState:
    """torch casts what it loads, but Paddle refuses another dtype."""
    differences, wanted = [], set()
    for key, ours in match.model.tensors.items():
        theirs = match.wanted[key]
        if isinstance(theirs, Tensor) and ours.dtype != theirs.dtype:
            differences.append(describe_difference(key, ours.dtype.name, theirs.dtype.name))
            wanted.add(theirs.dtype.name)
    if not differences:
        return export
    listed = text.some(differences)
    if export.layouts.output != "paddle":
        return export.with_warnings(tr("torch will cast these as it loads them: {tensors}.", tensors=listed))
    problem = tr(
        "Paddle would not load the output into the model in {template}: {tensors}.",
        template=template.name,
        tensors=listed,
    )
    floats = {one.dtype.name for one in template.model.tensors.values() if one.dtype.kind == "float"}
    if len(wanted) == 1 and wanted == floats and wanted.issubset(CAST_TYPES):
        raise ChoiceNeeded(problem, "dtype", [Remedy("dtype", name) for name in wanted])
    advice = tr("Give a template of the output's dtypes, or export without {like}.", like=Remedy("like"))
    raise Refused(sentences(problem, advice))


def _notes(match: TemplateMatch, template: Template, is_only_model: bool) -> list[str]:
    if is_only_model:
        matches = tr("The names and shapes all match those in {template}.", template=template.name)
    else:
        matches = tr(
            "The names and shapes of {path} all match those in {template}.",
            path=match.model.path or "/",
            template=template.name,
        )
    if match.wanted is template.model.entries:
        return [matches]
    wrappers = " ".join(wrappers_in(template.model.entries))
    return [
        matches,
        tr(
            "The template's names have wrappers ({wrappers}). Load into the model inside them.",
            wrappers=wrappers,
        ),
    ]
