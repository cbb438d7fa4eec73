"""Edits to which weights there are, what they are called, and their precision."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from explorer.core import text
from explorer.core.derived import Cast
from explorer.core.dtypes import DTYPES
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.objects import Ordered, Record, fields_of
from explorer.core.tensor import Encoded, Tensor
from explorer.core.tree import CONTAINERS, children, clone, is_within, join, key_text
from explorer.formats.paddle import NAME_TABLE
from explorer.training.edits.draft import Draft, Edit
from explorer.training.edits.selection import name_matcher, path_matcher
from explorer.training.edits.state import remove_state
from explorer.training.optimizers import optimizers
from explorer.training.weights import StateDict, is_step_count, state_dicts
from explorer.training.wrappers import unevenly_wrapped, unwrapped

CAST_TYPES = {
    "float32": ("fp32", "f32", "float"),
    "float16": ("fp16", "f16", "half"),
    "bfloat16": ("bf16",),
}


def _own_dict(model: StateDict, verb: str) -> dict[Any, Any]:
    fields = fields_of(model.holder)
    if model.is_module or fields is None:
        raise Refused(
            f"{model.path or 'The checkpoint'} is a whole pickled model, whose weights cannot be {verb}. "
            "Export its clean weights."
        )
    return fields


def selected_nodes(root: Any, models: list[StateDict], glob: str) -> list[tuple[str, Any, Any]]:
    """The (path, container, key) of each outermost node whose path, or name as a weight, fits `glob`."""
    by_name, by_path = name_matcher(glob.strip()), path_matcher(glob)
    weight_dicts = {id(model.holder): model for model in models}
    found: list[tuple[str, Any, Any]] = []
    pending, seen = [("", root)], set()
    while pending:
        path, container = pending.pop()
        model = weight_dicts.get(id(container))
        if model and model.is_module and any(map(by_name, model.entries)):
            _own_dict(model, "dropped")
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
            _forget(
                draft, {key: tensor for key, tensor in model.tensors.items() if tensor.identity not in kept}
            )
    draft.refresh()


def _forget(draft: Draft, dropped: dict[str, Tensor]) -> None:
    """Clear the optimizer state of dropped weights. Their slots stay, so a new layer there resumes."""
    identities = {tensor.identity for tensor in dropped.values()}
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
            [(path, _own_dict(model, "dropped"), key) for path, model, key in weights if path not in kept],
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


def _renamed(model: StateDict, rename: Callable[[str], str]) -> dict[str, str]:
    """The new name of each weight that gets one."""
    moves = {key: new for key in model.entries if (new := rename(key)) != key}
    taken: dict[Any, Any] = {}
    for key in _own_dict(model, "renamed") if moves else ():
        new = moves.get(key, key)
        if taken.setdefault(new, key) != key:
            raise Refused(
                f"{taken[new]} and {key} would both be called {new}. Drop or rename one of them, or keep "
                "the prefix."
            )
        if not new:
            raise Refused(f"{key} would have no name left.")
    return moves


def _rename(draft: Draft, rename: Callable[[str], str]) -> int:
    """Renames weights, and what refers to them by name. Returns how many."""
    count = 0
    draft.remember_names()
    for model in state_dicts(draft.checkpoint):
        if not (moves := _renamed(model, rename)):
            continue
        count += len(moves)
        fields = _own_dict(model, "renamed")
        for names in (fields_of(fields.get(NAME_TABLE)) or {}, fields):
            entries = [(moves.get(key, key), value) for key, value in names.items()]
            names.clear()
            names.update(entries)
        if type(model.holder) is Ordered and model.metadata is not None:
            # A module is renamed as a weight inside it would be. Inner modules overwrite their wrappers.
            modules = Ordered(
                (rename(f"{name}.\0".lstrip("."))[:-1].rstrip("."), value)
                for name, value in model.metadata.items()
            )
            for old, new in moves.items():
                if (owner := old.rpartition(".")[0]) in model.metadata:
                    modules[new.rpartition(".")[0]] = model.metadata[owner]
            model.holder.state = {**model.holder.state, "_metadata": modules}
    for optimizer in optimizers(draft.checkpoint) if count else ():
        for group in optimizer.groups:
            if type(listed := group.fields.get("param_names")) is list:
                listed[:] = [rename(name) if type(name) is str else name for name in listed]
    draft.refresh()
    return count


@dataclass(frozen=True)
class Rename(Edit):
    """Replaces the start of weight names. For each name, the first pair that fits applies."""

    prefixes: tuple[tuple[str, str], ...]

    @property
    def label(self) -> str:
        return "Rename " + text.some([f"{old} to {new}" for old, new in self.prefixes], 2)

    def apply(self, draft: Draft) -> None:
        names = [key for model in state_dicts(draft.checkpoint) for key in model.entries]
        for old, _ in self.prefixes:
            if not any(name.startswith(old) for name in names):
                raise Refused(
                    f'No weight\'s name starts with "{old}". They are named like {text.some(names, 3)}.'
                )

        def rename(name: str) -> str:
            return next((new + name[len(old) :] for old, new in self.prefixes if name.startswith(old)), name)

        _rename(draft, rename)


@dataclass(frozen=True)
class StripWrappers(Edit):
    """Unless the user `insisted`, asks where `module` may be a real child of the model."""

    insisted: bool = True

    @property
    def label(self) -> str:
        return "Strip wrapper prefixes"

    def apply(self, draft: Draft) -> None:
        for model in state_dicts(draft.checkpoint):
            if _renamed(model, unwrapped) and not self.insisted and (pair := unevenly_wrapped(model.entries)):
                raise ChoiceNeeded(
                    f'Only some names start with "module.": {pair[0]} does, {pair[1]} does not. '
                    "It may be a real part of the model rather than a wrapper.",
                    "strip_prefix",
                    {True: "--strip-prefix", False: "--keep-prefix"},
                )
        _rename(draft, unwrapped)


def cast_type(given: str) -> str:
    word = given.strip().lower().removeprefix("torch.").removeprefix("paddle.")
    for name, aliases in CAST_TYPES.items():
        if word == name or word in aliases:
            return name
    raise Refused(f"Weights can be cast to {', '.join(CAST_TYPES)}; not to {given}.")


def cast_weight(value: Any, dtype: str, name: str) -> Tensor | None:
    """None for what a cast leaves alone. That would make a sparse or quantized tensor dense."""
    wanted = DTYPES[cast_type(dtype)]
    if isinstance(value, Encoded):
        return None
    if isinstance(value, Tensor) and value.dtype.kind == "float" and value.dtype != wanted:
        return Cast(value, wanted, name)
    return None


@dataclass(frozen=True)
class CastWeights(Edit):
    """Integers and optimizer state stay as they are: squared gradients would vanish in float16."""

    dtype: str

    @property
    def label(self) -> str:
        return f"Cast weights to {self.dtype}"

    def apply(self, draft: Draft) -> None:
        checkpoint = draft.checkpoint
        names = {
            tensor.identity: key for model in state_dicts(checkpoint) for key, tensor in model.tensors.items()
        }
        if not names and not optimizers(checkpoint):
            names = {tensor.identity: path or "The tensor" for path, tensor in checkpoint.tensors}
        if not names:
            raise Refused(f"{checkpoint.name} holds no weights to cast.")

        def cast(value: Any) -> Tensor | None:
            name = names.get(value.identity) if isinstance(value, Tensor) else None
            if name is None or is_step_count(name, value):
                return None
            return cast_weight(value, self.dtype, name)

        draft.checkpoint = checkpoint.with_root(clone(checkpoint.root, cast))
