"""Evaluates a formula with numpy or as machine code. Both give the same values."""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from explorer.core.shapes import Array

# Takes a list of flat arrays, and then constants. It may use what `Lanes` has, and not look at the values.
Formula = Callable[..., Array]

FLOATS = ("bfloat16", "float16", "float32", "float64")
# A thread that waits for another's failing import is given the unfinished module.
_IMPORTING = threading.Lock()


def with_numpy(
    formula: Formula, inputs: Sequence[Array], constants: tuple[Hashable, ...], out: Array
) -> None:
    out[:] = formula(inputs, *constants)


def compiled(formula: Formula, inputs: Sequence[Array], constants: tuple[Hashable, ...], out: Array) -> None:
    """Only for `FLOATS`, and if `can_compile`."""
    done = _loop(formula, constants, tuple(one.dtype for one in inputs), out.dtype)(inputs, out)
    if done < len(out):
        with_numpy(formula, [one[done:] for one in inputs], constants, out[done:])


@cache
def can_compile() -> bool:
    try:
        with _IMPORTING:
            from explorer.core.compiling.loop import require_support
        require_support()
    # Some platforms have no llvmlite.
    except (ModuleNotFoundError, OSError):
        return False
    return True


@lru_cache(maxsize=256)
def _loop(
    formula: Formula, constants: tuple[Hashable, ...], inputs: tuple[np.dtype[Any], ...], out: np.dtype[Any]
) -> Callable[[Sequence[Array], Array], int]:
    from explorer.core.compiling.loop import Loop

    return Loop(lambda values: formula(values, *constants), inputs, out)
