"""Changing what weights are called."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from explorer.core import text
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.objects import Ordered
from explorer.core.remedies import Remedy
from explorer.edits.draft import Draft, Edit
from explorer.edits.editors import editor_of
from explorer.edits.quantized import renamed_together
from explorer.edits.tree_changes import rekey
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.name_table import name_table_of
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unevenly_wrapped, unwrapped


def _moves(model: StateDict, rename: Callable[[str], str]) -> dict[str, str]:
    """The new name of each weight that gets one."""
    moves = {key: new for key in model.entries if (new := rename(key)) != key}
    if not moves:
        return moves
    if model.is_module:
        raise Refused(
            tr(
                "{model} is a whole pickled model, whose weights cannot be renamed. Export its clean "
                "weights.",
                model=model.path or tr("The checkpoint"),
            )
        )
    moves = renamed_together(model.fields, moves)
    taken: dict[Any, Any] = {}
    for key in model.fields:
        new = moves.get(key, key)
        if taken.setdefault(new, key) != key:
            raise Refused(
                tr(
                    "{first} and {second} would both be called {new}. Drop or rename one of them, or keep "
                    "the prefix.",
                    first=taken[new],
                    second=key,
                    new=new,
                )
            )
        if not new:
            raise Refused(tr("{key} would have no name left.", key=key))
    return moves


def renamed_module(name: str, rename: Callable[[str], str]) -> str:
    """As the name of a weight inside it would be; a NUL stands in for that weight's own name."""
    return rename(f"{name}.\0".lstrip(".")).removesuffix("\0").rstrip(".")


def _rename(draft: Draft, rename: Callable[[str], str]) -> None:
    """Renames weights, and what refers to them by name."""
    draft.remember_names()
    found = optimizers(draft.checkpoint)
    bare_moves: dict[str, str] = {}
    for model in state_dicts(draft.checkpoint):
        if moves := _moves(model, rename):
            rekey(name_table_of(model.holder), moves)
            rekey(model.fields, moves)
        if found:
            bare_moves |= {unwrapped(old): unwrapped(new) for old, new in moves.items()}
        # Even with no moves: a wrapper may take itself out of the weights' names, and still be listed there.
        _rename_in_metadata(model, rename, moves)

    def rename_parameter(name: str) -> str:
        """An optimizer's names may have other wrappers than the saved weights have."""
        new = rename(name)
        return bare_moves.get(unwrapped(name), name) if new == name else new

    for optimizer in found:
        editor_of(draft, optimizer).rename_parameters(rename_parameter)
    draft.refresh()


def _rename_in_metadata(model: StateDict, rename: Callable[[str], str], moves: dict[str, str]) -> None:
    """torch keeps each module's version under the module's name."""
    if type(model.holder) is not Ordered or model.metadata is None:
        return
    # Inner modules come later, and so overwrite their wrappers.
    modules = Ordered(
        (renamed_module(name, rename) if type(name) is str else name, value)
        for name, value in model.metadata.items()
    )
    for old, new in moves.items():
        if (owner := old.rpartition(".")[0]) in model.metadata:
            modules[new.rpartition(".")[0]] = model.metadata[owner]
    model.holder.state = {**model.holder.state, "_metadata": modules}


@dataclass(frozen=True)
class Rename(Edit):
    """Replaces the start of weight names. For each name, the first pair that fits applies.

    Each * in an old start captures some text, and the * of the same number in the new start repeats it.
    """

    prefixes: tuple[tuple[str, str], ...]

    @property
    def label(self) -> str:
        # TRANSLATORS: an old name and its new name.
        pairs = [tr("{old} to {new}", old=old, new=new) for old, new in self.prefixes]
        return tr("Rename {pairs}", pairs=text.some(pairs, 2))

    def apply(self, draft: Draft) -> None:
        names = [key for model in state_dicts(draft.checkpoint) for key in model.entries]
        for (old, _), pattern in zip(self.prefixes, self._patterns, strict=True):
            if not any(map(pattern.match, names)):
                raise Refused(
                    tr(
                        'No weight\'s name starts with "{prefix}". They are named like {examples}.',
                        prefix=old,
                        examples=text.some(names, 3),
                    )
                )
        _rename(draft, self.new_name)

    def new_name(self, name: str) -> str:
        for (_, new), pattern in zip(self.prefixes, self._patterns, strict=True):
            if found := pattern.match(name):
                pieces = new.split("*") if found.groups() else [new]
                repeated = (*found.groups()[: len(pieces) - 1], name[found.end() :])
                return "".join(chain.from_iterable(zip(pieces, repeated, strict=True)))
        return name

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        return [_pattern(old, new) for old, new in self.prefixes]


def _pattern(old: str, new: str) -> re.Pattern[str]:
    """A * takes as little as it can, and one at the end takes the rest of the name."""
    if "*" in old and new.count("*") > old.count("*"):
        raise Refused(tr('"{new}" has more * than "{old}" can fill.', old=old, new=new))
    first, *others = map(re.escape, old.split("*"))
    # Once a piece is found it stays where it is, so that many of them cannot make the search endless.
    return re.compile(
        first + "".join(f"(?>(.*?){piece})" if piece else "(.*)" for piece in others), re.DOTALL
    )


@dataclass(frozen=True)
class StripWrappers(Edit):
    """Unless the user `insisted`, asks where `module` may be a real child of the model."""

    insisted: bool = True

    @property
    def label(self) -> str:
        return tr("Strip wrapper prefixes")

    def apply(self, draft: Draft) -> None:
        for model in state_dicts(draft.checkpoint):
            if not _moves(model, unwrapped) or self.insisted:
                continue
            if pair := unevenly_wrapped(model.entries):
                raise ChoiceNeeded(
                    tr(
                        'Only some names start with "module.": {wrapped} does, {bare} does not. It may be a '
                        "real part of the model rather than a wrapper.",
                        wrapped=pair[0],
                        bare=pair[1],
                    ),
                    "strip_prefix",
                    [Remedy("strip_prefix", True), Remedy("keep_prefix", True)],
                )
        _rename(draft, unwrapped)
