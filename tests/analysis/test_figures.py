"""Figures agree with exact arithmetic, wherever the values lie."""

import math
from decimal import Decimal

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import explorer
from explorer.analysis.diff.distance import Tolerance, distances
from explorer.analysis.measures.counts import histograms, zeros_of_all
from explorer.analysis.measures.planes import Difference, Slicing, overview
from explorer.analysis.measures.statistics import statistics_of_all
from explorer.analysis.scan.tasks import SMALL_ELEMENTS
from explorer.core.derived import Packed
from explorer.core.dtypes import DTYPES
from explorer.core.source import MemorySource
from explorer.core.tensor import StoredTensor

SIZE = 1_300_003


def stored(values):
    return StoredTensor.over(MemorySource(values.tobytes()), DTYPES[values.dtype.name], values.shape)


def drawn(name, centre, spread, seed):
    values = np.random.default_rng(seed).normal(centre, spread, SIZE)
    if name == "bool":
        return values > centre
    values = values + 1j * values[::-1] if "complex" in name else values
    return values.astype(DTYPES[name].numpy())


CASES = [
    (name, 20, 3) for name, dtype in DTYPES.items() if dtype.kind != "packed" and name != "complex32"
] + [
    ("float32", 0, 1e-25),
    ("float32", 1e-25, 1e-27),
    ("float32", 0, 1e-42),
    ("float32", 0, 0.02),
    ("float32", 1e6, 0.5),
    ("float32", 0, 5e37),
    ("float32", 0.3, 0),
    ("float16", 64_000, 200),
    ("float16", 0, 1e4),
    ("bfloat16", 0, 1e-25),
    ("bfloat16", 0, 5e37),
    ("float64", 1e12, 1e-2),
    ("float64", 0, 1e-200),
    ("float64", 0, 3e307),
    ("int64", 1e15, 1e3),
]


def exactly(values, spread):
    """In float64, scaled by a power of two so that nothing overflows."""
    scale = 2.0 ** math.frexp(spread or 1)[1]
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64) / scale, scale


def statistics(tensor):
    return next(statistics_of_all([tensor], explorer.Progress()))


@pytest.mark.parametrize(("name", "centre", "spread"), CASES)
def test_statistics(name, centre, spread):
    values = drawn(name, centre, spread, 0)
    found, (wide, scale) = statistics(stored(values)), exactly(values, spread)
    wide = np.abs(wide) if "complex" in name else wide
    expected = [
        float(figure) * scale for figure in (wide.min(), wide.max(), wide.mean(), (wide - wide[0]).std())
    ]
    assert [found.min, found.max, found.mean, found.std] == pytest.approx(expected, rel=1e-5, abs=0)
    assert (next(zeros_of_all([stored(values)], explorer.Progress())), found.finite) == (
        np.count_nonzero(wide == 0),
        SIZE,
    )
    assert histograms([stored(values)], [found], explorer.Progress())[0].counts.sum() == SIZE


@pytest.mark.parametrize("related", [True, False])
@pytest.mark.parametrize(("name", "centre", "spread"), CASES)
def test_diff_figures(name, centre, spread, related):
    a, b = drawn(name, centre, spread, 0), drawn(name, centre, spread or 1e-3, 1)
    if related:
        b[: SIZE - 1000] = a[: SIZE - 1000]
    (found,) = distances([(stored(a), stored(b))], Tolerance(), explorer.Progress())
    (x, scale), (y, _) = exactly(a, spread), exactly(b, spread)
    norm = np.linalg.norm
    expected = [
        float(Decimal(float(np.abs(y - x).max())) * Decimal(scale)),
        norm(y - x) / norm(x),
        np.vdot(x, y).real / norm(x) / norm(y),
    ]
    assert [found.max_abs, found.rel_l2, found.cosine] == pytest.approx(expected, rel=1e-5, abs=0)
    assert found.changed == np.count_nonzero(x != y)


def small_pair(rng):
    """Of any kind that is measured in a way of its own, and around the size where joining ends."""
    name = rng.choice(["float32"] * 5 + ["bfloat16", "float16", "float64", "int64", "bool"])
    size = rng.choice([0, 1, 2, 7, 100, SMALL_ELEMENTS, SMALL_ELEMENTS + 1, 20_000])
    centre, spread = rng.choice([(0, 1), (1e4, 0.1), (3, 0), (0, 1e-25)])
    a = rng.normal(centre, spread, size)
    b = [a, a + rng.normal(0, spread / 9, size), rng.normal(0, 1, size), -a, a * 0][rng.integers(5)]
    a, b = (side.astype(DTYPES[name].numpy()) for side in (a, b))
    if size and "float" in name and rng.random() < 0.2:
        b[-1] = rng.choice([np.nan, np.inf])
    return a, b


