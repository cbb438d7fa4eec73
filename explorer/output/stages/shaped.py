"""Applies an export's shaping choices: drop, keep, pick, strip, rename and cast."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.objects import Ordered
from explorer.core.tree import is_within, join
from explorer.edits import casting, renaming, shaping
from explorer.edits.draft import Draft, Edit
from explorer.output.options import ExportOptions
from explorer.output.stages.clean import bare_state_dict
from explorer.training.optimizers.finding import optimizers
from explorer.training.weights.finding import as_state_dict, state_dicts
from explorer.training.weights.state_dict import StateDict, is_step_count
from explorer.training.weights.wrappers import unwrapped


class Dropped(NamedTuple):
    paths: frozenset[str]

    def covers(self, path: str) -> bool:
        while path and path not in self.paths:
            path = path.rpartition("/")[0]
        return bool(path)


def _selecting(options: ExportOptions, drop: tuple[str, ...]) -> list[Edit]:
    edits: list[Edit] = [shaping.Drop(drop)] if drop else []
    return [*edits, shaping.Keep(options.keep)] if options.keep else edits


def _strips(options: ExportOptions, by_default: bool) -> bool:
    return by_default if options.strip_prefix is None else options.strip_prefix


def _rename(options: ExportOptions, strip: bool) -> renaming.Rename:
    """The user may have typed a prefix as the file shows it, wrappers and all."""
    return renaming.Rename(
        tuple((unwrapped(old) if strip else old, new) for old, new in options.rename.items())
    )


def renamer(options: ExportOptions, strip_by_default: bool) -> Callable[[str], str]:
    """Gives the name that a weight will have."""
    strip = _strips(options, strip_by_default)
    rename = _rename(options, strip).new_name
    return lambda name: rename(unwrapped(name) if strip else name)


def _renaming(options: ExportOptions, strip_by_default: bool) -> list[Edit]:
    strip = _strips(options, strip_by_default)
    edits: list[Edit] = [renaming.StripWrappers(insisted=bool(options.strip_prefix))] if strip else []
    return [*edits, _rename(options, strip)] if options.rename else edits


def _applied(checkpoint: Checkpoint, edits: list[Edit], notes: list[str] | None = None) -> Checkpoint:
    if not edits:
        return checkpoint
    draft = Draft(checkpoint)
    for edit in edits:
        edit.apply(draft)
    draft.refresh()
    if notes is not None:
        notes += draft.notes
    return draft.checkpoint


def shaped_tree(checkpoint: Checkpoint, options: ExportOptions, notes: list[str]) -> Checkpoint:
    edits = _selecting(options, options.drop)
    edits += [shaping.Pick(options.pick)] if options.pick is not None else []
    edits += _renaming(options, strip_by_default=False)
    return _applied(
        checkpoint, edits + ([casting.CastWeights(options.dtype)] if options.dtype else []), notes
    )


def _selected(checkpoint: Checkpoint, glob: str) -> list[str]:
    """Of a checkpoint in several files, a path may leave out the file's name."""
    return [
        join(name, path)
        for name, part in {"": checkpoint, **checkpoint.parts}.items()
        for path, *_ in shaping.selected_nodes(
            part.root, [model for model in state_dicts(part) if not model.is_module], glob
        )
    ]


def dropped_parts(checkpoint: Checkpoint, options: ExportOptions) -> Dropped:
    """What --drop selects besides single weights, for exports that do not copy the tree."""
    paths: set[str] = set()
    models = state_dicts(checkpoint) if options.drop else []
    weights = {model.path_of(key) for model in models for key in model.entries}
    for glob in options.drop:
        selected = set(_selected(checkpoint, glob))
        if not weights.isdisjoint(selected):
            # A glob for weights may match the keys of their state too, which goes when they go.
            held = [optimizer.path for optimizer in optimizers(checkpoint) if optimizer.path]
            selected = {
                path
                for path in selected - weights
                if not any(is_within(path.rpartition("/")[0], one) for one in held)
            }
        paths |= selected
    return Dropped(frozenset(paths))


def shaped_weights(checkpoint: Checkpoint, model: StateDict, options: ExportOptions) -> StateDict:
    """The model alone, as a plain state_dict. It is not cast yet: a conversion wants the original values."""
    # It keeps its path for now, so that globs over paths still find it, with or without its file's name.
    bare = bare_state_dict(model)
    inner_path = model.path.partition("/")[2] if checkpoint.parts else model.path
    remaining = list(options.drop)
    for path in dict.fromkeys((model.path, inner_path)):
        alone = _holding(checkpoint, path, bare)
        if drop := tuple(glob for glob in remaining if _selected(alone, glob)):
            remaining = [glob for glob in remaining if glob not in drop]
            bare = _held(_applied(alone, [shaping.Drop(drop)]), path)
    # Dropping refuses these, in its own words.
    unmatched = tuple(glob for glob in remaining if not _selected(checkpoint, glob))
    bare = _held(_applied(_holding(checkpoint, model.path, bare), _selecting(options, unmatched)), model.path)
    names = chain(model.entries, (f"{module}." for module in model.metadata or ()))
    if bare and (options.rename or any(unwrapped(name) != name for name in names)):
        bare = _applied(_holding(checkpoint, "", bare), _renaming(options, strip_by_default=True)).root
    shaped = as_state_dict("", bare)
    if shaped is None:
        raise Refused("Every weight would be dropped, so the output would have no tensors.")
    return shaped


def former_keys(model: StateDict, shaped: StateDict, options: ExportOptions) -> dict[str, str]:
    """The key that each weight had in `model`. Empty if wrappers are all that has gone."""
    if not options.rename and len(shaped.entries) == len(model.entries):
        return {}
    rename = renamer(options, strip_by_default=True)
    # A renamed weight may have taken the name of one that was dropped.
    return {
        new: key for key, value in model.entries.items() if shaped.entries.get(new := rename(key)) is value
    }


def _holding(checkpoint: Checkpoint, path: str, weights: Ordered) -> Checkpoint:
    return replace(checkpoint, root={path: weights} if path else weights, parts={})


def _held(checkpoint: Checkpoint, path: str) -> Ordered:
    weights: Ordered = checkpoint.root.get(path, Ordered()) if path else checkpoint.root
    return weights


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
