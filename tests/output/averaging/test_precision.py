"""An average is a float64 computation, rounded once. The oracle rounds exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
import torch

import explorer

FLOATS = (torch.float32, torch.float16, torch.bfloat16)


@pytest.fixture(autouse=True, params=["numpy", "compiled"])
def small_jobs_run_on(request, monkeypatch):
    if request.param == "compiled":
        monkeypatch.setattr("explorer.output.stages.prepare.average.compiler._LEAST_VALUES", 0)


def rounded_once(value, dtype):
    """The nearest value of `dtype` to a float or a fraction. Python rounds a tie to the even one."""
    info = torch.finfo(dtype)
    exponent = math.frexp(max(abs(value), info.smallest_normal))[1] - 1
    spacing = Fraction(info.eps) * Fraction(2) ** exponent
    return float(round(Fraction(value) / spacing) * spacing)


def averaged(tensors, **options):
    names = [f"{number}.pth" for number in range(len(tensors))]
    for name, tensor in zip(names, tensors, strict=True):
        torch.save({"weight": tensor}, name)
    explorer.average(names, "out.pth", force=True, **options)
    return torch.load("out.pth")["weight"]


def nearby_saves(random, count, dtype):
    """From subnormal to large, and a few steps of the type apart, so that many means are ties."""
    start = random.standard_normal(150) * 2.0 ** random.integers(-22, 8, 150)
    steps = random.integers(-3, 4, (count, 150)) * torch.finfo(dtype).eps
    return list(torch.from_numpy(start * (1 + steps)).to(dtype))


@pytest.mark.parametrize("cast", [None, *FLOATS])
@pytest.mark.parametrize("stored", FLOATS)
def test_an_average_is_a_float64_computation_rounded_once(stored, cast):
    random = np.random.default_rng(0)
    for count in (2, 3, 6):
        saves = nearby_saves(random, count, stored)
        columns = list(zip(*(save.tolist() for save in saves), strict=True))
        dtype, weights = cast or stored, [3.0, *random.uniform(-0.4, 1, count - 1).tolist()]
        exact = [sum(map(Fraction, column)) / count for column in columns]
        weighted = sum(save.double() * weight for save, weight in zip(saves, weights, strict=True))
        for given, means in ((None, exact), (weights, (weighted / math.fsum(weights)).tolist())):
            found = averaged(saves, weights=given, dtype=cast and str(cast))
            assert found.dtype == dtype
            assert found.tolist() == [rounded_once(mean, dtype) for mean in means]


@pytest.mark.parametrize("weights", [[0.3, 0.7], [0.2, 0.3, 0.5], [0.1, 0, 1, -0.3]], ids=str)
@pytest.mark.parametrize("dtype", FLOATS)
def test_decimal_weights_round_as_float64_does_though_many_means_are_nearly_ties(dtype, weights):
    saves = nearby_saves(np.random.default_rng(3), len(weights), dtype)
    means = sum(save.double() * weight for save, weight in zip(saves, weights, strict=True))
    expected = [rounded_once(mean, dtype) for mean in (means / math.fsum(weights)).tolist()]
    assert averaged(saves, weights=weights).tolist() == expected


@pytest.mark.parametrize("weights", ["0,1", "1,0"])
def test_a_nan_is_refused_even_where_its_weight_is_0(weights):
    saves = [torch.tensor([1.0, math.nan if weight == "0" else 2] * 16) for weight in weights.split(",")]
    with pytest.raises(explorer.Refused, match="holds NaN in weight"):
        averaged(saves, weights=weights)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_mean_just_beside_a_tie_is_not_rounded_twice(dtype):
    eps = torch.finfo(dtype).eps
    ties = torch.tensor([1 + eps / 2, 1 + 3 * eps / 2, -1 - eps / 2])
    beside = torch.nextafter(ties, torch.tensor([2.0, 0.0, -2.0]))
    assert averaged([ties, ties, beside], dtype=str(dtype)).tolist() == [1 + eps, 1 + eps, -1 - eps]


@pytest.mark.parametrize("weights", [[-1, 1, 1], *([1] * count for count in (3, 4, 6, 7, 16, 17))], ids=str)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_value_far_smaller_than_the_others_still_breaks_a_tie(dtype, weights):
    random, shape = np.random.default_rng(2), (len(weights), 600)
    saves = 2048 * (1 + random.integers(0, 8, shape) * torch.finfo(dtype).eps)
    saves[-1] = random.choice([-1.5, 1], 600) * 2.0 ** random.integers(-24, 12, 600)
    saves = torch.from_numpy(saves).to(dtype)
    exact = [
        sum(map(Fraction, column)) / sum(weights) for column in (saves.T * torch.tensor(weights)).tolist()
    ]
    found = averaged([save.clone() for save in saves], weights=weights)
    assert found.tolist() == [rounded_once(mean, dtype) for mean in exact]


def test_equal_weights_of_any_size_leave_a_tie_a_tie():
    saves = nearby_saves(np.random.default_rng(1), 6, torch.bfloat16)
    assert torch.equal(averaged(saves, weights=[0.1] * 6), averaged(saves))


@pytest.mark.parametrize("turned", [False, True])
def test_a_tensor_of_many_blocks_is_averaged_in_order(turned):
    a, b = torch.randn(2, 2100, 2100 if turned else 700).unbind()
    assert torch.equal(averaged([a.clone(), b.t().contiguous().t() if turned else b.clone()]), (a + b) / 2)


@pytest.mark.parametrize(
    "tensor",
    [
        torch.tensor(1.5),
        torch.zeros(0, 3),
        torch.tensor([0.1, 1e300] * 20, dtype=torch.float64),
        torch.tensor([1 + 2j, -3j] * 20),
        torch.tensor([0.5, -3.0] * 20).to(torch.float8_e4m3fn),
    ],
    ids=["0-d", "empty", "float64", "complex", "float8"],
)
def test_every_kind_of_tensor_keeps_its_dtype_and_shape(tensor):
    wide = tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)
    found = averaged([torch.zeros_like(tensor), tensor])
    assert found.dtype == tensor.dtype
    assert torch.equal(found.to(wide.dtype), wide / 2)


def test_mixed_dtypes_give_one_that_holds_both():
    found = averaged([torch.ones(40).half(), torch.full([40], 2.0**20).bfloat16()])
    assert found.tolist() == [2.0**19 + 0.5] * 40


def test_a_result_that_its_dtype_cannot_hold_is_refused():
    with pytest.raises(explorer.Refused, match="weight holds 120000, which is too large for float16"):
        averaged([torch.full([32], 6e4).half(), torch.zeros(32).half()], weights="2,-1")


@pytest.mark.parametrize("dtype", [*FLOATS, torch.float64])
def test_many_sources_are_added_in_their_order(dtype):
    random = np.random.default_rng(4)
    saves, weights = nearby_saves(random, 20, dtype), (random.integers(1, 9, 20) / 10).tolist()
    means = sum(save.double() * weight for save, weight in zip(saves, weights, strict=True))
    expected = [rounded_once(mean, dtype) for mean in (means / math.fsum(weights)).tolist()]
    assert averaged(saves, weights=weights).tolist() == expected


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("place", [0, 39])
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_one_value_that_is_not_finite_is_refused_by_its_source(dtype, place, value):
    saves = [torch.ones(40, dtype=dtype) for _ in range(8)]
    saves[1][place] = value
    with pytest.raises(explorer.Refused, match=f"1.pth holds {'NaN' if math.isnan(value) else value} in"):
        averaged(saves)


def test_a_value_that_a_cast_cannot_hold_is_named_with_all_its_digits():
    with pytest.raises(explorer.Refused, match="weight holds 70001, which is too large for float16"):
        averaged([torch.full([32], 70000.0), torch.full([32], 70002.0)], dtype="float16")


@pytest.mark.parametrize(("stored", "tiny"), [(torch.float32, 1e-9), (torch.float64, 1e-60)])
def test_values_that_a_cast_turns_into_0_are_counted(stored, tiny):
    torch.save({"weight": torch.tensor([tiny] * 3 + [0] * 5 + [1] * 32, dtype=stored)}, "a.pth")
    report = explorer.average(["a.pth", "a.pth"], "out.pth", dtype="float16")
    assert "now 0: 3 values, in weight (3 of 40)" in " ".join(report.plan.warnings)
