"""Opens the template, and takes from it what the source lacks: its weights' names, or its weights."""

from dataclasses import replace

from explorer.convert.weights.internal_names import goes_by_internal_names
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import StoredTensor, Traits
from explorer.output.stages.state import ExportState, Route
from explorer.output.stages.template import SAME_SCRIPT, Template, closest_match, read_template
from explorer.training.files.companions import with_companions
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.wrappers import wrappers_in

FIT_OPTIONS = ("pair", "missing", "misshapen", "qkv", "rotary", "heads")


def refuse_idle_fit_options(export: ExportState) -> ExportState:
    options = export.options
    given = [Remedy(name) for name in FIT_OPTIONS if name in options.chosen()]
    if given and (options.like is None or export.route is Route.TENSOR):
        raise Refused(
            tr(
                "{option} says how to fit a model's weights to a template. Give one with {like}.",
                option=given[0],
                like=Remedy("like", blank="FILE"),
            )
        )
    return export


def open_template(export: ExportState) -> ExportState:
    options = export.options
    if options.like is None:
        return export
    gives_values = bool(options.missing or options.misshapen)
    template = export.request.template or read_template(options.like, keep_values=gives_values)
    export = replace(export, template=template)
    # In a flat file a whole tree's tensors are named by their paths, which no model loads.
    paths, pick = [model.path for model in state_dicts(export.checkpoint)], (options.pick or "").strip("/")
    is_nested = any(paths) and not (pick and any(f"/{path}".endswith(f"/{pick}") for path in paths))
    if (
        export.target.holds == "names"
        and is_nested
        and not export.is_whole_pipeline
        and not template.is_flat_tree
    ):
        return replace(export, route=Route.WEIGHTS)
    return export


def follow_template(export: ExportState) -> ExportState:
    template = export.template
    if template is None:
        return export
    named = _with_template_keys(export.checkpoint, template)
    if named:
        export = replace(export, checkpoint=named, listed=named).with_notes(
            tr(
                "The weights take their names from {template}, which is right if the same code built both.",
                template=template.name,
            )
        )
    if export.options.strip_prefix is None and _only_source_is_wrapped(export.checkpoint, template):
        export = replace(export, strips_for_template=True)
    if export.layouts.output is None or template.layout in (None, export.layouts.output):
        return export

    # A template of the other framework cannot be the target model, but may be the source's own.
    checkpoint = export.checkpoint
    if export.layouts.source == "paddle" and not state_dicts(with_companions(checkpoint)):
        return replace(export, route=Route.OPTIMIZER_ALONE)
    if named is None and not checkpoint.model_names and state_dicts(checkpoint):
        raise Refused(
            tr(
                "{template} is laid out for {template_layout}, but the output is for {output_layout}. Give a "
                "checkpoint of the target model as {like}.",
                template=template.name,
                template_layout=template.layout,
                output_layout=export.layouts.output,
                like=Remedy("like"),
            )
        )
    _require_same_model(checkpoint, template)
    return replace(export, template=None)


def _with_template_keys(checkpoint: Checkpoint, template: Template) -> Checkpoint | None:
    """Weights that go by internal names, under the model's own. None if there is nothing to take."""
    models, table = state_dicts(checkpoint), template.model.paddle_names
    if [model.path for model in models] != [""] or not table or goes_by_internal_names(template.model):
        return None
    if not goes_by_internal_names(models[0]):
        return None
    tensors, known = dict(models[0].tensors), set(table.values())
    if all(map(str.isdecimal, tensors)) and len(tensors) == len(known):
        # An inference model's tensors are saved in the order of their internal names.
        tensors = dict(zip(sorted(known), tensors.values(), strict=True))
    tensors = {
        name: tensor.with_traits(Traits(paddle_name=name)) if isinstance(tensor, StoredTensor) else tensor
        for name, tensor in tensors.items()
    }
    root = {key: tensors[name] for key, name in table.items() if name in tensors}
    root |= {name: tensor for name, tensor in tensors.items() if name not in known}
    return replace(checkpoint, root=root)


def _only_source_is_wrapped(checkpoint: Checkpoint, template: Template) -> bool:
    """Where `module` may be a real child, the template then shows that it is not."""
    keys = (key for model in state_dicts(checkpoint) for key in model.entries)
    return bool(wrappers_in(keys)) and not wrappers_in(template.model.entries)


def _require_same_model(checkpoint: Checkpoint, template: Template) -> None:
    match = closest_match(state_dicts(with_companions(checkpoint)), template)
    if match is None:
        raise Refused(
            tr(
                "{file} holds no weights to load into the model in {template}.",
                file=checkpoint.name,
                template=template.name,
            )
        )
    problem = tr("{file} does not fit the model in {template}.", file=checkpoint.name, template=template.name)
    match.require_exact(problem, SAME_SCRIPT)
