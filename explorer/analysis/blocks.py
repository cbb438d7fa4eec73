"""Blocks of values in the form that numpy computes with quickly."""

from collections.abc import Iterator

import numpy as np

from explorer.core.tensor import Array, Tensor

# One task reads this many elements, and works through them in blocks that stay in the processor's cache.
TASK_ELEMENTS = 1 << 20
BLOCK_ELEMENTS = 1 << 16


def has_numbers(tensor: Tensor) -> bool:
    return tensor.dtype.kind != "packed"


def arithmetic(values: Array) -> Array:
    """The same values in a type that numpy computes with quickly."""
    if values.dtype.names:
        return np.asarray(values["real"] + 1j * values["imag"].astype(np.float64))
    if values.dtype.kind in "iubc" or values.dtype in (np.float32, np.float64):
        return values
    return values.astype(np.float32)


def real(values: Array) -> Array:
    """As `arithmetic`, with complex numbers as their magnitudes."""
    values = arithmetic(values)
    return np.abs(values.astype(np.complex128)) if values.dtype.kind == "c" else values


def cache_blocks(values: Array) -> Iterator[Array]:
    flat = values.ravel()
    return (flat[start : start + BLOCK_ELEMENTS] for start in range(0, flat.size, BLOCK_ELEMENTS))
