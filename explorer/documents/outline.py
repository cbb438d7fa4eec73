"""A checkpoint as the tree that the window shows, with totals for every branch."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.objects import Record, fields_of
from explorer.core.speed import paused_gc
from explorer.core.tensor import Storage, Tensor
from explorer.core.tree import CONTAINERS, SCALARS, named_children
from explorer.documents.rows import Node, fold, opened_far_enough
from explorer.formats.values import describe, record_is_numpy
from explorer.training.naming.names import buffer_owners, namings
from explorer.training.schedulers.finding import schedulers
from explorer.training.typed import is_editable
from explorer.training.weights.finding import state_dicts

# Deeper than this, and in long lists of numbers, children are made when their parent is opened.
_EAGER_DEPTH = 60
_EAGER_SCALARS = 200


class Entry(Node):
    __slots__ = ("nbytes", "note", "parameters", "put_off", "tied_to", "ties", "value")

    children: list[Entry]

    def __init__(self, name: str, path: str, value: Any = None) -> None:
        self.name, self.path, self.value, self.children, self.depth = name, path, value, [], 0
        self.note = self.tied_to = ""
        self.nbytes = self.parameters = self.ties = 0
        self.put_off = False

    @property
    def is_module(self) -> bool:
        return self.path.endswith(".") and self.value is None and bool(self.children)

    @property
    def tensor(self) -> Tensor | None:
        return self.value if isinstance(self.value, Tensor) else None

    @property
    def expandable(self) -> bool:
        return self.put_off or bool(self.children)

    def below(self) -> list[Entry]:
        if self.put_off:
            self.children, self.put_off = (
                _Builder().children(self.value, self.path + "/", _EAGER_DEPTH),
                False,
            )
        return self.children

    @property
    def searched(self) -> str:
        return f"{self.path} {self.note}" if self.note else self.path

    def total_up(self) -> None:
        for child in self.children:
            self.ties += child.ties
            if not child.tied_to:
                self.nbytes += child.nbytes
                self.parameters += child.parameters

    @property
    def detail(self) -> str:
        """What stands beside the name."""
        if self.note or self.is_module or isinstance(self.value, Tensor):
            return self.note
        if type(self.value) is not Record and (self.nbytes or isinstance(self.value, dict)):
            return "" if self.nbytes else text.counted(len(self.value), "item") if self.value else "empty"
        return describe(self.value, 1)


class Outline(NamedTuple):
    roots: list[Entry]
    # Every tensor under its whole path.
    flat: list[Entry]
    opened: set[str]
    nbytes: int


class _Builder:
    def __init__(self) -> None:
        self.notes: dict[str, str] = {}
        self.parameters: dict[int, int] = {}
        self.tensors: list[Entry] = []
        self._first: dict[Hashable, str] = {}

    def children(self, container: Any, prefix: str, depth: int) -> list[Entry]:
        entries = [self.entry(name, prefix + name, value, depth) for name, value in named_children(container)]
        if fields_of(container) is None or not any(entry.tensor for entry in entries) or prefix in self.notes:
            return entries
        return fold(entries, Entry)

    def entry(self, name: str, path: str, value: Any, depth: int) -> Entry:
        entry, kind = Entry(name, path, value), type(value)
        if kind in SCALARS:
            return entry
        entry.note = self.notes.get(path, "")
        if isinstance(value, Tensor):
            entry.nbytes = value.numel * value.dtype.size
            entry.parameters = self.parameters.get(id(value), 0)
            if (first := self._first.setdefault(value.identity, path)) != path:
                entry.tied_to, entry.ties = first, 1
            self.tensors.append(entry)
        elif kind is Storage:
            entry.nbytes = value.nbytes
        elif kind in CONTAINERS and not (kind is Record and (is_editable(value) or record_is_numpy(value))):
            self._fill(entry, depth)
        return entry

    def _fill(self, entry: Entry, depth: int) -> None:
        value = entry.value
        only_scalars = type(value) in (list, tuple) and all(type(item) in SCALARS for item in value)
        if (
            not only_scalars
            and value
            and (first := self._first.setdefault(id(value), entry.path)) != entry.path
        ):
            entry.note, entry.put_off = f"the same object as {first or 'the root'}", True
        elif depth >= _EAGER_DEPTH or (only_scalars and len(value) > _EAGER_SCALARS):
            entry.put_off = next(named_children(value), None) is not None
        elif not (only_scalars and type(value) is tuple and len(value) <= 4):
            entry.children = self.children(value, entry.path + "/", depth + 1)
            entry.total_up()


def outline(checkpoint: Checkpoint) -> Outline:
    with paused_gc():
        builder = _Builder()
        builder.notes = _notes(checkpoint)
        builder.parameters = {
            id(tensor): count
            for model in state_dicts(checkpoint)
            for tensor, count in model.parameter_counts()
        }
        root = checkpoint.root
        roots = builder.children(root, "", 0) if type(root) in CONTAINERS else []
        roots = roots or [builder.entry("(root)", "", root, 0)]
        heavy = [entry for entry in roots if entry.nbytes or entry.note]
        opened = {
            entry.path
            for entry in heavy[:8]
            if not entry.is_module and entry.path not in {one.path for one in schedulers(checkpoint)}
        }
        weights = [entry for entry in roots if entry.parameters] or heavy
        opened |= opened_far_enough(weights, lambda entry: bool(entry.nbytes))
        return Outline(
            roots, builder.tensors, opened, sum(entry.nbytes for entry in roots if not entry.tied_to)
        )


def _notes(checkpoint: Checkpoint) -> dict[str, str]:
    """Names for optimizers, schedulers and buffers, by path. One with a final slash is not folded."""
    notes = {scheduler.path: scheduler.kind for scheduler in schedulers(checkpoint)}
    for optimizer, naming in namings(checkpoint).items():
        notes[optimizer.path] = optimizer.title
        if optimizer.framework == "paddle":
            notes[optimizer.path + "/" * bool(optimizer.path)] = optimizer.title
            continue
        for group in optimizer.groups:
            notes[group.path] = " · ".join(filter(None, [group.name, text.counted(group.size, "parameter")]))
        notes.update(
            {
                slot.path: name.text
                for slot, name in zip(optimizer.slots, naming.names, strict=True)
                if slot.path and name
            }
        )
    return {**buffer_owners(checkpoint), **notes}
