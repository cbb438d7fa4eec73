"""Statistics and counts agree with exact arithmetic, wherever the values lie."""

import math

import numpy as np
import pytest
import torch

import explorer
from explorer.analysis.measures.counts import histograms, zeros_of_all
from explorer.analysis.measures.statistics import statistics_of_all
from tests.analysis.arrays import DISTRIBUTIONS, SIZE, drawn, exactly, small_pairs, statistics, stored


class Sample:
    def __init__(self, name, centre, spread):
        values = drawn(name, centre, spread, 0)
        self.tensor = stored(values)
        self.statistics = statistics(self.tensor)
        wide, self.scale = exactly(values, spread)
        self.wide = np.abs(wide) if "complex" in name else wide


@pytest.fixture(scope="module", params=DISTRIBUTIONS, ids=str)
def sample(request):
    return Sample(*request.param)


def test_extremes_mean_and_std_are_those_of_float64(sample):
    found, wide = sample.statistics, sample.wide
    expected = [
        float(one) * sample.scale for one in (wide.min(), wide.max(), wide.mean(), (wide - wide[0]).std())
    ]
    assert [found.min, found.max, found.mean, found.std] == pytest.approx(expected, rel=1e-5, abs=0)


def test_every_finite_element_is_counted(sample):
    assert sample.statistics.finite == SIZE


def test_every_zero_is_counted(sample):
    assert next(zeros_of_all([sample.tensor], explorer.Progress())) == np.count_nonzero(sample.wide == 0)


def test_every_element_is_in_a_bin(sample):
    assert histograms([sample.tensor], [sample.statistics], explorer.Progress())[0].counts.sum() == SIZE


def test_many_tensors_at_once_each_get_their_own_statistics():
    arrays, tensors = small_pairs()
    results = statistics_of_all([b for _, b in tensors], explorer.Progress())
    for (_, b), found in zip(arrays, results, strict=True):
        y = b[np.isfinite(b.astype(np.float64))].astype(np.float64)
        assert (found.finite, found.nan + found.inf) == (y.size, b.size - y.size)
        if y.size:
            assert found[1:5] == pytest.approx([y.min(), y.max(), y.mean(), y.std()], rel=1e-5, abs=0)


def test_one_value_at_the_far_end_of_float32_from_all_the_others():
    values = np.full(1_000_000, 3e38, np.float32)
    values[7] *= -1
    assert statistics(stored(values)).std == pytest.approx(values.astype(np.float64).std(), rel=1e-5)


def statistics_in_json(ckpt, tensor):
    torch.save({"w": tensor}, "in.pt")
    return ckpt("info", "in.pt", "--json", "--stats").json["tensors"][0]["stats"]


def test_statistics_cover_the_finite_elements_and_count_the_rest(ckpt):
    found = statistics_in_json(ckpt, torch.tensor([1, 3, math.nan, math.inf, -math.inf]))
    assert [found[key] for key in ("min", "max", "mean", "std", "nan", "inf")] == [1, 3, 2, 1, 1, 2]


def test_a_tensor_of_nan_has_no_mean_in_strict_json(ckpt):
    found = statistics_in_json(ckpt, torch.tensor([math.nan]))
    assert (found["mean"], found["nan"]) == (None, 1)


def test_an_empty_tensor_has_no_maximum_in_strict_json(ckpt):
    assert statistics_in_json(ckpt, torch.ones(0))["max"] is None


def test_histogram_is_numpys():
    values = np.random.default_rng(0).normal(size=50_000)
    (found,) = histograms([stored(values)], [statistics(stored(values))], explorer.Progress())
    assert found.counts.tolist() == np.histogram(values, len(found.counts))[0].tolist()
