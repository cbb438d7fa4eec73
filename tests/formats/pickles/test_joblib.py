"""What joblib.dump writes."""

from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from joblib import numpy_pickle

import explorer
from explorer.core.source import Slice
from tests.formats.makers import (
    as_lists,
    listed,
    load_with_dill,
    odd_arrays,
)
from tests.support import (
    Small,
    assert_same,
)


def numbers_of(arrays):
    found = {name: array for name, array in arrays.items() if array.dtype.kind in "fi"}
    return as_lists(found) | {"objects/(state)/4/1/inner": [0, 1, 2]}


@pytest.mark.parametrize("compress", [0, "zlib", "gzip"])
@pytest.mark.parametrize("protocol", [2, 4])
def test_joblib_arrays_are_read(compress, protocol):
    joblib.dump(odd_arrays(), "in.joblib", compress=compress, protocol=protocol)
    assert listed("in.joblib") == numbers_of(odd_arrays())


def test_joblib_arrays_from_before_alignment_are_read(monkeypatch):
    monkeypatch.setattr(numpy_pickle.NumpyArrayWrapper.__init__, "__defaults__", (False, None))
    joblib.dump(odd_arrays(), "in.joblib")
    assert listed("in.joblib") == numbers_of(odd_arrays())


def test_joblib_arrays_stay_in_the_file():
    joblib.dump(np.arange(9.0), "in.joblib")
    with explorer.open("in.joblib") as checkpoint:
        assert isinstance(checkpoint.root.storage.source, Slice)


@pytest.fixture
def dumped_weights():
    joblib.dump({"model": (saved := Small().state_dict()), "mean": np.arange(4.0)}, "in.joblib")
    return saved


def test_joblib_gives_clean_weights(dumped_weights, ckpt):
    ckpt("export", "in.joblib", "-o", "out.pt", "--weights-only")
    assert_same(torch.load("out.pt"), dumped_weights)


def test_joblib_is_not_called_dangerous(dumped_weights, ckpt):
    assert "could run" not in ckpt("check", "in.joblib").out


def test_joblib_arrays_that_are_no_tensors_are_written_back():
    joblib.dump({"w": torch.ones(1), **odd_arrays()}, "in.joblib")
    explorer.export("in.joblib", "out.pt")
    for name in ("text", "fields", "dates"):
        assert np.array_equal(load_with_dill("out.pt")[name], odd_arrays()[name])


def test_equal_arrays_with_fields_compare_as_the_same():
    for name in ("a.joblib", "b.joblib"):
        joblib.dump(odd_arrays(), name)
    assert explorer.diff("a.joblib", "b.joblib").same


def test_edits_are_not_saved_as_joblib(ckpt):
    joblib.dump({"epoch": 1, "a": np.ones(2)}, "in.joblib")
    assert "Export it" in ckpt("edit", "in.joblib", "-o", "x.joblib", "--set", "epoch=2", status=2).err


@pytest.mark.parametrize(("method", "title"), [("bz2", "bzip2"), ("xz", "xz"), ("lzma", "lzma")])
def test_other_compression_is_named(method, title):
    joblib.dump(np.ones(2), "in.joblib", compress=method)
    with pytest.raises(explorer.Unreadable, match=f"is compressed with {title}"):
        explorer.open("in.joblib")


def test_a_cut_joblib_array_is_called_cut():
    joblib.dump(np.ones(999), "in.joblib")
    Path("in.joblib").write_bytes(Path("in.joblib").read_bytes()[:-99])
    with pytest.raises(explorer.Unreadable, match="cut short"):
        explorer.open("in.joblib")
