"""Chooses the model of an export that takes only one, and says what that leaves behind."""

from collections.abc import Sequence

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import clauses, sentences, tr, tr_count
from explorer.core.remedies import Remedy
from explorer.core.tree import is_within
from explorer.formats.registry import spec_of
from explorer.output.planning.rows import DROPPED
from explorer.output.stages.left_out import LEFT_OUT_NAMED, paths_outside
from explorer.output.stages.select.edits import DroppedPaths
from explorer.output.stages.state import ExportState
from explorer.training.weights.discovery import as_state_dict, remarks_on_weights, state_dicts
from explorer.training.weights.kinds import KIND_LABELS, Kind, weight_kinds
from explorer.training.weights.state_dict import StateDict


def choose_model(checkpoint: Checkpoint, pick: str | None, dropped: DroppedPaths) -> StateDict:
    models = [model for model in state_dicts(checkpoint) if not dropped.covers(model.path)]
    if pick is not None:
        models = _picked(checkpoint, pick, models)
    if len(models) > 1:
        raise _which_model(checkpoint, models)
    if not models:
        raise Refused(
            tr(
                "{place} holds no model weights, so the output would have no tensors.",
                place=checkpoint.name if pick is None else pick,
            )
        )
    if custom := list(dict.fromkeys(models[0].custom)):
        raise Refused(
            tr(
                "The model has layers whose weights only their own code can name: {classes}. Save its "
                "state_dict() in Python, or export the whole checkpoint.",
                classes=text.some(custom),
            )
        )
    return models[0]


def _picked(checkpoint: Checkpoint, pick: str, models: list[StateDict]) -> list[StateDict]:
    """The model at `pick`, or else those inside it, or else whatever tensors it holds."""
    value, path = checkpoint[pick], pick.strip("/")
    for model in models:
        if model.holder is value:
            return [model]
    if inside := [model for model in models if is_within(model.path, path)]:
        return inside
    found = as_state_dict(path, value)
    return [found] if found else []


def _which_model(checkpoint: Checkpoint, models: list[StateDict]) -> ChoiceNeeded:
    described = [_described(model, weight_kinds(checkpoint).get(model.path)) for model in models]
    question = tr(
        "{file} holds {count} sets of weights: {models}.",
        file=checkpoint.name,
        count=len(models),
        models=clauses(described),
    )
    answers = [Remedy("pick", model.path or "/") for model in models]
    return ChoiceNeeded(sentences(question, *remarks_on_weights(checkpoint)), "pick", answers)


def _described(model: StateDict, kind: Kind | None) -> str:
    size = tr_count("{count:,} tensor", "{count:,} tensors", len(model.entries))
    facts = text.listed([KIND_LABELS[kind], size]) if kind else size
    # TRANSLATORS: the facts are such as "averaged, 12 tensors".
    return tr("{path} ({facts})", path=model.path or "/", facts=facts)


def account_for_the_rest(
    export: ExportState,
    checkpoint: Checkpoint,
    model: StateDict,
    dropped: DroppedPaths,
    also_kept: Sequence[str] = (),
) -> ExportState:
    """Names what is left out besides what the user dropped. With `weights_only` that is no warning."""
    export = export.with_default_omission(tr("not part of the weights"))
    export = export.with_omissions(dict.fromkeys(model.tensors.values(), DROPPED))
    export = export.with_warnings(*model.doubts, *remarks_on_weights(checkpoint))
    if model.path == spec_of(checkpoint.format).constants_path:
        export = export.with_warnings(
            tr(
                "These are the program's constants, numbered as it uses them. Freezing takes the names from "
                "a model's weights, so they will not load into it: export the model from before it was "
                "frozen."
            )
        )
    kept = [model.path] if model.is_module else list(map(model.path_of, model.entries))
    others = [
        path for path in paths_outside(checkpoint.root, [*kept, *also_kept]) if not dropped.covers(path)
    ]
    if not others:
        return export
    paths = text.some(others, LEFT_OUT_NAMED)
    if export.options.weights_only:
        return export.with_notes(tr("Left out: {paths}.", paths=paths))
    return export.with_warnings(
        tr("Left out, as {format} has no place for it: {paths}.", format=export.target.title, paths=paths)
    )
