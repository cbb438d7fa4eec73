"""What matching finds: for each weight of the target, where it comes from, how sure that is, and why."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Certainty = Literal["exact", "inferred", "chosen", "open"]
# "tie" copies a weight that another target takes too. "missing" has no source, and nor has "open" yet.
# "counter" is a num_batches_tracked that the source does not keep. "dropped" has no target.
How = Literal["copy", "fuse", "split", "tie", "counter", "missing", "open", "dropped"]


class Pin(NamedTuple):
    """The user's word that the layers or weights of one pattern go to those of another.

    With no source, the targets get nothing. With no target, the sources are dropped.
    """

    source: str
    target: str


class Parts(NamedTuple):
    """What a fused weight consists of, along its outputs."""

    # Such as ("q", "k", "v"), ("k", "v") or ("gate", "up"). A part whose role is unknown has "", and one
    # that is fused itself has both of its letters: ("q", "kv").
    roles: tuple[str, ...]
    # How many outputs each has. Empty if both sides are fused, and the shapes do not show it.
    sizes: tuple[int, ...]

    @property
    def is_attention(self) -> bool:
        return any("k" in role for role in self.roles)


class Match(NamedTuple):
    """Where one weight of the target comes from."""

    target: str
    # Keys. Several only to fuse, in the order of `parts.roles`.
    sources: tuple[str, ...]
    how: How
    # Whether the shapes agree, once transposed, fused, split or rid of axes of length 1.
    fits: bool = True
    # Whether the two sides store a matrix different ways round. None if the shapes do not show it.
    transposed: bool | None = False
    # Set to fuse and to split, and where a fused attention weight is copied to another.
    parts: Parts | None = None
    # To split: which of `parts` this target takes.
    part: int | None = None


class LayerMatch(NamedTuple):
    """Where one layer of the target comes from. A parameter such as cls_token is a layer of its own."""

    # Empty for a layer of the source that is dropped.
    target: str
    sources: tuple[str, ...]
    how: How
    certainty: Certainty
    # A clause, which is shown after a colon.
    reason: str
    # One for each of the target's keys. In a layer that is matched, a bias may still be missing.
    weights: tuple[Match, ...] = ()
    # While it is open: the layers of the source that it may be.
    candidates: tuple[str, ...] = ()
    # While it is open, and is one of several projections that go together: all of them, joined by "+".
    together: str = ""
    # While it is open: the ways to fuse or split layers that would settle it.
    fusions: tuple[Pin, ...] = ()

    @property
    def fits(self) -> bool:
        return all(match.fits for match in self.weights)


class Row(NamedTuple):
    """Layers that differ only in their block numbers. `target` and `sources` are patterns."""

    target: str
    sources: tuple[str, ...]
    layers: tuple[LayerMatch, ...]


class Candidate(NamedTuple):
    """A source that fits a row."""

    # A pattern. Empty for the choice of no source.
    source: str
    # Added after the earlier pins, these choose it for every block of the row.
    pins: tuple[Pin, ...]


class Question(NamedTuple):
    row: Row
    candidates: tuple[Candidate, ...]


class Matching(NamedTuple):
    # The target's layers in its order, and then those of the source that are dropped.
    layers: tuple[LayerMatch, ...]
    # By each key of the target, in its order.
    weights: Mapping[str, Match]
    # Keys of the source that no target takes, and why. The candidates of open layers are not among them.
    dropped: Mapping[str, str]
