"""The checkpoint that --like names, and whether an output would load into its model."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from explorer.convert.weights.layout import guess_layout
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.paths import as_location
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.edits.casting import CAST_TYPES
from explorer.formats.folders import layouts
from explorer.output.planning.plan import Plan
from explorer.output.stages.clean import with_model_names
from explorer.training.companions import with_companions
from explorer.training.weights.finding import state_dicts
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped, wrappers_in

_NAMED = 8


class Template(NamedTuple):
    """Its files are closed: only names, shapes and dtypes are taken from it."""

    checkpoint: Checkpoint
    model: StateDict
    layout: str | None

    @property
    def name(self) -> str:
        return self.checkpoint.name

    @property
    def paddle_names(self) -> dict[str, str]:
        return {unwrapped(key): name for key, name in self.model.paddle_names.items()}

    def tied_apart(self, tensors: Mapping[str, Tensor]) -> list[str]:
        """Pairs of keys that are one weight in the template, and two in `tensors`."""
        given = {unwrapped(key): tensor for key, tensor in tensors.items()}
        first: dict[Hashable, str] = {}
        pairs = []
        for key, tensor in self.model.tensors.items():
            name = unwrapped(key)
            if name in given and tensor.numel:
                other = first.setdefault(self.model.paddle_names.get(key, tensor.identity), name)
                if given[other].identity != given[name].identity:
                    pairs.append(f"{other} and {name}")
        return pairs


def open_template(like: str) -> Template:
    with layouts.open_checkpoint(as_location(like)) as opened:
        checkpoint = with_model_names(opened) if state_dicts(opened) else with_companions(opened)
        models = state_dicts(checkpoint)
    if not models or any(model.tensors.keys() != models[0].tensors.keys() for model in models):
        raise Refused(
            f"The template {opened.name} must hold the weights of one model; it holds {len(models)}."
        )
    guess = None if opened.format.framework else guess_layout(models[0])
    return Template(checkpoint, models[0], guess[0] if guess else opened.format.framework)


def _misfits(model: StateDict, wanted: Mapping[str, object]) -> dict[str, list[str]]:
    given = model.entries
    missing = [key for key in wanted if key not in given]
    if model.metadata is None and not model.is_module:  # torch then fills these in itself
        missing = [key for key in missing if not key.endswith("num_batches_tracked")]
    found = {
        "Missing": missing,
        "Unexpected": [key for key in given if key not in wanted],
        "Misshapen": [
            f"{key} is {list(ours.shape)}, not {list(theirs.shape)}"
            for key, ours in model.tensors.items()
            if isinstance(theirs := wanted.get(key), Tensor) and ours.shape != theirs.shape
        ],
    }
    return {what: keys for what, keys in found.items() if keys}


def require_names_and_shapes(
    models: list[StateDict], template: Template, subject: str, advice: str
) -> tuple[StateDict, Mapping[str, object]]:
    """The first of `models` that loads strictly, with the template's entries as that model spells them."""
    entries = template.model.entries
    spellings = [entries]
    if wrappers_in(entries):
        spellings.append({unwrapped(key): value for key, value in entries.items()})
    tried = [(model, wanted, _misfits(model, wanted)) for model in models for wanted in spellings]
    if not tried:
        raise Refused(f"{subject} holds no weights to load into the model in {template.name}.")
    model, wanted, misfits = min(tried, key=lambda attempt: sum(map(len, attempt[2].values())))
    if misfits:
        lines = [f"  {what} ({len(keys):,}): {text.some(keys, _NAMED)}" for what, keys in misfits.items()]
        raise Refused("\n".join([f"{subject} does not fit the model in {template.name}.", *lines, advice]))
    return model, wanted


def require_fit(plan: Plan, written: Checkpoint, template: Template, layout: str | None) -> None:
    models = state_dicts(written)
    advice = "Change names with --rename, leave weights out with --drop, or export without --like."
    if any("/" in key for model in models for key in model.entries):
        advice = "Its tensors are named by their paths. Add --weights-only for the model's own names."
    model, wanted = require_names_and_shapes(models, template, "The output", advice)
    others = {
        f"{key} is {ours.dtype.name}, not {theirs.dtype.name}": theirs.dtype.name
        for key, ours in model.tensors.items()
        if isinstance(theirs := wanted[key], Tensor) and ours.dtype != theirs.dtype
    }
    if others and layout == "paddle":
        problem = f"Paddle would not load the output into the model in {template.name}: "
        problem += f"{text.some(list(others))}."
        floats = {one.dtype.name for one in template.model.tensors.values() if one.dtype.kind == "float"}
        if len(floats) == 1 and set(others.values()) == floats <= CAST_TYPES.keys():
            raise ChoiceNeeded(problem, "dtype", [Remedy("dtype", name) for name in floats])
        raise Refused(f"{problem} Give a template of the output's dtypes, or export without --like.")
    whose = f"of {model.path or '/'} " if len(models) > 1 else ""
    plan.notes.append(f"The names and shapes {whose}all match those in {template.name}.")
    if wanted is not template.model.entries:
        prefixes = " ".join(wrappers_in(template.model.entries))
        plan.notes.append(
            f"The template's names have wrappers ({prefixes}). Load into the model inside them."
        )
    if others:
        plan.warnings.append(f"torch will cast these as it loads them: {text.some(list(others))}.")
    if pairs := template.tied_apart(model.tensors):
        plan.warnings.append(
            f"The template ties weights that the output holds apart, so only one of each pair will count: "
            f"{text.some(pairs)}."
        )