@pytest.mark.parametrize("tolerance", [Tolerance(), Tolerance(0.05), Tolerance(1e-3, 0.1)])
def test_many_tensors_at_once_each_get_their_own_figures(tolerance):
    rng = np.random.default_rng(0)
    pairs = [small_pair(rng) for _ in range(700)]
    tensors = [(stored(a), stored(b)) for a, b in pairs]
    # Every other B has no storage of its own.
    tensors[::2] = [(a, Packed(b)) for a, b in tensors[::2]]
    for (a, b), figures, of_b in zip(
        pairs,
        distances(tensors, tolerance, explorer.Progress()),
        statistics_of_all([b for _, b in tensors], explorer.Progress()),
        strict=True,
    ):
        finite = np.isfinite(b.astype(np.float64))
        x, y = a[finite].astype(np.float64), b[finite].astype(np.float64)
        beyond = np.count_nonzero(np.abs(y - x) > tolerance.atol + tolerance.rtol * np.abs(x))
        assert (figures.elements, figures.changed) == (a.size, beyond + a.size - x.size)
        assert (of_b.finite, of_b.nan + of_b.inf) == (y.size, b.size - y.size)
        if y.size:
            assert of_b[1:5] == pytest.approx([y.min(), y.max(), y.mean(), y.std()], rel=1e-5, abs=0)
        if finite.all() and x.any() and y.any():
            norm = np.linalg.norm
            expected = [np.abs(y - x).max(), norm(y - x) / norm(x), x @ y / norm(x) / norm(y)]
            assert [figures.max_abs, figures.rel_l2, figures.cosine] == pytest.approx(
                expected, rel=1e-5, abs=0
            )


def test_one_value_at_the_far_end_of_float32_from_all_the_others():
    values = np.full(1_000_000, 3e38, np.float32)
    values[7] *= -1
    assert statistics(stored(values)).std == pytest.approx(values.astype(np.float64).std(), rel=1e-5)


def test_a_zero_that_changes_its_sign_is_no_change():
    a = np.tile(np.float32([1, 0.0, -0.0]), 10_000)
    b = np.tile(np.float32([1, -0.0, 0.0]), 10_000)
    b[0] = 3
    (found,) = distances([(stored(a), stored(b))], Tolerance(), explorer.Progress())
    assert (found.changed, found.max_abs) == (1, 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.int64])
@pytest.mark.parametrize("value", [0, 1, 2**60])
def test_one_changed_bit_among_millions_is_found(dtype, value):
    weight = (torch.randn(3_000_000) * 9).to(dtype)
    weight[2_222_222] = value
    torch.save({"w": weight}, "a.pt")
    weight.view(torch.uint8)[2_222_222 * dtype.itemsize] ^= 1
    torch.save({"w": weight}, "b.pt")
    (entry,) = explorer.diff("a.pt", "b.pt")["tensors"]
    assert (entry["status"], entry["share_changed"]) == ("changed", 1 / 3_000_000)
    assert entry["max_abs"] > 0


def test_statistics_cover_the_finite_elements_and_json_stays_strict(ckpt):
    torch.save(
        {
            "w": torch.tensor([1, 3, math.nan, math.inf, -math.inf]),
            "none": torch.tensor([math.nan]),
            "empty": torch.ones(0),
        },
        "in.pt",
    )
    some, none, empty = (
        tensor["stats"] for tensor in ckpt("info", "in.pt", "--json", "--stats").json["tensors"]
    )
    assert [some[key] for key in ("min", "max", "mean", "std", "nan", "inf")] == [1, 3, 2, 1, 1, 2]
    assert (none["mean"], none["nan"], empty["max"]) == (None, 1, None)


def test_histogram_is_numpys():
    values = np.random.default_rng(0).normal(size=50_000)
    (found,) = histograms([stored(values)], [statistics(stored(values))], explorer.Progress())
    assert found.counts.tolist() == np.histogram(values, len(found.counts))[0].tolist()


@given(st.lists(st.integers(1, 6), max_size=5).map(tuple), st.randoms())
def test_every_cell_of_a_plane_is_the_element_that_it_names(shape, rng):
    values = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    slicing = Slicing.first_of(shape)
    if len(shape) > 2 and rng.random() < 0.6:
        slicing = Slicing(*rng.sample(range(len(shape)), 2), tuple(map(rng.randrange, shape)))
    plane = slicing.of(stored(values))
    box = tuple(
        slice(start := rng.randrange(length), rng.randint(start + 1, length)) for length in plane.shape
    )
    cells = [
        [values[plane.index_of(row, column)] for column in range(box[1].start, box[1].stop)]
        for row in range(box[0].start, box[0].stop)
    ]
    assert plane.read(box).tolist() == cells


def test_scaling_down_keeps_outliers_and_nan_visible():
    values = np.random.default_rng(0).normal(size=(3001, 1777)).astype(np.float32)
    values[5, 1700], values[2999, 3], values[1500, 900] = -500, 400, np.nan
    picture = overview(stored(values), (slice(0, 3001), slice(0, 1777)), (30, 20), explorer.Progress()).values
    assert (picture.shape, picture[0, -1], picture[-1, 0]) == ((30, 20), -500, 400)
    assert np.argwhere(np.isnan(picture)).tolist() == [[14, 10]]
    assert not Difference(stored(values), stored(values)).numpy().any()
