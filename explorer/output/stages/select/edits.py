"""Obeys the options that are edits of the tree: drop, keep, pick, strip_prefix, rename and dtype."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from glob import escape
from itertools import chain
from typing import Any, NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.objects import Ordered
from explorer.core.tree import is_within, join
from explorer.edits import casting, renaming, shaping
from explorer.edits.draft import Draft, Edit
from explorer.edits.nodes import selected_paths
from explorer.output.options import ExportOptions
from explorer.training.optimizers.discovery import optimizers
from explorer.training.selecting.kinds import kinds_in
from explorer.training.selecting.selectors import parts_of, spelled
from explorer.training.weights.discovery import as_state_dict, state_dicts
from explorer.training.weights.name_table import set_name_table
from explorer.training.weights.state_dict import StateDict, is_step_count
from explorer.training.weights.wrappers import unwrapped


class DroppedPaths(NamedTuple):
    paths: frozenset[str]

    def covers(self, path: str) -> bool:
        while path and path not in self.paths:
            path = path.rpartition("/")[0]
        return bool(path)


def edited_tree(checkpoint: Checkpoint, options: ExportOptions) -> tuple[Checkpoint, list[str]]:
    """The checkpoint, and the notes that the edits make."""
    edits = _selecting(options.drop, options.keep)
    if options.pick is not None:
        edits.append(shaping.Pick(options.pick))
    edits += _renaming(options, strip_by_default=False)
    if options.dtype:
        edits.append(casting.CastWeights(options.dtype))
    return _applied(checkpoint, edits)


def edited_weights(checkpoint: Checkpoint, model: StateDict, options: ExportOptions) -> StateDict:
    """The model alone, as a plain state_dict. It is not cast yet: a conversion wants the original values."""
    weights = _selected_weights(checkpoint, model, options)
    names = chain(model.entries, (f"{module}." for module in model.metadata or ()))
    if weights and (options.rename or any(unwrapped(name) != name for name in names)):
        weights = _applied_to_weights(checkpoint, "", weights, _renaming(options, strip_by_default=True))
    edited = as_state_dict("", weights)
    if edited is None:
        raise Refused(tr("Every weight would be dropped, so the output would have no tensors."))
    return edited


def cast_weights(weights: Mapping[Any, Any], dtype: str | None) -> dict[Any, Any]:
    result = dict(weights)
    if dtype is not None:
        for key, value in weights.items():
            cast = casting.cast_weight(value, dtype, key)
            if cast and not is_step_count(key, value):
                result[key] = cast
    return result


def dropped_paths(checkpoint: Checkpoint, options: ExportOptions) -> DroppedPaths:
    """What `drop` selects besides single weights, for exports that do not copy the tree."""
    paths: set[str] = set()
    models = state_dicts(checkpoint) if options.drop else []
    weights = {model.path_of(key) for model in models for key in model.entries}
    for selected in (found for selector in options.drop for found in _paths_by_part(checkpoint, selector)):
        if not weights.isdisjoint(selected):
            # A glob for weights may match the keys of their state too, which goes when they go.
            held = [optimizer.path for optimizer in optimizers(checkpoint) if optimizer.path]
            selected = {
                path
                for path in selected - weights
                if not any(is_within(path.rpartition("/")[0], one) for one in held)
            }
        paths |= selected
    return DroppedPaths(frozenset(paths))


def _paths_by_part(checkpoint: Checkpoint, selector: str) -> list[set[str]]:
    """Each part may mean something in another of the checkpoint's files. Kinds mean only weights."""
    parts = parts_of(selector)
    excluded = [part for part in parts if part.is_excluded and not part.kind]
    found = [
        set(_matching_paths(checkpoint, spelled([part, *excluded])) or _matching_paths(checkpoint, part.word))
        for part in parts
        if not part.is_excluded and not part.kind
    ]
    return found if all(found) else [set(_matching_paths(checkpoint, selector))]


def renamer(options: ExportOptions, strip_by_default: bool) -> Callable[[str], str]:
    """Gives the name that a weight will have."""
    strip = _strips(options, strip_by_default)
    rename = _rename(options, strip).new_name
    return lambda name: rename(unwrapped(name) if strip else name)


def former_keys(model: StateDict, edited: StateDict, options: ExportOptions) -> dict[str, str]:
    """The key that each weight had in `model`. Empty if wrappers are all that has gone."""
    if not options.rename and len(edited.entries) == len(model.entries):
        return {}
    rename, keys = renamer(options, strip_by_default=True), {}
    for old, value in model.entries.items():
        new = rename(old)
        # A renamed weight may have taken the name of one that was dropped.
        if edited.entries.get(new) is value:
            keys[new] = old
    return keys


