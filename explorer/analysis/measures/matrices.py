"""A tensor of any rank as a lazy matrix, for heatmaps and tables of values."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from explorer.analysis.scan.blocks import arithmetic
from explorer.core.derived import Derived
from explorer.core.dtypes import DTYPES
from explorer.core.shapes import Array, Box, Shape
from explorer.core.tensor import Tensor

# A four-dimensional tensor whose last two lengths are at most this is taken for a convolution's weight.
_MAX_KERNEL_SIZE = 32
_COLOUR_CHANNELS = 3
# Width over height, up to which a sheet of tiles is widened. Panes are wider than they are high.
_WIDEST_SHEET = 2


class Slicing(NamedTuple):
    """Which axes run down and across, and the index on each other axis. A missing axis is None."""

    rows: int | None
    columns: int | None
    fixed: tuple[int, ...]
    # Convolution kernels side by side: outputs down, inputs across.
    tiles: bool = False
    # With tiles: one for each output, whose three input channels are shown as red, green and blue.
    rgb: bool = False

    @classmethod
    def first_of(cls, shape: Shape) -> Slicing:
        """The last two axes that are longer than 1, or else the last of the others."""
        by_preference = sorted(range(len(shape)), key=lambda axis: (shape[axis] > 1, axis))
        axes = sorted(by_preference[-2:])
        rows = axes[0] if len(axes) == 2 else None
        columns = axes[-1] if axes else None
        is_convolution = len(shape) == 4 and max(shape[2:]) <= _MAX_KERNEL_SIZE
        takes_pictures = is_convolution and shape[1] == _COLOUR_CHANNELS and min(shape[2:]) > 1
        return cls(rows, columns, (0,) * len(shape), tiles=is_convolution, rgb=takes_pictures)

    def of(self, tensor: Tensor) -> MatrixView:
        return KernelGrid(tensor, self) if self.tiles else MatrixView(tensor, self)


class MatrixView(Derived):
    __slots__ = ("slicing",)

    def __init__(self, tensor: Tensor, slicing: Slicing) -> None:
        shape = tuple(1 if axis is None else tensor.shape[axis] for axis in (slicing.rows, slicing.columns))
        super().__init__("", [tensor], shape)
        self.slicing = slicing

    @property
    def channels(self) -> list[MatrixView]:
        """The matrices that make its picture: itself, or one each for red, green and blue."""
        return [self]

    @property
    def tile_shape(self) -> Shape:
        return 1, 1

    def index_of(self, row: int, column: int) -> tuple[int, ...]:
        """In the tensor that this is a view of."""
        free = {self.slicing.rows: row, self.slicing.columns: column}
        return tuple(free.get(axis, at) for axis, at in enumerate(self.slicing.fixed))

    def read(self, box: Box) -> Array:
        rows, columns, fixed = self.slicing.rows, self.slicing.columns, self.slicing.fixed
        free = {rows: box[0], columns: box[1]}
        values = self.inputs[0].read(
            tuple(free.get(axis, slice(at, at + 1)) for axis, at in enumerate(fixed))
        )
        height, width = (span.stop - span.start for span in box)
        is_transposed = rows is not None and columns is not None and rows > columns
        return values.reshape(width, height).T if is_transposed else values.reshape(height, width)


class KernelGrid(MatrixView):
    """A row of tiles holds the kernels of one output, or of several where the sheet would be narrow."""

    __slots__ = ("_outputs_per_row", "_shown_inputs")

    def __init__(self, kernels: Tensor, slicing: Slicing, channel: int = 0) -> None:
        """In RGB, it holds one `channel` of the three."""
        super().__init__(kernels, slicing)
        outputs, all_inputs, height, width = kernels.shape
        self._shown_inputs = range(channel, channel + 1) if slicing.rgb else range(all_inputs)
        inputs = len(self._shown_inputs)
        most = max(math.isqrt(_WIDEST_SHEET * outputs * height // (inputs * width)), 1)
        self._outputs_per_row = max(count for count in range(1, most + 1) if outputs % count == 0)
        self.shape = (outputs // self._outputs_per_row * height, self._outputs_per_row * inputs * width)

    @property
    def channels(self) -> list[MatrixView]:
        if not self.slicing.rgb:
            return [self]
        return [KernelGrid(self.inputs[0], self.slicing, channel) for channel in range(_COLOUR_CHANNELS)]

    @property
    def tile_shape(self) -> Shape:
        return self.inputs[0].shape[2:]

    def index_of(self, row: int, column: int) -> tuple[int, ...]:
        height, width = self.tile_shape
        output_in_row, kernel = divmod(column // width, len(self._shown_inputs))
        output = row // height * self._outputs_per_row + output_in_row
        return output, self._shown_inputs[kernel], row % height, column % width

    def read(self, box: Box) -> Array:
        height, width = self.tile_shape
        down = _tiles_under(box[0], height)
        across = _tiles_under(box[1], width) if self._outputs_per_row == 1 else slice(0, None)
        outputs = slice(down.start * self._outputs_per_row, down.stop * self._outputs_per_row)
        inputs = self._shown_inputs[across]
        kernels = self.inputs[0].read(
            (outputs, slice(inputs.start, inputs.stop), slice(0, height), slice(0, width))
        )
        rows = down.stop - down.start
        grid = kernels.reshape(rows, -1, height, width).transpose(0, 2, 1, 3).reshape(rows * height, -1)
        top, left = down.start * height, across.start * width
        return grid[box[0].start - top : box[0].stop - top, box[1].start - left : box[1].stop - left]


def _tiles_under(span: slice, tile_length: int) -> slice:
    return slice(span.start // tile_length, (span.stop + tile_length - 1) // tile_length)


class Difference(Derived):
    """B − A. Where both hold the same NaN or infinity, it is 0."""

    __slots__ = ()

    def __init__(self, a: Tensor, b: Tensor) -> None:
        is_complex = "complex" in (a.dtype.kind, b.dtype.kind)
        super().__init__("", [a, b], dtype=DTYPES["complex128" if is_complex else "float64"])

    def read(self, box: Box) -> Array:
        a, b = (arithmetic(tensor.read(box)) for tensor in self.inputs)
        with np.errstate(all="ignore"):
            difference = np.asarray(np.subtract(b, a, dtype=self.dtype.numpy()))
            difference[(a == b) | (np.isnan(a) & np.isnan(b))] = 0
        return difference


def exact_text(value: Array) -> str:
    """A short spelling that reads back as the same element."""
    if value.dtype.names:
        return str(complex(arithmetic(np.asarray(value))))
    # ml_dtypes prints six digits, which is too few for bfloat16. float32 holds all its values.
    return str(value if value.dtype.type.__module__ == "numpy" else np.float32(value))
