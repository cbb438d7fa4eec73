"""The quick kernels agree with float64 on drawn floats of every size, from denormal to the largest."""

import ml_dtypes
import numpy as np
import pytest

import explorer
from explorer.analysis.diff.distance import Tolerance
from explorer.analysis.diff.distances.pairs import distances
from explorer.analysis.measures.statistics import statistics_of_all
from explorer.analysis.scan.scratch import TASK_ELEMENTS
from explorer.analysis.scan.tasks import ROW_ELEMENTS
from explorer.core import kernels
from explorer.core.dtypes import DTYPES
from tests.analysis.arrays import stored

FLOATS = ["bfloat16", "float16", "float32"]
# Whole rows and ragged ones, on both sides of where the kernels change.
SIZES = [9 * ROW_ELEMENTS, 5003, 80 * ROW_ELEMENTS, 40_001]


def drawn_floats(rng, name, size):
    """Around one magnitude or over many, with a few values from the ends of the type."""
    dtype = DTYPES[name].numpy()
    limits = ml_dtypes.finfo(dtype)
    least, most = float(limits.smallest_subnormal), float(limits.max)
    powers = np.log2([least, most])
    spread = rng.choice([0.02, least * 9, most / 9, 2 ** rng.uniform(*powers)])
    values = rng.normal(rng.choice([0, 0, 1, -300]), 1, size) * spread
    if rng.random() < 0.15:
        values = 2 ** rng.uniform(*powers, size) * rng.choice([-1, 1], size)
    values = values.clip(-most, most).astype(dtype)
    ends = rng.choice([0.0, -0.0, least, most, -most, np.nan, np.inf, -np.inf], rng.choice([0, 0, 1, 3]))
    values[rng.integers(size, size=len(ends))] = ends
    return values


def drawn_later(rng, earlier):
    """The same but for a few elements, a little way on, turned round, or unrelated."""
    other = drawn_floats(rng, earlier.dtype.name, earlier.size)
    noise = rng.normal(1, rng.choice([1e-3, 0.1]), earlier.size)
    sparse = np.where(rng.random(earlier.size) < 1e-3, other, earlier)
    near = (earlier.astype(np.float64) * noise).astype(earlier.dtype)
    return [earlier, sparse, near, near, -near, other][rng.integers(6)]


@pytest.fixture(autouse=True, params=[False, True], ids=["without AVX-512", "with AVX-512"])
def either_processor(request, monkeypatch):
    """Both ways run on any processor."""
    monkeypatch.setattr(kernels, "HAS_AVX512", request.param)


@pytest.fixture(scope="module", params=FLOATS)
def pairs(request):
    rng = np.random.default_rng(FLOATS.index(request.param))
    with np.errstate(all="ignore"):
        earlier = [drawn_floats(rng, request.param, size) for size in [*SIZES * 25, TASK_ELEMENTS + 1]]
        return [(one, drawn_later(rng, one)) for one in earlier]


def test_statistics_are_those_of_float64(pairs):
    arrays = [b for _, b in pairs]
    results = statistics_of_all(list(map(stored, arrays)), explorer.Progress())
    for values, found in zip(arrays, results, strict=True):
        wide = values.astype(np.float64)
        finite = wide[np.isfinite(wide)]
        assert (found.nan, found.inf) == (np.isnan(wide).sum(), np.isinf(wide).sum())
        assert (found.finite, found.min, found.max) == (finite.size, finite.min(), finite.max())
        assert found.mean == pytest.approx(finite.mean(), rel=0, abs=1e-12 * np.abs(finite).mean())
        assert found.std == pytest.approx(finite.std(), rel=1e-7, abs=0)


def measured(pairs, tolerance):
    return distances([(stored(a), stored(b)) for a, b in pairs], tolerance, explorer.Progress())


def finite_in_both(a, b):
    finite = np.isfinite(a) & np.isfinite(b)
    return a[finite].astype(np.float64), b[finite].astype(np.float64)


def test_a_distance_is_that_of_float64(pairs):
    for (a, b), found in zip(pairs, measured(pairs, Tolerance()), strict=True):
        x, y = finite_in_both(a, b)
        sizes = [np.linalg.norm(one) / a.size**0.5 for one in (x, y, y - x)]
        assert [found.rms_a, found.rms_b, found.rms_change] == pytest.approx(sizes, rel=1e-6, abs=0)
        assert found.overlap == pytest.approx(x @ y / np.linalg.norm(x) / np.linalg.norm(y), abs=1e-6)
        assert found.max_abs == pytest.approx(np.inf if found.broken else abs(y - x).max(), rel=1e-7, abs=0)


@pytest.mark.parametrize(
    "tolerance",
    [Tolerance(), Tolerance(2**-10), Tolerance(0, 2**-7), Tolerance(1e-6, 1e-3), Tolerance(1e-44)],
)
@np.errstate(invalid="ignore")
def test_changed_elements_are_counted_exactly(pairs, tolerance):
    for (a, b), found in zip(pairs, measured(pairs, tolerance), strict=True):
        x, y = finite_in_both(a, b)
        broken = np.count_nonzero((a != b) & ~(np.isnan(a) & np.isnan(b))) - np.count_nonzero(x != y)
        beyond = np.count_nonzero(abs(y - x) > tolerance.atol + tolerance.rtol * abs(x))
        assert (found.changed, found.broken) == (beyond + broken, broken)
