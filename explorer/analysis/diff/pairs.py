"""The result of lining two checkpoints up."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.tensor import Tensor

if TYPE_CHECKING:
    from explorer.analysis.diff.figures import Figures

Role = Literal["parameter", "buffer", "optimizer", "other"]
STATUSES = ("same", "changed", "reshaped", "added", "removed")


class Placed(NamedTuple):
    path: str
    tensor: Tensor


@dataclass(eq=False, slots=True)
class Pair:
    """`b` is in A's layout, where the frameworks differ."""

    # Where it is shown: a model's or optimizer's path, and a dotted name in that.
    section: str
    name: str
    role: Role
    a: Placed | None
    b: Placed | None
    figures: Figures | None = None
    # The equal tensor on the other side, for one that was added or removed.
    renamed: Pair | None = None
    equal_transposed: bool = False
    # For quantized codes, which have no figures: whether their bytes are equal.
    equal_codes: bool | None = None

    @property
    def has_codes(self) -> bool:
        return any(side and side.tensor.dtype.kind == "codes" for side in (self.a, self.b))

    @property
    def comparable(self) -> bool:
        return self.a is not None and self.b is not None and self.a.tensor.shape == self.b.tensor.shape

    @property
    def rolls_up(self) -> bool:
        """Counters such as `step` do not: they would swamp what they stand beside."""
        if self.a is None or self.role == "parameter":
            return self.role == "parameter"
        return self.a.tensor.dtype.trainable and bool(self.a.tensor.shape)

    @property
    def status(self) -> str:
        """Empty until a comparable pair has been measured."""
        if self.a is None or self.b is None:
            return "added" if self.a is None else "removed"
        if self.equal_codes is not None:
            return "same" if self.equal_codes else "changed"
        if self.figures is None:
            return "" if self.comparable else "reshaped"
        return "changed" if self.figures.changed else "same"

    @property
    def remark(self) -> str:
        if self.renamed:
            return f"equal to {self.renamed.name}: renamed?"
        if self.a is None or self.b is None:
            return ""
        a, b = self.a.tensor, self.b.tensor
        remarks = [
            f"{list(a.shape)} → {list(b.shape)}" * (a.shape != b.shape),
            f"{a.dtype.name} → {b.dtype.name}" * (a.dtype.name != b.dtype.name),
            "quantized: only the codes were compared" if self.has_codes else "",
            "equal after transpose" * self.equal_transposed,
            f"NaN or Inf in {self.figures.broken:,} changed" if self.figures and self.figures.broken else "",
        ]
        return ", ".join(filter(None, remarks))


class ValueChange(NamedTuple):
    a: str | None
    b: str | None
    old: Any
    new: Any


@dataclass
class Comparison:
    a: Checkpoint
    b: Checkpoint
    # What to call each side.
    titles: tuple[str, str]
    pairs: list[Pair] = field(default_factory=list)
    values: list[ValueChange] = field(default_factory=list)
    # What was done to line them up.
    aligned: list[str] = field(default_factory=list)
    # Why B would not load where A does.
    obstacles: list[str] = field(default_factory=list)
    # What the result does not cover.
    unread: list[Unread] = field(default_factory=list)
    # Whether the configs, metadata and other files have yet to be compared.
    beside_pending: bool = False

    @property
    def differs(self) -> bool:
        return bool(self.values) or any(pair.status != "same" for pair in self.pairs)

    @property
    def same(self) -> bool:
        return not (self.differs or self.beside_pending or any(one.needed for one in self.unread))