def _selecting(drop: Sequence[str], keep: Sequence[str]) -> list[Edit]:
    edits: list[Edit] = []
    if drop:
        edits.append(shaping.Drop(tuple(drop)))
    if keep:
        edits.append(shaping.Keep(tuple(keep)))
    return edits


def _renaming(options: ExportOptions, strip_by_default: bool) -> list[Edit]:
    edits: list[Edit] = []
    strip = _strips(options, strip_by_default)
    if strip:
        edits.append(renaming.StripWrappers(insisted=bool(options.strip_prefix)))
    if options.rename:
        edits.append(_rename(options, strip))
    return edits


def _strips(options: ExportOptions, by_default: bool) -> bool:
    return by_default if options.strip_prefix is None else options.strip_prefix


def _rename(options: ExportOptions, strip: bool) -> renaming.Rename:
    """The user may have typed a prefix as the file shows it, wrappers and all."""
    return renaming.Rename(
        tuple((unwrapped(old) if strip else old, new) for old, new in options.rename.items())
    )


def _selected_weights(checkpoint: Checkpoint, model: StateDict, options: ExportOptions) -> Ordered:
    """Meanwhile the weights keep their path, so that a glob finds them with or without their file's name."""
    weights = _bare_state_dict(model)
    drop, keep = (
        [_with_known_classes(model, one) for one in given] for given in (options.drop, options.keep)
    )
    drop = [
        own for selector in drop if (own := _for_weights(checkpoint, model, weights, selector)) is not None
    ]
    return _applied_to_weights(checkpoint, model.path, weights, _selecting(drop, keep))


def _with_known_classes(model: StateDict, selector: str) -> str:
    """A pickled model's classes show its weights' kinds, and its bare state_dict no longer does."""
    if not model.is_module or not any(part.kind for part in parts_of(selector)):
        return selector
    kinds, parts = kinds_in(model), []
    for part in parts_of(selector):
        parts += [part._replace(word=escape(key)) for key in kinds if part.kind in kinds[key].sure] or [part]
    return spelled(parts)


def _for_weights(checkpoint: Checkpoint, model: StateDict, weights: Ordered, selector: str) -> str | None:
    """`selector` without the parts that mean other things in the checkpoint. None if they all do."""
    alone = _holding_only(checkpoint, model.path, weights)
    if _matching_paths(alone, selector):
        return selector
    file, _, path_in_file = model.path.partition("/")
    in_file = _holding_only(checkpoint, path_in_file, weights) if checkpoint.parts else alone
    parts, own = parts_of(selector), []
    for part in parts:
        if part.kind or _matching_paths(alone, part.word):
            own.append(part)
        elif _matching_paths(in_file, part.word):
            own.append(
                part._replace(word=f"/{file}{part.word}" if part.word[0] == "/" else join(file, part.word))
            )
        elif not _matching_paths(checkpoint, part.word):
            # Dropping refuses it, in its own words.
            return None if _matching_paths(checkpoint, selector) else part.word
    if all(part.is_excluded for part in own) and not all(part.is_excluded for part in parts):
        return None
    return spelled(own) or selector


def _bare_state_dict(model: StateDict) -> Ordered:
    bare = Ordered(model.entries)
    if model.metadata is not None:
        bare.state = {"_metadata": model.metadata}
    if model.paddle_names:
        set_name_table(bare, model.paddle_names)
    return bare


def _matching_paths(checkpoint: Checkpoint, glob: str) -> list[str]:
    """Of a checkpoint in several files, a glob may leave out the file's name."""
    paths = []
    for name, part in {"": checkpoint, **checkpoint.parts}.items():
        models = [model for model in state_dicts(part) if not model.is_module]
        paths += [join(name, path) for path in selected_paths(part.root, models, glob)]
    return paths


def _applied(checkpoint: Checkpoint, edits: list[Edit]) -> tuple[Checkpoint, list[str]]:
    if not edits:
        return checkpoint, []
    draft = Draft(checkpoint)
    for edit in edits:
        edit.apply(draft)
    draft.refresh()
    return draft.checkpoint, draft.notes


def _applied_to_weights(checkpoint: Checkpoint, path: str, weights: Ordered, edits: list[Edit]) -> Ordered:
    edited, _ = _applied(_holding_only(checkpoint, path, weights), edits)
    result: Ordered = edited.root.get(path, Ordered()) if path else edited.root
    return result


def _holding_only(checkpoint: Checkpoint, path: str, weights: Ordered) -> Checkpoint:
    return replace(checkpoint, root={path: weights} if path else weights, parts={})
