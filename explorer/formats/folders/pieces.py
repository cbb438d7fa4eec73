"""A tensor of which each rank saved a piece, put together as it is read."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from itertools import accumulate
from math import prod
from typing import Any

from explorer.core import progress
from explorer.core.dtypes import DType
from explorer.core.messages import tr
from explorer.core.shapes import Array, Box, Shape
from explorer.core.tensor import PLAIN, StoredTensor, Tensor

# Finding more pieces than this would delay a listing by half a second.
MANY_PIECES = 5_000
_COMPARED_AT_ONCE = 1 << 20


def assembled(key: str, dtype: DType, shape: Shape, pieces: list[tuple[Shape, Tensor]]) -> Tensor:
    """Each piece comes with the corner at which it starts. Raises ValueError unless they tile `shape`."""
    pieces = sorted((one for one in pieces if one[1].numel), key=lambda one: one[0])
    _require_tiling(key, shape, pieces)
    return pieces[0][1] if len(pieces) == 1 else _Assembled(dtype, shape, pieces)


def block_of(tensor: Tensor, corner: Shape, shape: Shape) -> Tensor:
    """The part of `tensor` that starts at `corner` and has this shape."""
    return tensor if shape == tensor.shape else _Block(tensor, corner, shape)


def have_same_values(a: Tensor, b: Tensor) -> bool:
    """Bit for bit, as the copies of a piece that several ranks saved should."""
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    if (first := _checksum(a)) and (other := _checksum(b)):
        return first == other
    for ours, theirs in zip(a.blocks(_COMPARED_AT_ONCE), b.blocks(_COMPARED_AT_ONCE), strict=True):
        progress.check()
        if ours.tobytes() != theirs.tobytes():
            return False
    return True


def _checksum(tensor: Tensor) -> int | None:
    """The one that torch stored, if it is of just these values. It spares reading every copy."""
    if isinstance(tensor, StoredTensor) and tensor.contiguous and tensor.nbytes == tensor.storage.nbytes:
        return tensor.storage.source.crc
    return None


class Deferred(Tensor):
    """A tensor of so many pieces that they are found, and checked, only when its values are wanted."""

    __slots__ = ("_made", "_make")

    def __init__(self, dtype: DType, shape: Shape, make: Callable[[], Tensor]) -> None:
        self.dtype, self.shape, self.traits, self._make = dtype, shape, PLAIN, make
        self._made: Tensor | None = None

    @property
    def parts(self) -> tuple[Tensor]:
        if self._made is None:
            self._made = self._make()
        return (self._made,)

    def read(self, box: Box) -> Array:
        return self.parts[0].read(box)

    def runs(self) -> Iterable[Tensor]:
        return self.parts[0].runs()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the pieces, and not all that it takes to find them."""
        return self.parts[0].__reduce__()


class _Block(Tensor):
    __slots__ = ("_corner", "_whole")

    def __init__(self, whole: Tensor, corner: Shape, shape: Shape) -> None:
        self.dtype, self.shape, self.traits = whole.dtype, shape, PLAIN
        self._whole, self._corner = whole, corner

    @property
    def parts(self) -> tuple[Tensor]:
        return (self._whole,)

    def read(self, box: Box) -> Array:
        spans = [(part.start, part.stop) for part in box]
        return self._whole.read(_relative(spans, [-start for start in self._corner]))


class _Assembled(Tensor):
    __slots__ = ("_axis", "_ends", "_pieces")

    def __init__(self, dtype: DType, shape: Shape, pieces: list[tuple[Shape, Tensor]]) -> None:
        self.dtype, self.shape, self.traits = dtype, shape, PLAIN
        # In order along the axis that is cut most often, with how far the pieces up to each one reach.
        self._axis = axis = _most_cut_axis(pieces)
        self._pieces = sorted(pieces, key=lambda one: one[0][axis])
        self._ends = list(accumulate((corner[axis] + one.shape[axis] for corner, one in self._pieces), max))

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return tuple(piece for _, piece in self._pieces)

    def read(self, box: Box) -> Array:
        import numpy as np

        values = np.empty([part.stop - part.start for part in box], self.dtype.numpy())
        for corner, piece in self._near(box):
            spans = [
                (max(part.start, start), min(part.stop, start + length))
                for part, start, length in zip(box, corner, piece.shape, strict=True)
            ]
            if all(low < high for low, high in spans):
                values[_relative(spans, [part.start for part in box])] = piece.read(_relative(spans, corner))
        return values

    def _near(self, box: Box) -> list[tuple[Shape, Tensor]]:
        """Cutting a tensor up for 256 ranks again would otherwise look at every piece 256 times."""
        if not self._pieces:
            return []
        wanted = box[self._axis]
        stop = bisect_left(self._pieces, wanted.stop, key=lambda one: one[0][self._axis])
        return self._pieces[bisect_right(self._ends, wanted.start) : stop]

    def runs(self) -> Iterable[Tensor]:
        if any(piece.shape[1:] != self.shape[1:] for piece in self.parts):
            return (self,)
        return (run for piece in self.parts for run in piece.runs())


def _most_cut_axis(pieces: list[tuple[Shape, Tensor]]) -> int:
    starts = [len(set(along)) for along in zip(*(corner for corner, _ in pieces), strict=True)]
    return starts.index(max(starts)) if starts else 0


def _relative(spans: list[tuple[int, int]], corner: Any) -> Box:
    return tuple(slice(low - start, high - start) for (low, high), start in zip(spans, corner, strict=True))


def _require_tiling(key: str, shape: Shape, pieces: list[tuple[Shape, Tensor]]) -> None:
    """Every element must be in exactly one piece."""
    spans = [
        [(start, start + length) for start, length in zip(corner, piece.shape, strict=True)]
        for corner, piece in pieces
    ]
    within = all(high <= length for span in spans for (_, high), length in zip(span, shape, strict=True))
    if not within or sum(piece.numel for _, piece in pieces) != prod(shape):
        raise ValueError(tr("the pieces of {key} do not fill its shape", key=key))
    if len(spans) < 2:
        return
    axis = _most_cut_axis(pieces)
    reaching: list[list[tuple[int, int]]] = []
    for span in sorted(spans, key=lambda span: span[axis]):
        reaching = [other for other in reaching if other[axis][1] > span[axis][0]]
        for other in reaching:
            if all(a < d and c < b for (a, b), (c, d) in zip(span, other, strict=True)):
                raise ValueError(tr("two pieces of {key} overlap", key=key))
        reaching.append(span)
