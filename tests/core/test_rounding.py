import numpy as np
import pytest

from explorer.core.dtypes import DTYPES
from explorer.core.rounding import are_finite, round_if_in_range, round_once, rounded_as_torch


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
@pytest.mark.parametrize("first_bits", [0x0000_0000, 0x3300_0000, 0x3F80_0000, 0x7FFF_8000], ids=hex)
def test_the_kernel_rounds_as_numpy_does_also_subnormals_ties_and_nans(name, first_bits):
    values = (np.arange(0, 1 << 22, 1 << 11, dtype=np.uint32) + np.uint32(first_bits)).view(np.float32)
    rounded, _ = rounded_as_torch(values, DTYPES[name], "weight")
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(rounded.astype(np.float32), values.astype(rounded.dtype).astype("f4"))


def finite_values(dtype):
    """Those that are not negative, in their order."""
    with np.errstate(invalid="ignore"):
        values = np.arange(1 << 8 * dtype.itemsize - 1, dtype=f"u{dtype.itemsize}").view(dtype).astype("f8")
    return values[np.isfinite(values)]


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_a_float64_at_any_distance_from_any_tie_goes_to_the_nearer_side(name):
    grid = finite_values(DTYPES[name].numpy())
    below, above = grid[:-1], grid[1:]
    ties, even = (below + above) / 2, np.where(np.arange(len(below)) % 2, above, below)
    cases = [(ties, even), (np.nextafter(ties, 0), below), (np.nextafter(ties, np.inf), above)]
    for power in range(2, 41):
        distance = (above - below) / 2**power
        cases += [(ties - distance, below), (ties + distance, above)]
    out = np.empty(len(ties), DTYPES[name].numpy())
    for values, nearest in cases:
        for sign in (1, -1):
            round_once(sign * values, out, "weight")
            assert np.array_equal(out.astype("f8"), sign * nearest)


def test_a_value_that_float32_holds_as_a_subnormal_is_rounded_once():
    tie, out = 32.5 * 2.0**-133, np.empty(2, DTYPES["bfloat16"].numpy())
    round_once(np.array([tie + 2.0**-160, tie - 2.0**-160]), out, "weight")
    assert out.astype("f8").tolist() == [33 * 2.0**-133, 32 * 2.0**-133]


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_infinity_and_nan_is_found_among_values_of_either_sign(name):
    every = np.arange(1 << 16, dtype=np.uint16).view(DTYPES[name].numpy())
    with np.errstate(invalid="ignore"):
        is_finite = np.isfinite(every)
    finite = every[is_finite]
    for others in (finite, finite[:100], finite[-100:], finite[:0]):
        assert are_finite(others)
        assert not any(are_finite(np.append(others, value)) for value in every[~is_finite])


@pytest.mark.parametrize("name", ["float32", "float16", "bfloat16"])
def test_only_what_is_finite_when_rounded_is_in_range(name):
    out = np.empty(1, DTYPES[name].numpy())
    nans = np.array([0x7FF8 << 48, (1 << 63) - 1, (1 << 64) - 1], np.uint64).view(np.float64)
    with np.errstate(all="ignore"):
        for value in (*nans, np.inf, -np.inf, 1e39, -1e39, 1e308):
            assert not round_if_in_range(np.array([value]), out)
        for value in (0.0, 1e-300, -1e-60, 5e-324):
            assert round_if_in_range(np.array([value]), out)
            assert out[0] == 0
