"""Every call into numkong, whose kernels use the processor's vector instructions.

Each takes any buffer, and lets other threads run unless it says otherwise.
"""

import ctypes
from typing import Any, Literal

import numkong
from numkong import _numkong  # type: ignore[attr-defined]

# numkong's Python reductions hold the interpreter's lock. The same kernels in its C interface do not.
_LIBRARY = ctypes.CDLL(_numkong.__file__)
_IN_C = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}
# Up to this many values, a call through ctypes takes longer than its kernel.
_FEW = 1 << 15
# Without it, numpy is the quicker at widening bfloat16, at dot products and at counting.
HAS_AVX512 = numkong.get_capabilities()["skylake"]


def convert(values: Any, dtype: Literal["float16", "bfloat16", "float32"], out: Any) -> None:
    """Between float32 and a 16-bit float. numpy is 5 to 30 times slower, but keeps every NaN one."""
    numkong.astype(values, dtype, out=out)


def typed(memory: Any, dtype: str, *shape: int) -> Any:
    """Writable memory as values of `dtype`. A buffer has no way to say that it holds bfloat16."""
    return numkong.from_pointer(_address(memory), shape, dtype, owner=memory)  # type: ignore[arg-type]


def _address(memory: Any) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def extremes(values: memoryview, dtype: str) -> tuple[int, int]:
    """Where the smallest and the largest are, among finite floats of 16 or 32 bits."""
    if len(values) <= _FEW:
        found = numkong.minmax(values, dtype=dtype)  # type: ignore[arg-type]
        assert found is not None
        return found[1], found[3]
    _, lowest, _, highest = _reduced(f"minmax_{_IN_C[dtype]}", values, ctypes.c_size_t, 4)
    return lowest, highest


def sum_and_squares(values: memoryview) -> tuple[float, float]:
    """Of float32 values, in float64."""
    if len(values) <= _FEW:
        return numkong.moments(values)
    total, squares = _reduced("moments_f32", values, ctypes.c_double, 2)
    return total, squares


def _reduced(kernel: str, values: memoryview, result_type: Any, count: int) -> list[Any]:
    """A reduction takes its values, their number and their stride, and then a place for each result."""
    results = [result_type() for _ in range(count)]
    where = ctypes.c_void_p(_address(values)), ctypes.c_size_t(len(values)), ctypes.c_size_t(values.itemsize)
    getattr(_LIBRARY, f"nk_reduce_{kernel}")(*where, *map(ctypes.byref, results))
    return [result.value for result in results]


def shifted(values: Any, by: float) -> Any:
    return numkong.scale(values, alpha=1, beta=by)


def wide_sum(values: Any) -> float:
    """In float64. It holds the interpreter's lock."""
    return float(numkong.sum(values))


def dots(rows: Any, other_rows: Any) -> Any:
    """Row by row, in floats of twice the size. Given no rows, numkong would hold the lock."""
    return numkong.dot(rows, other_rows)


def squared_distances(rows: Any, other_rows: Any) -> Any:
    """Of float32 values, row by row, in float64."""
    return numkong.sqeuclidean(rows, other_rows)


def shares_unequal(rows: Any, other_row: Any) -> Any:
    """Of 32-bit integers: for each row, the share that differ from `other_row`."""
    return numkong.jaccard(rows, other_row, "uint32")
