"""The rows of a checkpoint's tree, with totals for every branch."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from explorer.analysis.summary import own_bytes
from explorer.core.dequantized import Dequantized
from explorer.core.messages import tr, tr_count
from explorer.core.objects import Record, fields_of
from explorer.core.progress import check
from explorer.core.tensor import Storage, Tensor
from explorer.core.tree import CONTAINERS, SCALARS, named_children
from explorer.documents.rows import TreeNode, descendants, fold
from explorer.formats.values import describe, record_is_numpy
from explorer.training.values.plain import is_editable
from explorer.training.values.secrets import without_secrets

if TYPE_CHECKING:
    from explorer.documents.dropped import Dropped

# Deeper than this, and in long logs and lists of numbers, children are made when their parent is opened.
_EAGER_DEPTH = 60
_EAGER_SCALARS = 200
# A tuple of up to this many numbers, such as betas, is shown on one row.
_SHORT_TUPLE = 4

_is_dropped = attrgetter("dropped")


class Entry(TreeNode):
    """A row of a checkpoint's tree: a value, a container or a folded module."""

    __slots__ = (
        "dropped",
        "lost",
        "nbytes",
        "note",
        "parameters",
        "put_off",
        "tensor",
        "tied_to",
        "ties",
        "training",
        "value",
    )

    children: list[Entry]

    def __init__(self, name: str, path: str, value: Any = None) -> None:
        # Without a call of the base class, which would add up over 100,000 tensors.
        self.name = name
        self.path = path
        self.children = []
        self.depth = 0
        self.value = value
        self.tensor = value if isinstance(value, Tensor) else None
        self.note = ""
        # The path of the first tensor with the same data.
        self.tied_to = ""
        # Whether an unsaved edit has taken it out, and how many tensors under it were.
        self.dropped = False
        self.lost = 0
        self.nbytes = self.parameters = self.ties = 0
        # Whether its parameters are trained, as `training_of` says, if that is known and the same for all.
        self.training = ""
        # Whether it has children that are not made yet.
        self.put_off = False

    @property
    def is_module(self) -> bool:
        return self.path.endswith(".") and self.value is None and bool(self.children)

    @property
    def expandable(self) -> bool:
        return self.put_off or bool(self.children)

    def below(self) -> list[Entry]:
        if self.put_off:
            self.children = EntryBuilder().children(self.value, self.path + "/", _EAGER_DEPTH)
            self.put_off = False
        return self.children

    @property
    def searched(self) -> str:
        return f"{self.path} {self.note}" if self.note else self.path

    @property
    def tensors(self) -> list[Entry]:
        """Itself or those under it, without the dropped ones."""
        return [entry for entry in descendants([self]) if entry.tensor and not entry.dropped]

    def total_up(self) -> None:
        self.take_totals(self.children)

    def take_totals(self, parts: list[Entry]) -> None:
        """A dropped part counts only where all are dropped."""
        self.dropped = self.value is None and all(map(_is_dropped, parts))
        training = set()
        for part in parts:
            self.ties += part.ties
            self.lost += part.lost
            if not part.tied_to and part.dropped == self.dropped:
                self.nbytes += part.nbytes
                self.parameters += part.parameters
            if part.parameters and not part.dropped:
                training.add(part.training)
        self.training = training.pop() if len(training) == 1 else ""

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


class EntryBuilder:
    def __init__(self) -> None:
        self.notes: dict[str, str] = {}
        # The prefixes of containers whose dotted keys are no modules.
        self.unfolded: set[str] = set()
        # By the id of each tensor.
        self.parameters: dict[int, int] = {}
        # By the path of each weight.
        self.training: Mapping[str, str] = {}
        self.has_ties = True
        self.tensors: list[Entry] = []
        self.quantized: list[Entry] = []
        # By the prefix of each container, with the builder that knows the tree which they were in.
        self.dropped: dict[str, list[Dropped]] = {}
        self.of_dropped: EntryBuilder | None = None
        self._first_path: dict[Hashable, str] = {}

    def children(self, container: Any, prefix: str, depth: int) -> list[Entry]:
        check()
        entries = [self.entry(name, prefix + name, value, depth) for name, value in named_children(container)]
        if prefix in self.dropped:
            entries = self._with_dropped(entries, prefix, depth)
        if fields_of(container) is None or prefix in self.unfolded:
            return entries
        return fold(entries, Entry) if any(entry.tensor for entry in entries) else entries

    def _with_dropped(self, entries: list[Entry], prefix: str, depth: int) -> list[Entry]:
        assert self.of_dropped is not None
        following: dict[str | None, list[Entry]] = defaultdict(list)
        for name, value, after in self.dropped[prefix]:
            known = len(self.of_dropped.tensors)
            gone = self.of_dropped.entry(name, prefix + name, value, depth)
            gone.lost = len(self.of_dropped.tensors) - known
            for entry in descendants([gone]):
                entry.dropped = True
            following[after].append(gone)
        return [*following[None], *(one for entry in entries for one in (entry, *following[entry.name]))]

    def entry(self, name: str, path: str, value: Any, depth: int) -> Entry:
        entry = Entry(name, path, value)
        kind = type(value)
        if kind in SCALARS:
            return entry
        entry.note = self.notes.get(path, "")
        if entry.tensor:
            entry.nbytes = value.numel * value.dtype.size
            if isinstance(value, Dequantized):
                entry.nbytes = own_bytes(value)
                self.quantized.append(entry)
            entry.parameters = self.parameters.get(id(value), 0)
            entry.training = self.training.get(path, "")
            first = self._first_path.setdefault(value.identity, path) if self.has_ties else path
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
