"""The stage that fits a tree's weights, or clean weights, to a template of their own framework."""

from dataclasses import replace
from typing import Any

from explorer.convert.fitting.copies import fitted_copy
from explorer.convert.fitting.fit import fit_in_layout
from explorer.convert.fitting.fitted import FittedWeights
from explorer.convert.fitting.same_names import has_same_shapes
from explorer.core import text, tree
from explorer.core.derived import Packed
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.objects import Ordered
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor, Traits
from explorer.edits.casting import CAST_TYPES
from explorer.formats.metadata_keys import ROUND_TRIP_KEY
from explorer.output.planning.rows import LayerDecision
from explorer.output.stages.as_read import model_as_read
from explorer.output.stages.fit.outcome import with_fit
from explorer.output.stages.fit.sides import fit_choices, source_side, target_side
from explorer.output.stages.select.edits import cast_weights
from explorer.output.stages.state import ExportState, Route
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.name_table import has_name_table, is_name_table, set_name_table
from explorer.training.weights.state_dict import StateDict


def fit_to_template(export: ExportState) -> ExportState:
    assert export.template is not None
    models = state_dicts(export.output_as_checkpoint())
    is_flat_tree = export.route is Route.TREE and export.template.is_flat_tree
    if not models or is_flat_tree or export.is_whole_pipeline:
        return export
    model, fitted = _best_fit(export, sorted(models, key=lambda one: one.is_average))
    _require_fittable(export, model, fitted)
    tensors = _cast(export, fitted, fitted.weights.tensors)
    export = with_fit(export, fitted, tensors).with_notes(*fitted.weights.notes)
    if fitted.found or _needs_reordering(model, fitted):
        export = _with_new_weights(export, models, model, fitted, tensors)
    return export


def _best_fit(export: ExportState, models: list[StateDict]) -> tuple[StateDict, FittedWeights]:
    """A checkpoint may hold other models too, such as a discriminator."""
    assert export.template is not None
    same = [model for model in models if has_same_shapes(model.tensors, export.template.model)]
    fits: list[tuple[StateDict, FittedWeights]] = []
    refusals = []
    for model in same[:1] or models:
        if not any(fitted_copy(model, fitted) for _, fitted in fits):
            try:
                fits.append((model, fitted_to_template(export, model)))
            except Refused as refusal:
                refusals.append(refusal.with_traceback(None))
    if not fits:
        raise refusals[0]
    least = min(_distance(fitted) for _, fitted in fits)
    best = [(model, fitted) for model, fitted in fits if _distance(fitted) == least]
    if len(best) > 1:
        question = tr(
            "{paths} fit the model in {template} equally well.",
            paths=text.some([model.path or "/" for model, _ in best]),
            template=export.template.name,
        )
        raise ChoiceNeeded(question, "pick", [Remedy("pick", model.path or "/") for model, _ in best])
    return best[0]


def fitted_to_template(export: ExportState, model: StateDict) -> FittedWeights:
    assert export.template is not None
    is_paddle, original = export.layouts.output == "paddle", model_as_read(export.source, model)
    path = original.path if original else ""
    source = source_side(export.source, path, model, is_paddle, given_names=export.options.rename.values())
    target = target_side(export.template, model, is_paddle, export.options)
    return fit_in_layout(source, target, fit_choices(export.options))


def _distance(fitted: FittedWeights) -> tuple[int, int]:
    return len(fitted.gaps), len(fitted.weights.dropped)


def _require_fittable(export: ExportState, model: StateDict, fitted: FittedWeights) -> None:
    wanted = fitted.target.weights
    if fitted.found and model.custom:
        raise Refused(
            tr(
                "The model has layers whose weights only their own code can name: {classes}. Save its "
                "state_dict() in Python, and fit that.",
                classes=text.some(model.custom),
            )
        )
    if model.quantized and not wanted.quantized and fitted.found:
        question = tr(
            "{file} holds quantized weights, and the model in {template} takes plain values.",
            file=export.source.name,
            template=fitted.target.name,
        )
        dtypes = [
            name for name in CAST_TYPES if any(one.dtype.name == name for one in wanted.tensors.values())
        ]
        raise ChoiceNeeded(question, "dtype", [Remedy("dtype", name) for name in dtypes or ["float32"]])
    if wanted.quantized and not model.quantized and fitted.found:
        raise Refused(
            tr(
                "The model in {template} is quantized, and an export does not quantize. Give a template of "
                "the unquantized model.",
                template=fitted.target.name,
            )
        )


