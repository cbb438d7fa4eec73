"""Small pictures of a large matrix that keep its outliers and NaN visible."""

from functools import partial
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from explorer.analysis.measures.matrices import MatrixView
from explorer.analysis.scan import executor
from explorer.analysis.scan.blocks import real
from explorer.core.dtypes import DTYPES
from explorer.core.progress import Progress
from explorer.core.shapes import Array, Box, boxes
from explorer.core.source import MemorySource
from explorer.core.tensor import StoredTensor, Tensor

# Fewer than a scan's, because each thread holds A, B and their difference in float64.
_PART_ELEMENTS = 1 << 19
# It only weighs a task, for bundling and for progress, so float32 stands for every type.
_ELEMENT_BYTES = 4


class Thumbnail(NamedTuple):
    """Its cells share `box` out evenly. A third axis of its values holds red, green and blue."""

    values: Array
    box: Box


def whole_box(tensor: Tensor) -> Box:
    return tuple(slice(0, length) for length in tensor.shape)


def thumbnail(matrix: Tensor, box: Box, cells: tuple[int, int], progress: Progress) -> Thumbnail:
    """A cell shows NaN if it covers one, and otherwise its value that is farthest from zero."""
    size = tuple(span.stop - span.start for span in box)
    cell = tuple(max(1, _ceil_divide(length, limit)) for length, limit in zip(size, cells, strict=True))
    shape = tuple(map(_ceil_divide, size, cell))
    highest, lowest = np.full(shape, -np.inf), np.full(shape, np.inf)
    nbytes = min(prod(size), _PART_ELEMENTS) * _ELEMENT_BYTES
    tasks = (
        executor.Task(nbytes, partial(_extremes, matrix, box, part, cell))
        for part in boxes(size, _PART_ELEMENTS)
    )
    for place, high, low in executor.run(tasks, progress):
        highest[place] = np.maximum(highest[place], high)
        lowest[place] = np.minimum(lowest[place], low)
    return Thumbnail(np.where(-lowest > highest, lowest, highest), box)


def picture_of(matrix: MatrixView, box: Box, cells: tuple[int, int], progress: Progress) -> Thumbnail:
    return _in_colour([thumbnail(channel, box, cells, progress).values for channel in matrix.channels], box)


def coarser(found: Thumbnail, cells: tuple[int, int]) -> Thumbnail:
    """The same picture in fewer cells, without reading the tensor again."""
    channels = []
    for channel in np.moveaxis(np.atleast_3d(found.values), 2, 0):
        values = StoredTensor.over(MemorySource(channel.tobytes()), DTYPES["float64"], channel.shape)
        channels.append(thumbnail(values, whole_box(values), cells, Progress()).values)
    return _in_colour(channels, found.box)


def _in_colour(channels: list[Array], box: Box) -> Thumbnail:
    return Thumbnail(np.dstack(channels) if len(channels) > 1 else channels[0], box)


def _ceil_divide(length: int, step: int) -> int:
    return (length + step - 1) // step


def _extremes(matrix: Tensor, box: Box, part: Box, cell: tuple[int, ...]) -> tuple[Box, Array, Array]:
    """The cells that `part` of `box` touches, and the highest and lowest value that it gives each."""
    in_matrix = (slice(p.start + b.start, p.stop + b.start) for p, b in zip(part, box, strict=True))
    values = real(matrix.read(tuple(in_matrix)))
    down, across = cell
    rows, columns = _cell_starts(part[0], down), _cell_starts(part[1], across)
    bands = [values[start:stop] for start, stop in pairwise([*rows, len(values)])]

    def reduced(pick: np.ufunc) -> Array:
        by_row = values if down == 1 else np.stack([pick.reduce(band) for band in bands])
        return pick.reduceat(by_row, columns, axis=1)

    top, left = part[0].start // down, part[1].start // across
    place = slice(top, top + len(rows)), slice(left, left + len(columns))
    return place, reduced(np.maximum), reduced(np.minimum)


def _cell_starts(span: slice, step: int) -> Array:
    """Counted from the start of `span`, which may lie inside a cell."""
    starts: Array = np.r_[0, np.arange(step - span.start % step, span.stop - span.start, step)]
    return starts
