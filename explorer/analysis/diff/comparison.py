"""Two checkpoints lined up: their pairs of tensors, their changed values, and what was left out."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from explorer.core import text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.dequantized import Dequantized
from explorer.core.messages import tr
from explorer.core.tensor import StoredTensor, Tensor
from explorer.core.tree import join

if TYPE_CHECKING:
    from explorer.analysis.diff.distance import Distance

# These words are fixed: they are in the JSON. `labels.py` has what a user reads.
Role = Literal["parameter", "buffer", "optimizer", "other"]
# It is empty until a comparable pair has been measured.
Status = Literal["", "same", "changed", "reshaped", "added", "removed"]
DIFFERING: tuple[Status, ...] = ("changed", "reshaped", "added", "removed")
STATUSES: tuple[Status, ...] = ("same", *DIFFERING)


class PlacedTensor(NamedTuple):
    """A tensor with its path in its own checkpoint."""

    path: str
    tensor: Tensor


@dataclass(eq=False, slots=True)
class TensorPair:
    """A tensor of A and its partner in B, either of which may be missing. `b` is in A's layout."""

    # Where it is shown: a model's or optimizer's path, and a dotted name in that.
    section: str
    name: str
    role: Role
    a: PlacedTensor | None
    b: PlacedTensor | None
    distance: Distance | None = None
    # For a tensor that was added or removed: the equal one that was removed or added.
    renamed: TensorPair | None = None
    equal_transposed: bool = False
    # For quantized codes, which have no distance: whether their bytes are equal.
    equal_codes: bool | None = None
    # Whether the optimizer shows that this weight was not trained on the way from A to B.
    frozen: bool = False

    @property
    def shown_path(self) -> str:
        return join(self.section, self.name)

    @property
    def first(self) -> PlacedTensor:
        """A's tensor, or B's if A has none."""
        placed = self.a or self.b
        assert placed is not None
        return placed

    @property
    def both(self) -> tuple[Tensor, Tensor]:
        """Only for a pair that has both."""
        assert self.a is not None
        assert self.b is not None
        return self.a.tensor, self.b.tensor

    @property
    def has_codes(self) -> bool:
        if self.a is not None and self.a.tensor.dtype.kind == "codes":
            return True
        return self.b is not None and self.b.tensor.dtype.kind == "codes"

    @property
    def stored_as(self) -> str:
        """The two dtypes or quantizations, if they differ."""
        if self.a is None or self.b is None:
            return ""
        if (
            type(self.a.tensor) is type(self.b.tensor) is StoredTensor
            and self.a.tensor.dtype is self.b.tensor.dtype
        ):
            return ""
        a, b = (one.form if isinstance(one, Dequantized) else one.dtype.name for one in self.both)
        if a != b:
            return f"{a} → {b}"
        a, b = (one.details if isinstance(one, Dequantized) else "" for one in self.both)
        return f"{a} → {b}" if a != b else ""

    @property
    def is_quantized_otherwise(self) -> bool:
        return bool(self.stored_as) and any(isinstance(one, Dequantized) for one in self.both)

    @property
    def comparable(self) -> bool:
        return self.a is not None and self.b is not None and self.a.tensor.shape == self.b.tensor.shape

    @property
    def moved_while_frozen(self) -> bool:
        """A cast rounds a weight, which is not to move it."""
        return self.frozen and self.status == "changed" and not self.stored_as

    @property
    def is_spoiled(self) -> bool:
        """Whether a finite element became NaN or Inf."""
        return self.distance is not None and self.distance.spoiled > 0

    @property
    def rolls_up(self) -> bool:
        """Whether it counts towards its module. Counters such as `step` would swamp their neighbours."""
        if self.role == "parameter":
            return True
        return self.a is not None and self.a.tensor.dtype.trainable and bool(self.a.tensor.shape)

    @property
    def status(self) -> Status:
        if self.a is None:
            return "added"
        if self.b is None:
            return "removed"
        if self.equal_codes is not None:
            return "same" if self.equal_codes else "changed"
        if self.distance is None:
            return "" if self.comparable else "reshaped"
        return "changed" if self.distance.changed else "same"

    @property
    def remark(self) -> str:
        """What the status and the distance do not say."""
        if self.renamed:
            return tr("equal to {name}: renamed?", name=self.renamed.name)
        if self.a is None or self.b is None:
            return ""
        a, b = self.a.tensor, self.b.tensor
        remarks = []
        if a.shape != b.shape:
            remarks.append(f"{list(a.shape)} → {list(b.shape)}")
        if self.stored_as:
            remarks.append(self.stored_as)
        if self.moved_while_frozen:
            remarks.append(tr("frozen, but it moved"))
        if self.has_codes:
            remarks.append(tr("quantized: only the codes were compared"))
        if self.equal_transposed:
            remarks.append(tr("equal after transpose"))
        if self.distance and self.distance.broken:
            remarks.append(tr("NaN or Inf in {count:,} changed", count=self.distance.broken))
        return text.listed(remarks) if remarks else ""


class ValueChange(NamedTuple):
    """`a` and `b` are its paths. One is None where that checkpoint lacks the value."""

    a: str | None
    b: str | None
    old: Any
    new: Any

    def under(self, start_a: str, start_b: str) -> ValueChange:
        """With its paths as they are from further up each tree."""
        return self._replace(a=self.a and join(start_a, self.a), b=self.b and join(start_b, self.b))


@dataclass
class Comparison:
    a: Checkpoint
    b: Checkpoint
    # What to call A and B.
    titles: tuple[str, str]
    pairs: list[TensorPair] = field(default_factory=list)
    values: list[ValueChange] = field(default_factory=list)
    # What was done to line them up.
    aligned: list[str] = field(default_factory=list)
    # Why B would not load where A does.
    obstacles: list[str] = field(default_factory=list)
    # What the result does not cover.
    unread: list[Unread] = field(default_factory=list)
    # The sections that hold a moving average of the weights.
    averages: set[str] = field(default_factory=set)
    # Whether the configs, metadata and other files have yet to be compared.
    other_files_pending: bool = False

    @property
    def differs(self) -> bool:
        return bool(self.values) or any(pair.status != "same" for pair in self.pairs)

    @property
    def is_wholly_read(self) -> bool:
        """Whether nothing that may hold tensors was left out."""
        return not any(one.needed for one in self.unread)

    @property
    def same(self) -> bool:
        return not (self.differs or self.other_files_pending) and self.is_wholly_read