def _cast(export: ExportState, fitted: FittedWeights, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The source's own weights are cast already."""
    filled = {
        key: tensors[key]
        for key, gap in fitted.gaps.items()
        if gap in ("template", "overlap") and key in tensors
    }
    return tensors | cast_weights(filled, export.options.dtype)


def _needs_reordering(model: StateDict, fitted: FittedWeights) -> bool:
    is_evidence = fitted.target.keeps_order and not model.is_module
    return is_evidence and list(model.tensors) != list(fitted.weights.tensors)


def _with_new_weights(
    export: ExportState,
    models: list[StateDict],
    model: StateDict,
    fitted: FittedWeights,
    tensors: dict[str, Tensor],
) -> ExportState:
    holders = {
        id(model.holder): _holder(export, model, fitted, tensors | _module_states(export, model, fitted))
    }
    for other in models:
        if other is not model and (copy := fitted_copy(other, fitted)):
            holders[id(other.holder)] = _holder(export, other, fitted, _cast(export, fitted, copy))
    export = export.with_root(tree.clone(export.file.root, lambda value: holders.get(id(value))))
    if fitted.found is None:
        return export
    export = export.with_decisions(
        {
            tensors[mapping.target]: LayerDecision(mapping.layer.name, mapping.decision)
            for mapping in fitted.weights.mappings
        }
    )
    # What an earlier conversion noted goes by names that are gone.
    metadata = {key: value for key, value in export.file.metadata.items() if key != ROUND_TRIP_KEY}
    export = export.with_file(replace(export.file, metadata=metadata))
    kept = set(_state_sources(model, fitted).values())
    if states := [key for key in model.entries if key not in model.tensors and key not in kept]:
        export = export.with_warnings(
            tr("Left out, as they are not tensors: {keys}.", keys=text.some(states))
        )
    return _with_remarks_on_models(export, models, set(holders))


def _module_states(export: ExportState, model: StateDict, fitted: FittedWeights) -> dict[str, Any]:
    """The values besides tensors that the template's modules save. A strict load wants them too."""
    wanted = fitted.target.weights
    states = {key: value for key, value in wanted.entries.items() if key not in wanted.tensors}
    own = {key: model.entries[old] for key, old in _state_sources(model, fitted).items()}
    return states | own if export.options.missing == "template" else own


def _state_sources(model: StateDict, fitted: FittedWeights) -> dict[str, str]:
    """The source's key for each of those values. It moves with the weights of its module."""
    wanted = fitted.target.weights
    keys = [key for key in wanted.entries if key not in wanted.tensors]
    copied = (one for one in fitted.weights.mappings if keys and len(one.sources) == 1)
    modules = {_module_of(one.target): _module_of(one.sources[0]) for one in copied}
    sources = {}
    for key in keys:
        module = _module_of(key)
        if (old := modules.get(module, module) + key.removeprefix(module)) in model.entries:
            sources[key] = old
    return sources


def _module_of(key: str) -> str:
    """With its last dot."""
    return key[: key.rfind(".") + 1]


def _holder(export: ExportState, old: StateDict, fitted: FittedWeights, entries: dict[str, Any]) -> Any:
    """The dict that takes the place of `old`. What lay beside its weights stays."""
    wanted = fitted.target.weights
    beside = {} if old.is_module else old.fields
    kept = {key: value for key, value in beside.items() if key not in old.entries and not is_name_table(key)}
    if fitted.found is None:
        # Only the order changes.
        reordered = type(old.holder)(entries | old.fields | entries)
        if isinstance(reordered, Ordered):
            reordered.state = old.holder.state
        return reordered
    if export.target.framework != "paddle":
        holder = Ordered(entries | kept)
        if wanted.metadata is not None and entries.keys() <= wanted.entries.keys():
            holder.state = {"_metadata": wanted.metadata}
        return holder
    names = {key: name for key, name in wanted.paddle_names.items() if key in entries}
    if old.path and not has_name_table(old.holder):
        # Below the top level, paddle.save keeps the name with each tensor.
        named = {key: Packed(entries[key], traits=Traits(paddle_name=name)) for key, name in names.items()}
        return entries | named | kept
    plain = {
        key: Packed(value) if isinstance(value, Tensor) else value for key, value in entries.items()
    } | kept
    if names:
        set_name_table(plain, names)
    return plain


def _with_remarks_on_models(export: ExportState, models: list[StateDict], replaced: set[int]) -> ExportState:
    done = [model for model in models if id(model.holder) in replaced]
    if len(done) > 1:
        paths = text.some([model.path or "/" for model in done])
        export = export.with_notes(tr("These sets of weights were fitted alike: {paths}.", paths=paths))
    if others := [model.path or "/" for model in models if model not in done]:
        note = tr(
            "These are another model's weights, and stay as they are: {paths}.", paths=text.some(others)
        )
        export = export.with_notes(note)
    if any(model.is_module for model in done):
        export = export.with_warnings(
            tr(
                "The pickled model is written as a state_dict, since its class would not take the new "
                "weights."
            ),
            *(doubt for model in done for doubt in model.doubts),
        )
    return export
