"""Reads a strided view out of a byte source, in bounded memory."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from explorer.core.shapes import Array, Shape, c_strides
from explorer.core.source import ByteSource

_MAX_SPAN_BYTES = 2 << 20
# Past this, a read of its own costs less than reading through the gap to it.
_GAP_BYTES = 16 << 10
_REMOTE_GAP_BYTES = 1 << 20
# A block this large is a step of a pass over the tensor, and not a look at a few values.
_PASS_BYTES = 256 << 10
_STRIP = 64


def gather(source: ByteSource, dtype: np.dtype[Any], start: int, shape: Shape, strides: Shape) -> Array:
    if 0 in shape:
        return np.empty(shape, dtype)
    if strides == c_strides(shape):
        return np.ndarray(shape, dtype, _read(source, start * dtype.itemsize, prod(shape) * dtype.itemsize))
    span = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    if span <= prod(shape) or span * dtype.itemsize <= _MAX_SPAN_BYTES:
        raw = _read(source, start * dtype.itemsize, span * dtype.itemsize)
        byte_strides = tuple(s * dtype.itemsize if n > 1 else 0 for n, s in zip(shape, strides, strict=True))
        return np.ndarray(shape, dtype, raw, strides=byte_strides)

    axis = max((axis for axis, length in enumerate(shape) if length > 1), key=strides.__getitem__)
    length, stride = shape[axis], strides[axis]
    row_shape, row_strides = shape[:axis] + shape[axis + 1 :], strides[:axis] + strides[axis + 1 :]
    row_span = span - (length - 1) * stride
    rows = np.empty((length, *row_shape), dtype)
    far_apart = (stride - row_span) * dtype.itemsize > _GAP_BYTES
    if source.is_remote and (stride * dtype.itemsize <= _REMOTE_GAP_BYTES or rows.nbytes >= _PASS_BYTES):
        from explorer.core.spool import spooled

        source = spooled(source, start * dtype.itemsize, span * dtype.itemsize, rows.nbytes)
    if far_apart and all(
        n == 1 or s * dtype.itemsize == own
        for n, s, own in zip(row_shape, row_strides, rows.strides[1:], strict=True)
    ):
        target, size = rows.reshape(-1).view(np.uint8).data, row_span * dtype.itemsize
        for row in range(length):
            source.read_into((start + row * stride) * dtype.itemsize, target[row * size : (row + 1) * size])
    else:
        step = 1 if far_apart else max(1, (_MAX_SPAN_BYTES // dtype.itemsize - row_span) // stride + 1)
        for row in range(0, length, step):
            part = (min(step, length - row), *row_shape)
            rows[row : row + step] = gather(source, dtype, start + row * stride, part, (stride, *row_strides))
    return np.moveaxis(rows, 0, axis)


def _read(source: ByteSource, offset: int, size: int) -> Array:
    raw = np.empty(size, np.uint8)
    source.read_into(offset, raw.data)
    return raw


def in_c_order(values: Array) -> Array:
    """A transposed matrix is copied in strips that stay in the cache: several times quicker."""
    if values.flags.c_contiguous:
        return values
    if values.ndim != 2 or values.strides[0] >= values.strides[1]:
        return np.ascontiguousarray(values)
    turned = np.empty(values.shape, values.dtype)
    for column in range(0, values.shape[1], _STRIP):
        turned[:, column : column + _STRIP] = values[:, column : column + _STRIP]
    return turned


def conjugated(values: Array) -> Array:
    if values.dtype.names is None:
        return np.asarray(np.conjugate(values))
    flipped = values.copy()
    flipped["imag"] = -values["imag"]
    return flipped
