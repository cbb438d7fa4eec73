"""A tensor of which each rank saved a piece, put together as it is read."""

from collections.abc import Iterator
from math import prod
from typing import Any

from explorer.core.checkpoint import Checkpoint
from explorer.core.dtypes import DType
from explorer.core.errors import Unreadable
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.shapes import Array, Box, Shape
from explorer.core.source import Buffer
from explorer.core.tensor import PLAIN, Tensor
from explorer.formats.detect import read_file
from explorer.formats.registry import head_of
from explorer.formats.zip import archive


def assembled(key: str, dtype: DType, shape: Shape, pieces: list[tuple[Shape, Tensor]]) -> Tensor:
    """Each piece comes with the corner at which it starts. Raises ValueError unless they tile `shape`."""
    pieces = sorted((one for one in pieces if one[1].numel), key=lambda one: one[0])
    _require_tiling(key, shape, pieces)
    return pieces[0][1] if len(pieces) == 1 else _Assembled(dtype, shape, pieces)


def block_of(tensor: Tensor, corner: Shape, shape: Shape) -> Tensor:
    """The part of `tensor` that starts at `corner` and has this shape."""
    return tensor if shape == tensor.shape else _Block(tensor, corner, shape)


class SavedPiece(Tensor):
    """What one rank saved of a tensor. It is a torch file of its own, which is opened on first use."""

    __slots__ = ("_file", "_opened")

    def __init__(self, file: File, dtype: DType, shape: Shape) -> None:
        self._file, self.dtype, self.shape, self.traits = file, dtype, shape, PLAIN
        self._opened: Tensor | None = None

    @property
    def file_name(self) -> str:
        return self._file.path.name

    @property
    def parts(self) -> tuple[Tensor]:
        if self._opened is None:
            held = read_piece(self._file).root
            if not isinstance(held, Tensor) or (held.dtype, held.shape) != (self.dtype, self.shape):
                raise Unreadable(
                    tr(
                        "{file} does not hold what .metadata says: it is from another save.",
                        file=self._file.path.name,
                    )
                )
            self._opened = held
        return (self._opened,)

    def read(self, box: Box) -> Array:
        return self.parts[0].read(box)

    def chunks(self) -> Iterator[Buffer]:
        return self.parts[0].chunks()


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
    __slots__ = ("_pieces",)

    def __init__(self, dtype: DType, shape: Shape, pieces: list[tuple[Shape, Tensor]]) -> None:
        self.dtype, self.shape, self.traits, self._pieces = dtype, shape, PLAIN, pieces

    @property
    def parts(self) -> tuple[Tensor, ...]:
        return tuple(piece for _, piece in self._pieces)

    def read(self, box: Box) -> Array:
        import numpy as np

        values = np.empty([part.stop - part.start for part in box], self.dtype.numpy())
        for corner, piece in self._pieces:
            spans = [
                (max(part.start, start), min(part.stop, start + length))
                for part, start, length in zip(box, corner, piece.shape, strict=True)
            ]
            if all(low < high for low, high in spans):
                values[_relative(spans, [part.start for part in box])] = piece.read(_relative(spans, corner))
        return values

    def chunks(self) -> Iterator[Buffer]:
        if any(piece.shape[1:] != self.shape[1:] for piece in self.parts):
            return super().chunks()
        # Whole rows follow each other, so their bytes need no copy.
        return (chunk for piece in self.parts for chunk in piece.chunks())


def _relative(spans: list[tuple[int, int]], corner: Any) -> Box:
    return tuple(slice(low - start, high - start) for (low, high), start in zip(spans, corner, strict=True))


def read_piece(file: File) -> Checkpoint:
    found = read_file(file) if head_of(file).startswith(archive.SIGNATURE) else None
    if found is None or found.cut_short:
        raise Unreadable(
            tr("{file} is damaged, or is from another save than .metadata.", file=file.path.name)
        )
    return found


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
    axis = max(range(len(shape)), key=lambda axis: len({span[axis] for span in spans}))
    reaching: list[list[tuple[int, int]]] = []
    for span in sorted(spans, key=lambda span: span[axis]):
        reaching = [other for other in reaching if other[axis][1] > span[axis][0]]
        for other in reaching:
            if all(a < d and c < b for (a, b), (c, d) in zip(span, other, strict=True)):
                raise ValueError(tr("two pieces of {key} overlap", key=key))
        reaching.append(span)
