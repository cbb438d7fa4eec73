"""Changing which weights there are."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.objects import Record, fields_of
from explorer.core.tree import CONTAINERS, children, is_within, join, key_text
from explorer.formats.paddle import NAME_TABLE
from explorer.training.edits.draft import Draft, Edit
from explorer.training.edits.selection import name_matcher, path_matcher
from explorer.training.edits.state import remove_state
from explorer.training.optimizers import optimizers
from explorer.training.state_dict import StateDict
from explorer.training.weights import state_dicts


def own_dict(model: StateDict, verb: str) -> dict[Any, Any]:
    fields = fields_of(model.holder)
    if model.is_module or fields is None:
        raise Refused(
            f"{model.path or 'The checkpoint'} is a whole pickled model, whose weights cannot be {verb}. "
            "Export its clean weights."
        )
    return fields


def selected_nodes(root: Any, models: list[StateDict], glob: str) -> list[tuple[str, Any, Any]]:
    """The (path, container, key) of each outermost node whose path, or name as a weight, fits `glob`."""
    by_name, by_path = name_matcher(glob), path_matcher(glob)
    weight_dicts = {id(model.holder): model for model in models}
    found: list[tuple[str, Any, Any]] = []
    pending, seen = [("", root)], set()
    while pending:
        path, container = pending.pop()
        model = weight_dicts.get(id(container))
        if model and model.is_module and any(map(by_name, model.entries)):
            own_dict(model, "dropped")
        for position, (key, child) in enumerate(children(container)):
            here = join(path, key_text(key, position))
            if key == NAME_TABLE:
                continue
            if by_path(here) or (model and key in model.entries and by_name(key)):
                found.append((here, container, key))
            elif type(child) in CONTAINERS and id(child) not in seen:
                seen.add(id(child))
                pending.append((here, child))
    return found


def _remove(draft: Draft, nodes: list[tuple[str, Any, Any]]) -> None:
    checkpoint = draft.checkpoint
    models = state_dicts(checkpoint)
    draft.remember_names()
    for path, container, key in sorted(nodes, key=lambda node: -node[2] if type(node[1]) is list else 0):
        holder = container if type(container) is list else fields_of(container)
        if holder is None or (type(container) is Record and key not in holder):
            raise Refused(f"{path} is part of a tuple or an object, and cannot be dropped on its own.")
        del holder[key]
        if isinstance(holder, dict):
            (fields_of(holder.get(NAME_TABLE)) or {}).pop(key, None)
    for model in models:
        fields = fields_of(model.holder) or {}
        if not model.is_module and any(key not in fields for key in model.entries):
            kept = {tensor.identity for key, tensor in model.tensors.items() if key in fields}
            _forget(draft, model.identities.keys() - kept)
    draft.refresh()


def _forget(draft: Draft, identities: set[Hashable]) -> None:
    """Clear the optimizer state of dropped weights. Their slots stay, so a new layer there resumes."""
    for optimizer in optimizers(draft.checkpoint):
        if optimizer.path and draft.find(optimizer.path) is None:
            continue
        naming = draft.first_namings.get(optimizer.path)
        if naming is None:
            continue
        keys, names, unclaimed = naming
        owners = dict(zip(keys, names, strict=True))
        doubtful = {
            weight.tensor.shape: weight.key for weight in unclaimed if weight.tensor.identity in identities
        }
        for slot in optimizer.slots:
            name = owners.get(slot.key)
            if name is None and slot.state and slot.shape in doubtful:
                raise Refused(
                    f"The file does not settle which optimizer state belongs to {doubtful[slot.shape]}, so "
                    f"it cannot be cleared. Drop the optimizer too ({optimizer.path}), or export clean "
                    "weights."
                )
            if name and name.weight and name.weight.tensor.identity in identities:
                remove_state(optimizer, slot)


@dataclass(frozen=True)
class Drop(Edit):
    """Each glob is over weight names or paths in the tree."""

    globs: tuple[str, ...]

    @property
    def label(self) -> str:
        return f"Drop {text.some(self.globs, 2)}"

    def apply(self, draft: Draft) -> None:
        root, models = draft.checkpoint.root, state_dicts(draft.checkpoint)
        nodes = {}
        for glob in self.globs:
            found = selected_nodes(root, models, glob)
            if not found:
                raise Refused(f'"{glob}" matches no weight or path, so there is nothing to drop.')
            nodes.update({(id(container), key): (path, container, key) for path, container, key in found})
        _remove(draft, list(nodes.values()))


@dataclass(frozen=True)
class Keep(Edit):
    """Drops every weight that none of the globs covers."""

    globs: tuple[str, ...]

    @property
    def label(self) -> str:
        return f"Keep only {text.some(self.globs, 2)}"

    def apply(self, draft: Draft) -> None:
        models = state_dicts(draft.checkpoint)
        weights = [(model.path_of(key), model, key) for model in models for key in model.entries]
        kept: set[str] = set()
        for glob in self.globs:
            by_name, by_path = name_matcher(glob), path_matcher(glob)
            found = {
                path for path, _, key in weights if by_name(key) or by_path(path) or is_within(path, glob)
            }
            if not found:
                raise Refused(f'"{glob}" matches no weight, so there is nothing to keep.')
            kept |= found
        _remove(
            draft,
            [(path, own_dict(model, "dropped"), key) for path, model, key in weights if path not in kept],
        )


@dataclass(frozen=True)
class Pick(Edit):
    """Makes a subtree the whole checkpoint."""

    path: str

    @property
    def label(self) -> str:
        return f"Pick {self.path}"

    def apply(self, draft: Draft) -> None:
        found = draft.find(self.path)
        draft.replace_root(found[0] if found else self.path)
