"""A checkpoint as the tree that the window shows, with totals for every branch."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from explorer.analysis.summary import own_bytes
from explorer.core.checkpoint import Checkpoint
from explorer.core.dequantized import Dequantized
from explorer.core.messages import joined, tr, tr_count
from explorer.core.objects import Record, fields_of
from explorer.core.speed import paused_gc
from explorer.core.tensor import Storage, Tensor
from explorer.core.tree import CONTAINERS, SCALARS, named_children
from explorer.documents.rows import TreeNode, descendants, fold, opened_far_enough
from explorer.formats.values import describe, record_is_numpy
from explorer.training.naming.names import buffer_owners, namings
from explorer.training.schedulers.discovery import schedulers
from explorer.training.values.plain import is_editable
from explorer.training.values.secrets import without_secrets
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.kinds import Kind, weight_kinds

# Deeper than this, and in long logs and lists of numbers, children are made when their parent is opened.
_EAGER_DEPTH = 60
_EAGER_SCALARS = 200
# A tuple of up to this many numbers, such as betas, is shown on one row.
_SHORT_TUPLE = 4
_MAX_OPENED_ROOTS = 8


class Entry(TreeNode):
    """A row of a checkpoint's tree: a value, a container or a folded module."""

    __slots__ = ("nbytes", "note", "parameters", "put_off", "tied_to", "ties", "value")

    children: list[Entry]

    def __init__(self, name: str, path: str, value: Any = None) -> None:
        # Without a call of the base class, which would add up over 100,000 tensors.
        self.name = name
        self.path = path
        self.children = []
        self.depth = 0
        self.value = value
        self.note = ""
        # The path of the first tensor with the same data.
        self.tied_to = ""
        self.nbytes = self.parameters = self.ties = 0
        # Whether it has children that are not made yet.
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
            self.children = _OutlineBuilder().children(self.value, self.path + "/", _EAGER_DEPTH)
            self.put_off = False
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
    def shown_value(self) -> Any:
        """A secret shows only in the inspector, once its own row is selected."""
        return without_secrets(self.value, self.path, 1)

    @property
    def detail(self) -> str:
        """What stands beside the name."""
        if self.note or self.is_module or isinstance(self.value, Tensor):
            return self.note
        if type(self.value) is Record:
            return describe(self.value, 1)
        if self.nbytes:
            return ""
        is_list_of_rows = type(self.value) is list and self.expandable and type(self.value[0]) is dict
        if not isinstance(self.value, dict) and not is_list_of_rows:
            return describe(self.shown_value, 1)
        if self.value:
            return tr_count("{count:,} item", "{count:,} items", len(self.value))
        # TRANSLATORS: of a dict.
        return tr("empty")


class Outline(NamedTuple):
    roots: list[Entry]
    # Every tensor under its whole path.
    flat: list[Entry]
    # The paths of the branches that are open at first.
    opened: set[str]
    nbytes: int
    # By the paths of the sets of weights.
    kinds: dict[str, Kind]
    # By the paths of the values that the ranks disagree on.
    disagreements: dict[str, str]


class _OutlineBuilder:
    def __init__(self) -> None:
        self.notes: dict[str, str] = {}
        # The prefixes of containers whose dotted keys are no modules.
        self.unfolded: set[str] = set()
        # By the id of each tensor.
        self.parameters: dict[int, int] = {}
        self.tensors: list[Entry] = []
        self.quantized: list[Entry] = []
        self._first_path: dict[Hashable, str] = {}

    def children(self, container: Any, prefix: str, depth: int) -> list[Entry]:
        entries = [self.entry(name, prefix + name, value, depth) for name, value in named_children(container)]
        if fields_of(container) is None or prefix in self.unfolded:
            return entries
        return fold(entries, Entry) if any(entry.tensor for entry in entries) else entries

    def entry(self, name: str, path: str, value: Any, depth: int) -> Entry:
        entry = Entry(name, path, value)
        kind = type(value)
        if kind in SCALARS:
            return entry
        entry.note = self.notes.get(path, "")
        if isinstance(value, Tensor):
            entry.nbytes = value.numel * value.dtype.size
            if isinstance(value, Dequantized):
                entry.nbytes = own_bytes(value)
                self.quantized.append(entry)
            entry.parameters = self.parameters.get(id(value), 0)
            first = self._first_path.setdefault(value.identity, path)
            if first != path:
                entry.tied_to = first
                entry.ties = 1
            self.tensors.append(entry)
        elif kind is Storage:
            entry.nbytes = value.nbytes
        elif kind in CONTAINERS and not _is_one_value(value):
            self._fill(entry, depth)
        return entry

    def _fill(self, entry: Entry, depth: int) -> None:
        value = entry.value
        only_scalars = type(value) in (list, tuple) and all(type(item) in SCALARS for item in value)
        first = entry.path
        if value and not only_scalars:
            first = self._first_path.setdefault(id(value), entry.path)
        if first != entry.path:
            entry.note = _same_object_note(first)
            entry.put_off = True
        elif depth >= _EAGER_DEPTH or (only_scalars and len(value) > _EAGER_SCALARS) or _is_long_log(value):
            entry.put_off = next(named_children(value), None) is not None
        elif not (only_scalars and type(value) is tuple and len(value) <= _SHORT_TUPLE):
            entry.children = self.children(value, entry.path + "/", depth + 1)
            entry.total_up()


