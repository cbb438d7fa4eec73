"""numpy is the oracle: a compiled formula gives the same bits."""

import numpy as np
import pytest

from explorer.core.compiling import evaluating
from explorer.core.dtypes import DTYPES
from explorer.core.rounding import as_float32_for_rounding

HALVES = ["float16", "bfloat16"]


def first(inputs):
    return inputs[0]


def rounded(inputs):
    return as_float32_for_rounding(inputs[0])


def blend(inputs, factor, divisor):
    return (inputs[0].astype(np.float64) * factor + inputs[1]) / divisor


def assert_as_numpy(formula, inputs, constants, name):
    found, expected = np.empty((2, len(inputs[0])), DTYPES[name].numpy())
    with np.errstate(all="ignore"):
        evaluating.compiled(formula, inputs, constants, found)
        evaluating.with_numpy(formula, inputs, constants, expected)
        is_nan = np.isnan(expected)
        assert np.array_equal(np.isnan(found), is_nan)
    assert found[~is_nan].tobytes() == expected[~is_nan].tobytes()


def any_bits(name, count, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(count * DTYPES[name].size), DTYPES[name].numpy())


@pytest.mark.parametrize("wide", ["float32", "float64"])
@pytest.mark.parametrize("name", HALVES)
def test_every_16_bit_value_widens(name, wide):
    assert_as_numpy(first, [np.arange(1 << 16, dtype=np.uint16).view(DTYPES[name].numpy())], (), wide)


@pytest.mark.parametrize("name", HALVES)
def test_float32_narrows_at_and_beside_every_tie_also_subnormals_and_nans(name):
    ties = np.arange(0, 1 << 32, 1 << 12, dtype=np.uint32)
    for bits in (ties, ties + 1, ties - 1):
        assert_as_numpy(first, [bits.view(np.float32)], (), name)


@pytest.mark.parametrize("name", HALVES)
def test_float64_rounds_once(name):
    ties = np.arange(0, 1 << 64, 1 << 44, dtype=np.uint64) | np.uint64(1 << 41)
    for bits in (ties, ties + 1, ties - 1, ties + (3 << 41), ties + (3 << 41) + 1):
        assert_as_numpy(rounded, [bits.view(np.float64)], (), name)


@pytest.mark.parametrize("name", evaluating.FLOATS)
def test_a_product_is_rounded_before_it_is_added(name):
    inputs = [any_bits(name, 5000), any_bits("float64", 5000, seed=1)]
    assert_as_numpy(blend, inputs, (0.3, 7), "float64")
    with np.errstate(all="ignore"):
        cancelling = inputs[0].astype(np.float64) * -0.3
    assert_as_numpy(blend, [inputs[0], cancelling], (0.3, 7), "float64")


def test_arrays_of_any_length_and_alignment_are_filled_and_nothing_beyond_them():
    values = np.arange(70, dtype=np.float32)
    for length in range(67):
        out = np.full(70, -1.0)
        evaluating.compiled(first, [values[3 : 3 + length]], (), out[1 : 1 + length])
        assert out.tolist() == [-1, *range(3, 3 + length), *[-1] * (69 - length)]


def test_the_output_may_be_an_input():
    total = np.arange(37.0)
    evaluating.compiled(blend, [total, np.ones(37)], (2, 1), total)
    assert total.tolist() == list(range(1, 75, 2))


@pytest.mark.parametrize("values", [np.ones(31), np.ones(64)[::2]], ids=["short", "strided"])
def test_an_input_that_the_loop_would_misread_is_refused(values):
    with pytest.raises(AssertionError):
        evaluating.compiled(first, [values], (), np.empty(32))
