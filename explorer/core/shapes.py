"""Shapes, strides, and boxes within a tensor."""

import itertools
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"
Shape = tuple[int, ...]
Box = tuple[slice, ...]
MAX_DIMENSIONS = 64


def squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


@lru_cache(maxsize=4096)
def c_strides(shape: Shape) -> Shape:
    strides, step = [], 1
    for length in reversed(shape):
        strides.append(step)
        step *= max(length, 1)
    return tuple(reversed(strides))


@lru_cache(maxsize=4096)
def is_in_c_order(shape: Shape, strides: Shape) -> bool:
    step = 1
    for length, stride in zip(reversed(shape), reversed(strides), strict=True):
        if stride != step and length > 1:
            return False
        step *= length
    return True


def is_shape(lengths: Sequence[object]) -> bool:
    return len(lengths) <= MAX_DIMENSIONS and all(type(length) is int and length >= 0 for length in lengths)


def strides_of(shape: Shape, fortran: bool) -> Shape:
    return c_strides(shape[::-1])[::-1] if fortran else c_strides(shape)


def boxes(shape: Shape, elements: int) -> Iterator[Box]:
    """Cut `shape` into boxes of at most `elements` that follow each other in C order."""
    if 0 in shape:
        return
    axis, inner = len(shape), 1
    while axis and inner * shape[axis - 1] <= elements:
        axis -= 1
        inner *= shape[axis]
    whole = tuple(slice(0, length) for length in shape[axis:])
    if not axis:
        yield whole
        return
    rows, length = elements // inner, shape[axis - 1]
    for outer in itertools.product(*map(range, shape[: axis - 1])):
        for start in range(0, length, rows):
            yield (*(slice(i, i + 1) for i in outer), slice(start, min(start + rows, length)), *whole)
