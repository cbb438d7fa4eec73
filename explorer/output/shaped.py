"""Applies an export's shaping choices: set, drop, keep, pick, strip, rename and cast."""

from dataclasses import replace
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.objects import Ordered
from explorer.output.clean import bare_state_dict
from explorer.output.options import ExportOptions
from explorer.training.edits import casting, renaming, shaping
from explorer.training.edits.draft import Draft, Edit
from explorer.training.edits.settings import SetValue
from explorer.training.state_dict import StateDict, is_step_count
from explorer.training.weights import as_state_dict, state_dicts
from explorer.training.wrappers import unwrapped


def _selecting(options: ExportOptions, drop: tuple[str, ...]) -> list[Edit]:
    return [*[shaping.Drop(drop)] * bool(drop), *[shaping.Keep(options.keep)] * bool(options.keep)]


def _renaming(options: ExportOptions, strip_by_default: bool) -> list[Edit]:
    strip = strip_by_default if options.strip_prefix is None else options.strip_prefix
    edits: list[Edit] = [renaming.StripWrappers(insisted=bool(options.strip_prefix))] * strip
    # The user may have typed a prefix as the file shows it, wrappers and all.
    prefixes = tuple((unwrapped(old) if strip else old, new) for old, new in options.rename.items())
    return edits + [renaming.Rename(prefixes)] * bool(prefixes)


def _applied(checkpoint: Checkpoint, edits: list[Edit]) -> Checkpoint:
    if not edits:
        return checkpoint
    draft = Draft(checkpoint)
    for edit in edits:
        edit.apply(draft)
    draft.refresh()
    return draft.checkpoint


def with_values_set(checkpoint: Checkpoint, options: ExportOptions) -> Checkpoint:
    return _applied(checkpoint, [SetValue(target, value) for target, value in options.set.items()])


def shaped_tree(checkpoint: Checkpoint, options: ExportOptions) -> Checkpoint:
    edits = _selecting(options, options.drop)
    edits += [shaping.Pick(options.pick)] if options.pick is not None else []
    edits += _renaming(options, strip_by_default=False)
    return _applied(checkpoint, edits + ([casting.CastWeights(options.dtype)] if options.dtype else []))


def shaped_weights(checkpoint: Checkpoint, model: StateDict, options: ExportOptions) -> StateDict:
    """The model alone, as a plain state_dict. It is not cast yet: a conversion wants the original values."""
    # It keeps its path for now, so that globs over paths still find it.
    alone = replace(
        checkpoint,
        root={model.path: bare_state_dict(model)} if model.path else bare_state_dict(model),
        parts={},
    )

    def finds(glob: str, within: Checkpoint) -> bool:
        models = [one for one in state_dicts(within) if not one.is_module]
        return bool(shaping.selected_nodes(within.root, models, glob))

    drop = tuple(glob for glob in options.drop if finds(glob, alone) or not finds(glob, checkpoint))
    renaming = _renaming(options, strip_by_default=True)
    if not options.rename and all(unwrapped(key) is key for key in model.entries):
        renaming = []
    root = _applied(alone, _selecting(options, drop) + renaming).root
    shaped = as_state_dict("", root.get(model.path, Ordered()) if model.path else root)
    if shaped is None:
        raise Refused("Every weight would be dropped, so the output would have no tensors.")
    return shaped


def cast(weights: dict[Any, Any], dtype: str | None) -> dict[Any, Any]:
    """Changes `weights` in place."""
    if dtype is not None:
        weights.update(
            {
                key: cast
                for key, value in weights.items()
                if (cast := casting.cast_weight(value, dtype, key)) and not is_step_count(key, value)
            }
        )
    return weights
