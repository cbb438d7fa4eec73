"""Refuses an output that would not load strictly into the template's model."""

from collections.abc import Hashable, Iterator

from explorer.convert.fitting.folding import describe_difference
from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.output.stages.state import ExportState
from explorer.output.stages.template import Template, TemplateMatch, closest_match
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
    if export.options.missing == "skip" and match.missing:
        match = match._replace(missing=[])
    elif export.fit is None or export.fit.is_by_name:
        export = export.with_notes(_all_match(match, template, is_only_model=len(models) == 1))
    if match.wanted is not template.model.entries:
        wrappers = " ".join(wrappers_in(template.model.entries))
        export = export.with_notes(
            tr(
                "The template's names have wrappers ({wrappers}). Load into the model inside them.",
                wrappers=wrappers,
            )
        )
    match.require_exact(problem, _advice(models))
    export = export.with_warnings(*_on_dtypes(match))
    if pairs := template.tied_apart(match.model.tensors, _copies(export)):
        export = export.with_warnings(
            tr(
                "The template ties weights that the output holds apart, so only one of each pair will count: "
                "{pairs}.",
                pairs=text.some(pairs),
            )
        )
    return export


def _copies(export: ExportState) -> dict[Hashable, Hashable]:
    """Paddle stores a tied weight once for each of its names."""
    if export.fit is None or not (source := export.fit.fitted.source).is_paddle:
        return {}
    tensors = source.weights.tensors
    return {tensors[key].identity: tensors[first].identity for key, first in source.model.ties.items()}


def _advice(models: list[StateDict]) -> str:
    if any("/" in key for model in models for key in model.entries):
        return tr(
            "Its tensors are named by their paths. Add {weights_only} for the model's own names.",
            weights_only=Remedy("weights_only", True),
        )
    return tr(
        "Take what is missing from the template with {missing}, leave weights out with {drop}, or export "
        "without {like}.",
        missing=Remedy("missing", "template"),
        drop=Remedy("drop"),
        like=Remedy("like"),
    )


def _on_dtypes(match: TemplateMatch) -> Iterator[str]:
    """For Paddle, which would refuse them, the fit has asked."""
    differences = [
        describe_difference(key, ours.dtype.name, theirs.dtype.name)
        for key, ours in match.model.tensors.items()
        if isinstance(theirs := match.wanted[key], Tensor) and ours.dtype != theirs.dtype
    ]
    if differences:
        yield tr("torch will cast these as it loads them: {tensors}.", tensors=text.some(differences))


def _all_match(match: TemplateMatch, template: Template, is_only_model: bool) -> str:
    if is_only_model:
        return tr("The names and shapes all match those in {template}.", template=template.name)
    return tr(
        "The names and shapes of {path} all match those in {template}.",
        path=match.model.path or "/",
        template=template.name,
    )
