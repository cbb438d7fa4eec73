"""Two-dimensional views of a tensor, and overviews of them that keep outliers and NaN visible."""

from __future__ import annotations

import math
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from explorer.analysis.scan import executor
from explorer.analysis.scan.blocks import arithmetic, real
from explorer.core.derived import Derived
from explorer.core.dtypes import DTYPES
from explorer.core.progress import Progress
from explorer.core.shapes import Array, Box
from explorer.core.source import MemorySource
from explorer.core.tensor import StoredTensor, Tensor, boxes

# Fewer than a scan's, because each thread holds A, B and their difference in float64.
_PART_ELEMENTS = 1 << 19


class Slicing(NamedTuple):
    """Which axes run down and across, and the index on each other axis. A missing axis is None."""

    rows: int | None
    columns: int | None
    fixed: tuple[int, ...]
    # Convolution kernels side by side: outputs down, inputs across.
    tiles: bool = False

    @classmethod
    def first_of(cls, shape: tuple[int, ...]) -> Slicing:
        wide = [axis for axis, length in enumerate(shape) if length > 1][-2:]
        wide += [axis for axis in reversed(range(len(shape))) if axis not in wide][: 2 - len(wide)]
        rows, columns = [None, None, *sorted(wide)][-2:]
        return cls(rows, columns, (0,) * len(shape), tiles=len(shape) == 4 and max(shape[2:]) <= 32)

    def of(self, tensor: Tensor) -> Plane:
        return Tiles(tensor, self) if self.tiles else Plane(tensor, self)


class Plane(Derived):
    __slots__ = ("slicing",)

    def __init__(self, tensor: Tensor, slicing: Slicing) -> None:
        super().__init__(
            "", [tensor], tuple(1 if axis is None else tensor.shape[axis] for axis in slicing[:2])
        )
        self.slicing = slicing

    def index_of(self, row: int, column: int) -> tuple[int, ...]:
        free = {self.slicing.rows: row, self.slicing.columns: column}
        return tuple(free.get(axis, at) for axis, at in enumerate(self.slicing.fixed))

    def read(self, box: Box) -> Array:
        rows, columns, fixed, _ = self.slicing
        free = {rows: box[0], columns: box[1]}
        values = self.inputs[0].read(
            tuple(free.get(axis, slice(at, at + 1)) for axis, at in enumerate(fixed))
        )
        height, width = (part.stop - part.start for part in box)
        turned = rows is not None and columns is not None and rows > columns
        return values.reshape(width, height).T if turned else values.reshape(height, width)


class Tiles(Plane):
    """A row of tiles holds the kernels of one output, or of several where that makes the sheet squarer."""

    __slots__ = ("_abreast",)

    def __init__(self, kernels: Tensor, slicing: Slicing) -> None:
        super().__init__(kernels, slicing)
        outputs, inputs, height, width = kernels.shape
        square = math.isqrt(outputs * height // (inputs * width))
        self._abreast = max(count for count in range(1, max(square, 1) + 1) if outputs % count == 0)
        self.shape = (outputs // self._abreast * height, self._abreast * inputs * width)

    def index_of(self, row: int, column: int) -> tuple[int, ...]:
        _, inputs, height, width = self.inputs[0].shape
        beside, kernel = divmod(column // width, inputs)
        return row // height * self._abreast + beside, kernel, row % height, column % width

    def read(self, box: Box) -> Array:
        _, inputs, height, width = self.inputs[0].shape
        first, last = box[0].start // height, -(-box[0].stop // height)
        across = (
            slice(box[1].start // width, -(-box[1].stop // width)) if self._abreast == 1 else slice(0, inputs)
        )
        outputs = slice(first * self._abreast, last * self._abreast)
        values = self.inputs[0].read((outputs, across, slice(0, height), slice(0, width)))
        sheet = (
            values.reshape(last - first, -1, height, width)
            .transpose(0, 2, 1, 3)
            .reshape((last - first) * height, -1)
        )
        top, left = box[0].start - first * height, box[1].start - across.start * width
        return sheet[top : top + box[0].stop - box[0].start, left : left + box[1].stop - box[1].start]


class Difference(Derived):
    """B − A. Where both hold the same NaN or infinity, it is 0."""

    __slots__ = ()

    def __init__(self, a: Tensor, b: Tensor) -> None:
        is_complex = "complex" in (a.dtype.kind, b.dtype.kind)
        super().__init__("difference", [a, b], dtype=DTYPES["complex128" if is_complex else "float64"])

    def read(self, box: Box) -> Array:
        a, b = (arithmetic(tensor.read(box)) for tensor in self.inputs)
        with np.errstate(all="ignore"):
            difference = np.asarray(np.subtract(b, a, dtype=self.dtype.numpy()))
            difference[(a == b) | (np.isnan(a) & np.isnan(b))] = 0
        return difference


class Overview(NamedTuple):
    """Its cells share `box` out evenly."""

    values: Array
    box: Box


def overview(plane: Tensor, box: Box, cells: tuple[int, int], progress: Progress) -> Overview:
    """A cell shows NaN if it covers one, and otherwise its value that is farthest from zero."""
    size = tuple(part.stop - part.start for part in box)
    down, across = (max(1, -(-length // limit)) for length, limit in zip(size, cells, strict=True))
    shape = (-(-size[0] // down), -(-size[1] // across))
    highest, lowest = np.full(shape, -np.inf), np.full(shape, np.inf)

    def extremes(part: Box) -> tuple[Box, Array, Array]:
        values = real(
            plane.read(
                tuple(slice(p.start + b.start, p.stop + b.start) for p, b in zip(part, box, strict=True))
            )
        )
        rows, columns = (
            np.r_[0, np.arange(step - p.start % step, p.stop - p.start, step)]
            for p, step in zip(part, (down, across), strict=True)
        )
        bands = [values[start:stop] for start, stop in pairwise([*rows, len(values)])]
        found = [
            pick.reduceat(
                values if down == 1 else np.stack([pick.reduce(band) for band in bands]), columns, axis=1
            )
            for pick in (np.maximum, np.minimum)
        ]
        top, left = part[0].start // down, part[1].start // across
        return (slice(top, top + len(rows)), slice(left, left + len(columns))), found[0], found[1]

    tasks = (
        executor.Task(min(size[0] * size[1], _PART_ELEMENTS) * 4, partial(extremes, part))
        for part in boxes(size, _PART_ELEMENTS)
    )
    for place, high, low in executor.run(tasks, progress):
        highest[place], lowest[place] = np.maximum(highest[place], high), np.minimum(lowest[place], low)
    return Overview(np.where(-lowest > highest, lowest, highest), box)


def coarser(found: Overview, cells: tuple[int, int]) -> Overview:
    """The same picture in fewer cells, without reading the tensor again."""
    values = StoredTensor.over(MemorySource(found.values.tobytes()), DTYPES["float64"], found.values.shape)
    whole = tuple(slice(0, length) for length in values.shape)
    return Overview(overview(values, whole, cells, Progress()).values, found.box)


def exact_text(value: Array) -> str:
    """The shortest spelling that reads back as the same element."""
    if value.dtype.names:
        return str(complex(arithmetic(np.asarray(value))))
    # ml_dtypes prints six digits, which is too few for bfloat16.
    return str(value) if value.dtype.type.__module__ == "numpy" else repr(float(value))
