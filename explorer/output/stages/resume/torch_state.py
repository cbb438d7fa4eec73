"""Rebuilds each torch optimizer that trains the fitted model, and gives the code that loads it."""

from dataclasses import replace

from explorer.convert.fitting.fitted import FittedWeights
from explorer.convert.optimizers.arranging import Arrangement, arrange
from explorer.convert.optimizers.grouping import script_groups, warnings_on_loading
from explorer.convert.optimizers.matching import note_on_inference
from explorer.convert.optimizers.neighbours import Neighbour
from explorer.convert.optimizers.owners import Owners
from explorer.convert.optimizers.parameters import has_ties
from explorer.convert.optimizers.refusals import cannot_follow
from explorer.convert.optimizers.scripts import torch_code
from explorer.convert.optimizers.within_torch import rebuild
from explorer.core import text
from explorer.core.messages import tr
from explorer.core.shapes import Shape
from explorer.edits.draft import Draft
from explorer.edits.scripts.pytorch import is_torch_class
from explorer.output.stages.as_read import keys_as_read, model_as_read
from explorer.output.stages.comparing_code import has_every_key
from explorer.output.stages.convert import loading_code
from explorer.output.stages.resume.omissions import with_state_explained
from explorer.output.stages.select.edits import renamer
from explorer.output.stages.state import ExportState
from explorer.output.stages.subscripts import subscripts
from explorer.output.stages.template import Template, closest_match
from explorer.training.naming.names import namings
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.discovery import copied_optimizers, optimizers
from explorer.training.schedulers.discovery import driving
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped


def follow_in_torch(export: ExportState) -> ExportState:
    template, fitted = export.template, export.fit.fitted if export.fit else None
    if (
        template is None
        or fitted is None
        or not _may_have_changed(export, fitted)
        or not optimizers(export.source)
    ):
        return export
    draft = Draft(export.output_as_checkpoint())
    trainers = _trainers(export, draft, fitted)
    script = script_groups(template.checkpoint, template.model) if len(trainers) == 1 else None
    arranged = [
        (owners, arrangement)
        for owners in trainers
        if (arrangement := arrange(owners, template.model, script, _trained_elsewhere(owners, trainers)))
    ]
    if not arranged:
        return export
    for owners, arrangement in arranged:
        _require_one_model(owners)
        export = with_state_explained(export, owners.optimizer)
        notes, warnings = rebuild(draft, owners, arrangement)
        if owners.naming.is_inferred:
            notes.append(note_on_inference(owners.naming.evidence))
        if script:
            sizes = [len(members) for _, members in arrangement.groups]
            warnings += warnings_on_loading(script.optimizer, owners.optimizer.kind, sizes)
        export = export.with_notes(*notes).with_warnings(*warnings)
    export = export.with_root(draft.checkpoint.root)
    return replace(
        export, code="\n\n".join(filter(None, (_code(export, template, *one) for one in arranged)))
    )


def _may_have_changed(export: ExportState, fitted: FittedWeights) -> bool:
    """Weights that have the template's names may be in another order there, or be what was not dropped."""
    if fitted.found or export.options.drop or export.options.keep:
        return True
    is_reordered = list(fitted.source.weights.tensors) != list(fitted.weights.tensors)
    return is_reordered and fitted.target.keeps_order


def _trainers(export: ExportState, draft: Draft, fitted: FittedWeights) -> list[Owners]:
    """The output's optimizers that train the fitted model, or a copy of it that was fitted alike."""
    model = model_as_read(export.source, fitted.source.weights)
    if model is None:
        return []
    former = keys_as_read(model, fitted.source.weights, renamer(export.options, strip_by_default=False))
    copies, found = copied_optimizers(draft.checkpoint), []
    for optimizer in optimizers(draft.checkpoint):
        if optimizer.saves_groups and optimizer not in copies and (naming := _naming(export, optimizer)):
            trained = next(iter(_alike(naming.models, model)), model)
            spelled = {unwrapped(key): key for key in trained.tensors}
            own = (
                {key: spelled[unwrapped(old)] for key, old in former.items()}
                if trained is not model
                else former
            )
            found.append(Owners(optimizer, naming, trained, fitted.weights, own))
    return [owners for owners in found if owners.may_train_model]


def _naming(export: ExportState, optimizer: Optimizer) -> Naming | None:
    """As the source shows it. There the optimizer's path is longer, if a part of the source was picked."""
    picked = (export.options.pick or "").strip("/")
    path = "/".join(filter(None, (picked, optimizer.path)))
    named = {one.path: naming for one, naming in namings(export.source).items()}
    return named.get(path) or next((named[full] for full in named if full.partition("/")[2] == path), None)


def _alike(models: list[StateDict], model: StateDict) -> list[StateDict]:
    def shapes(one: StateDict) -> dict[str, Shape]:
        return {unwrapped(key): tensor.shape for key, tensor in one.tensors.items()}

    return [other for other in models if other is model or shapes(other) == shapes(model)]


def _require_one_model(owners: Owners) -> None:
    weights = (name.weight for name in owners.naming.names if name and name.weight)
    trained = _alike(list(dict.fromkeys(weight.model for weight in weights)), owners.model)
    if len(trained) > 1:
        raise cannot_follow(
            tr(
                "One optimizer trains several sets of weights that are all fitted: {paths}.",
                paths=text.some([one.path for one in trained]),
            )
        )


def _trained_elsewhere(owners: Owners, trainers: list[Owners]) -> list[Neighbour]:
    others = {
        key for other in trainers if other.model is owners.model for key in other.slots
    } - owners.slots.keys()
    weights = owners.weights
    return [
        Neighbour(one.target, weights.tensors[one.target].shape, None)
        for one in weights.mappings
        if not others.isdisjoint(one.sources)
    ]


def _code(export: ExportState, template: Template, owners: Owners, arrangement: Arrangement) -> str:
    """Empty unless the file has the name of every parameter."""
    output = export.output_as_checkpoint()
    optimizer = next(one for one in optimizers(output) if one.path == owners.optimizer.path)
    saved = subscripts(output.root, optimizer.path)
    if saved is None or not arrangement.is_named or optimizer.class_name:
        return ""
    match = closest_match(sorted(state_dicts(output), key=lambda one: one.is_average), template)
    model = subscripts(output.root, match.model.path) if match else None
    rate = optimizer.groups[0].lr
    building = torch_code(
        optimizer.kind if is_torch_class(optimizer) else None,
        {} if rate is None else {"lr": rate},
        has_ties(owners.weights, arrangement.parameters),
        f"saved{saved}",
    )
    schedulers = (subscripts(output.root, one.path) for one in driving(output, optimizer))
    return loading_code.torch_code(
        export.file.path,
        building,
        has_model=model is not None,
        model=model or "",
        optimizer=saved,
        schedulers=[place for place in schedulers if place],
        is_strict=export.fit is None or has_every_key(export.fit.fitted),
    )
