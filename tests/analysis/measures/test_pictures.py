"""Tensors as matrices, and matrices as thumbnails."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import explorer
from explorer.analysis.measures import colouring
from explorer.analysis.measures.matrices import Difference, Slicing
from explorer.analysis.measures.thumbnails import Thumbnail, picture_of, thumbnail, whole_box
from tests.analysis.arrays import stored


@given(st.lists(st.integers(1, 6), max_size=5).map(tuple), st.randoms())
def test_every_cell_of_a_matrix_is_the_element_that_it_names(shape, rng):
    values = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
    slicing = Slicing.first_of(shape)
    if len(shape) > 2 and rng.random() < 0.6:
        slicing = Slicing(*rng.sample(range(len(shape)), 2), tuple(map(rng.randrange, shape)))
    matrix = slicing.of(stored(values))
    box = tuple(
        slice(start := rng.randrange(length), rng.randint(start + 1, length)) for length in matrix.shape
    )
    cells = [
        [values[matrix.index_of(row, column)] for column in range(box[1].start, box[1].stop)]
        for row in range(box[0].start, box[0].stop)
    ]
    assert matrix.read(box).tolist() == cells


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((), (None, None)), ((5,), (None, 0)), ((5, 1, 1), (0, 2)), ((2, 3, 4), (1, 2)), ((2, 3, 1), (0, 1))],
)
def test_the_first_slice_runs_along_the_last_long_axes(shape, axes):
    slicing = Slicing.first_of(shape)
    assert (slicing.rows, slicing.columns) == axes


@pytest.fixture(scope="module")
def with_outliers():
    values = np.random.default_rng(0).normal(size=(3001, 1777)).astype(np.float32)
    values[5, 1700], values[2999, 3], values[1500, 900] = -500, 400, np.nan
    return stored(values)


@pytest.fixture(scope="module")
def picture(with_outliers):
    return thumbnail(with_outliers, whole_box(with_outliers), (30, 20), explorer.Progress()).values


def test_a_thumbnail_has_the_cells_that_were_asked_for(picture):
    assert picture.shape == (30, 20)


def test_a_thumbnail_keeps_outliers_visible(picture):
    assert (picture[0, -1], picture[-1, 0]) == (-500, 400)


def test_a_thumbnail_shows_nan_in_the_one_cell_that_covers_it(picture):
    assert np.argwhere(np.isnan(picture)).tolist() == [[14, 10]]


def test_a_tensor_with_nan_has_no_difference_from_itself(with_outliers):
    assert not Difference(with_outliers, with_outliers).numpy().any()


def test_a_first_convolution_is_a_sheet_of_colour_tiles():
    kernels = np.random.default_rng(0).normal(size=(4, 3, 5, 5))
    matrix = Slicing.first_of(kernels.shape).of(stored(kernels))
    sheet = picture_of(matrix, whole_box(matrix), (99, 99), explorer.Progress()).values
    assert sheet.shape == (10, 10, 3)
    assert (sheet[5:, :5] == kernels[2].transpose(1, 2, 0)).all()


def test_outliers_do_not_stretch_the_colours(picture):
    assert colouring.colour_range([picture]).high < 6


def test_outliers_are_ringed_with_the_largest_first(picture):
    span = colouring.colour_range([picture])
    assert colouring.ringed_outliers(picture, span).tolist() == [[0, 19], [29, 0]]


def test_the_legend_says_what_the_colours_leave_out(picture):
    assert colouring.coloured([Thumbnail(picture, ())]).legend == (
        "Clipped at the 99th percentile. Rings: outliers, up to -500. Magenta: NaN or Inf."
    )


def test_a_few_changed_elements_among_zeros_get_full_colour():
    difference = np.zeros((100, 100))
    difference[3, 4] = 1e-6
    assert colouring.colour_range([difference]).high == 1e-6


@pytest.mark.parametrize("value", [0, 1, -3, np.nan, 1.7e308, 5e-324])
def test_any_constant_can_be_painted(value):
    values = np.full((8, 8), value, float)
    painted = colouring.paint(values, colouring.colour_range([values]), dark=False)
    assert (painted == painted[0, 0]).all()