def _is_long_log(value: Any) -> bool:
    return (
        type(value) is list
        and len(value) > _EAGER_SCALARS
        and all(type(row) is dict and SCALARS.issuperset(map(type, row.values())) for row in value)
    )


def _is_one_value(container: Any) -> bool:
    return type(container) is Record and (is_editable(container) or record_is_numpy(container))


def _same_object_note(first_path: str) -> str:
    if first_path:
        return tr("the same object as {path}", path=first_path)
    return tr("the same object as the root")


def outline(checkpoint: Checkpoint, settings: list[Entry]) -> Outline:
    """The branches of the `settings` come last."""
    with paused_gc():
        builder = _OutlineBuilder()
        builder.notes = _notes(checkpoint)
        builder.unfolded = _unfolded(checkpoint, builder.notes)
        builder.parameters = {
            id(tensor): count
            for model in state_dicts(checkpoint)
            for tensor, count in model.parameter_counts()
        }
        root = checkpoint.root
        roots = builder.children(root, "", 0) if type(root) in CONTAINERS else []
        if not roots:
            roots = [builder.entry(tr("(root)"), "", root, 0)]
        _note_scales(roots, builder.quantized)
        nbytes = sum(entry.nbytes for entry in roots if not entry.tied_to)
        return Outline(
            [*roots, *settings],
            builder.tensors,
            _opened_at_first(checkpoint, roots),
            nbytes,
            weight_kinds(checkpoint),
            {one.name: one.reason for one in checkpoint.disagreements},
        )


def _note_scales(roots: list[Entry], quantized: list[Entry]) -> None:
    """bitsandbytes' keys put the scales of `weight` into a module of that name too."""
    if modules := {entry.path + "." for entry in quantized}:
        for entry in descendants(roots):
            if entry.path in modules:
                entry.note = tr("its scales")


def _opened_at_first(checkpoint: Checkpoint, roots: list[Entry]) -> set[str]:
    """The first roots that hold tensors or an optimizer, and a way down to the first weight."""
    notable = [entry for entry in roots if entry.nbytes or entry.note]
    opened = {entry.path for entry in notable[:_MAX_OPENED_ROOTS] if not entry.is_module}
    opened -= {scheduler.path for scheduler in schedulers(checkpoint)}
    weights = [entry for entry in roots if entry.parameters] or notable
    return opened | opened_far_enough(
        weights, lambda entry: bool(entry.nbytes) and not (entry.is_module and entry.note)
    )


def _notes(checkpoint: Checkpoint) -> dict[str, str]:
    """Names for optimizers, schedulers, groups and buffers, by path."""
    notes = dict(buffer_owners(checkpoint))
    for scheduler in schedulers(checkpoint):
        notes[scheduler.path] = scheduler.title
    for optimizer, naming in namings(checkpoint).items():
        notes[optimizer.path] = optimizer.title
        if not optimizer.saves_groups:
            continue
        for group in optimizer.groups:
            size = tr_count("{count:,} parameter", "{count:,} parameters", group.size)
            notes[group.path] = joined(" · ", [group.name, size])
        for slot, name in zip(optimizer.slots, naming.names, strict=True):
            if slot.path and name:
                notes[slot.path] = name.text
    return notes


def _unfolded(checkpoint: Checkpoint, notes: dict[str, str]) -> set[str]:
    """Optimizers that keep their buffers in one flat dict, and a file that is one optimizer or scheduler."""
    prefixes = {optimizer.path + "/" for optimizer in namings(checkpoint) if not optimizer.saves_groups}
    if "" in notes:
        prefixes.add("")
    return prefixes
