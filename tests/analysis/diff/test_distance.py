"""Distances agree with exact arithmetic, wherever the values lie."""

import math
from decimal import Decimal

import numpy as np
import pytest
import torch

import explorer
from explorer.analysis.diff.distance import Tolerance
from explorer.analysis.diff.distances.pairs import distances
from tests.analysis.arrays import DISTRIBUTIONS, SIZE, drawn, exactly, small_pairs, stored
from tests.analysis.diff.comparing import compare, statuses
from tests.support import CORPUS, needs_corpus


@pytest.mark.parametrize("related", [True, False])
@pytest.mark.parametrize(("name", "centre", "spread"), DISTRIBUTIONS)
def test_a_distance_is_that_of_float64(name, centre, spread, related):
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


@pytest.mark.parametrize("tolerance", [Tolerance(), Tolerance(0.05), Tolerance(1e-3, 0.1)])
def test_many_tensors_at_once_each_get_their_own_distance(tolerance):
    arrays, tensors = small_pairs()
    for (a, b), found in zip(arrays, distances(tensors, tolerance, explorer.Progress()), strict=True):
        finite = np.isfinite(b.astype(np.float64))
        x, y = a[finite].astype(np.float64), b[finite].astype(np.float64)
        beyond = np.count_nonzero(np.abs(y - x) > tolerance.atol + tolerance.rtol * np.abs(x))
        assert (found.elements, found.changed) == (a.size, beyond + a.size - x.size)
        if finite.all() and x.any() and y.any():
            norm = np.linalg.norm
            expected = [np.abs(y - x).max(), norm(y - x) / norm(x), x @ y / norm(x) / norm(y)]
            assert [found.max_abs, found.rel_l2, found.cosine] == pytest.approx(expected, rel=1e-5, abs=0)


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


def with_nan_and_inf():
    return torch.tensor([1, 100, math.nan, math.inf])


def test_nan_matches_nan():
    assert compare(
        {"w": with_nan_and_inf(), "loss": math.nan}, {"w": with_nan_and_inf(), "loss": math.nan}
    ).same


@pytest.mark.parametrize(
    ("tolerance", "same"), [({}, False), ({"atol": 0.5}, False), ({"atol": 2}, True), ({"rtol": 0.011}, True)]
)
def test_a_tolerance_is_obeyed(tolerance, same):
    a = with_nan_and_inf()
    assert compare(a, a + torch.tensor([0.01, 1, 0, 0]), **tolerance).same == same


def test_a_new_nan_is_an_infinite_change_that_no_tolerance_covers(ckpt):
    compare(with_nan_and_inf(), torch.tensor([1, math.nan, math.nan, math.inf]))
    (entry,) = ckpt("diff", "a.pt", "b.pt", "--json", "--atol", "1e9", status=1).json["tensors"]
    assert (entry["max_abs"], entry["share_changed"]) == ("inf", 0.25)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (torch.tensor([2**60 + 1]), torch.tensor([2.0**60], dtype=torch.float64)),
        (torch.tensor([2**63], dtype=torch.uint64), torch.tensor([2**63 - 1])),
    ],
)
def test_integers_past_float64_hide_no_change(a, b):
    found = compare({"n": a}, {"n": b})
    assert not found.same
    assert statuses(found) == {"n": "changed"}


@needs_corpus
def test_the_flood_models_differ_in_exactly_two_of_forty(ckpt):
    found = ckpt(
        "diff", CORPUS / "flood/model_epoch015.pt", CORPUS / "flood/model_epoch025.pt", "--json", status=1
    ).json
    assert (len(found["tensors"]), list(statuses(found).values())) == (40, ["changed"] * 2)
