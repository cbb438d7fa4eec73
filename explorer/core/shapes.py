"""Shapes, strides, and boxes within a tensor."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"
Shape = tuple[int, ...]
Box = tuple[slice, ...]


def squeezed(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


@lru_cache(maxsize=4096)
def c_strides(shape: Shape) -> Shape:
    strides, step = [], 1
    for length in reversed(shape):
        strides.append(step)
        step *= max(length, 1)
    return tuple(reversed(strides))
