"""Every call into numkong, whose kernels use the processor's vector instructions. Each takes any buffer."""

from typing import Any, Literal

import numkong


def convert(values: Any, dtype: Literal["float16", "bfloat16", "float32"], out: Any) -> None:
    """Between float32 and a 16-bit float. numpy is 5 to 30 times slower, but keeps every NaN one."""
    numkong.astype(values, dtype, out=out)


def extremes(values: Any) -> tuple[float, float] | None:
    """The smallest and the largest, unless all are NaN. It holds the interpreter's lock."""
    found = numkong.minmax(values)
    return (found[0], found[2]) if found else None


def sum_and_squares(values: Any) -> tuple[float, float]:
    """In float64. It holds the interpreter's lock."""
    total, squares = numkong.moments(values)
    return total, squares


def shifted(values: Any, by: float) -> Any:
    return numkong.scale(values, alpha=1, beta=by)


def wide_sum(values: Any) -> float:
    """In float64."""
    return float(numkong.sum(values))


def wide_dots(rows: Any, other_rows: Any) -> Any:
    """Row by row, in float64. Only when it is given rows does numkong let other threads run."""
    return numkong.dot(rows, other_rows)
