"""The slow way to a distance, which takes every dtype, NaN, Inf and values whose squares overflow."""

import math

import numpy as np

from explorer.analysis.diff.distance import Distance, Tolerance, from_sums
from explorer.analysis.scan.blocks import dot, scale_for
from explorer.core.shapes import Array

# From here up, float64 cannot tell every integer from the next.
_INEXACT_INTEGERS = 2.0**53


def of_any_type(a: Array, b: Array, tolerance: Tolerance) -> Distance:
    size, broken, spoiled = a.size, 0, 0
    finite = np.isfinite(a) & np.isfinite(b)
    if not finite.all():
        broken = int(np.count_nonzero(~finite & (a != b) & ~(np.isnan(a) & np.isnan(b))))
        spoiled = int(np.count_nonzero(~finite & np.isfinite(a)))
        a, b = a[finite], b[finite]
    wide = np.complex128 if "c" in (a.dtype.kind, b.dtype.kind) else np.float64
    x, y = a.astype(wide), b.astype(wide)
    gaps = _exact_gaps(a, b, x, y)
    changed, largest = int(np.count_nonzero(gaps > tolerance.limits(x))), float(gaps.max(initial=0))
    halving = 1
    # Opposite values near the top of float64 are further apart than it can hold.
    if math.isinf(largest):
        gaps, halving = np.abs(b / 2 - a / 2), 2
    (x, x_scale), (y, y_scale), (gaps, gap_scale) = _scaled(x), _scaled(y), _scaled(gaps)
    found = from_sums(size, changed + broken, largest, dot(x, x), dot(y, y), dot(x, y), dot(gaps, gaps))
    return found._replace(
        max_abs=math.inf if broken else largest,
        rms_a=found.rms_a * x_scale,
        rms_b=found.rms_b * y_scale,
        rms_change=found.rms_change * gap_scale * halving,
        broken=broken,
        spoiled=spoiled,
    )


def _exact_gaps(a: Array, b: Array, wide_a: Array, wide_b: Array) -> Array:
    """|B − A|, also between large integers that widening has rounded to the same float."""
    if np.result_type(a, b).kind in "iu":
        highest, lowest = np.maximum(a, b).astype(np.uint64), np.minimum(a, b).astype(np.uint64)
        return np.asarray(highest - lowest, np.float64)
    gaps: Array = np.abs(wide_b - wide_a)
    if wide_a.dtype == np.float64 and (a.dtype.kind in "iu" or b.dtype.kind in "iu"):
        rounded = np.flatnonzero((gaps == 0) & (np.abs(wide_a) >= _INEXACT_INTEGERS))
        gaps[rounded] = [abs(int(a[at]) - int(b[at])) for at in rounded]
    return gaps


def _scaled(values: Array) -> tuple[Array, float]:
    """As real numbers whose squares fit in float64, and what they were divided by."""
    if values.dtype.kind == "c":
        values = values.view(np.float64)
    scale = scale_for(float(max(values.max(initial=0), -values.min(initial=0))))
    return (values if scale == 1 else values / scale), scale
