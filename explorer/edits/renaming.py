"""Changing what weights are called."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from explorer.core import text
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.objects import Ordered, fields_of
from explorer.core.remedies import Remedy
from explorer.edits.draft import Draft, Edit
from explorer.edits.shaping import own_dict
from explorer.formats.paddle.pickled import NAME_TABLE
from explorer.training.optimizers.finding import LISTS_OF_PARAMETERS, Optimizer, optimizers
from explorer.training.weights.finding import state_dicts
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unevenly_wrapped, unwrapped


def _renamed(model: StateDict, rename: Callable[[str], str]) -> dict[str, str]:
    """The new name of each weight that gets one."""
    moves = {key: new for key in model.entries if (new := rename(key)) != key}
    taken: dict[Any, Any] = {}
    for key in own_dict(model, "renamed") if moves else ():
        new = moves.get(key, key)
        if taken.setdefault(new, key) != key:
            raise Refused(
                f"{taken[new]} and {key} would both be called {new}. Drop or rename one of them, or keep "
                "the prefix."
            )
        if not new:
            raise Refused(f"{key} would have no name left.")
    return moves


def renamed_module(name: str, rename: Callable[[str], str]) -> str:
    """As the name of a weight inside it would be; a NUL stands in for that weight's own name."""
    return rename(f"{name}.\0".lstrip(".")).removesuffix("\0").rstrip(".")


def rekey(fields: dict[Any, Any], moves: dict[str, str]) -> None:
    entries = [(moves.get(key, key), value) for key, value in fields.items()]
    fields.clear()
    fields.update(entries)


def _rename(draft: Draft, rename: Callable[[str], str]) -> None:
    """Renames weights, and what refers to them by name."""
    draft.remember_names()
    found = optimizers(draft.checkpoint)
    bare_moves: dict[str, str] = {}
    for model in state_dicts(draft.checkpoint):
        if moves := _renamed(model, rename):
            fields = own_dict(model, "renamed")
            rekey(fields_of(fields.get(NAME_TABLE)) or {}, moves)
            rekey(fields, moves)
            bare_moves |= {unwrapped(old): unwrapped(new) for old, new in moves.items()} if found else {}
        # A wrapper may take itself out of the weights' names, and still be listed here.
        if type(model.holder) is Ordered and model.metadata is not None:
            # Inner modules overwrite their wrappers.
            modules = Ordered(
                (renamed_module(name, rename) if type(name) is str else name, value)
                for name, value in model.metadata.items()
            )
            for old, new in moves.items():
                if (owner := old.rpartition(".")[0]) in model.metadata:
                    modules[new.rpartition(".")[0]] = model.metadata[owner]
            model.holder.state = {**model.holder.state, "_metadata": modules}

    def rename_parameter(name: str) -> str:
        """An optimizer's names may have other wrappers than the saved weights have."""
        new = rename(name)
        return bare_moves.get(unwrapped(name), name) if new == name else new

    for optimizer in found:
        if optimizer.framework == "torch":
            _rename_parameters(optimizer, rename_parameter)
    draft.refresh()


def _rename_parameters(optimizer: Optimizer, rename: Callable[[str], str]) -> None:
    """FSDP and distributed checkpoints key the state itself by name."""
    lists = [
        listed
        for group in optimizer.groups
        for key in LISTS_OF_PARAMETERS
        if type(listed := group.fields.get(key)) is list
    ]
    moves = {name: rename(name) for listed in lists for name in listed if type(name) is str}
    if len(set(moves.values())) < len(moves):
        raise Refused(
            f"Two parameters of {optimizer.path or 'the optimizer'} would get the same name. Rename them "
            "apart, or keep the prefix."
        )
    for listed in lists:
        listed[:] = [moves[name] if type(name) is str else name for name in listed]
    rekey(optimizer.state, moves)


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
        _rename(draft, self.new_name)

    def new_name(self, name: str) -> str:
        return next((new + name[len(old) :] for old, new in self.prefixes if name.startswith(old)), name)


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
                    [Remedy("strip_prefix", True), Remedy("keep_prefix", True)],
                )
        _rename(draft, unwrapped)
