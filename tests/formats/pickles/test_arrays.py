"""NumPy arrays inside pickles."""

import pickle
from pathlib import Path

import joblib
import numpy as np
import paddle
import pytest
import torch

import explorer
from explorer.core.source import Slice
from explorer.formats.pickles.arrays import arrays_to_keep, unlisted_arrays
from tests.formats.makers import (
    Member,
    assert_usable,
    dump,
    export_warnings,
    load_whole,
)


@pytest.mark.parametrize("axes", [(1, 0, 2), (2, 0, 3, 1)])
def test_protocol_5_arrays_with_permuted_axes(axes):
    array = np.random.default_rng(0).random((3, 4, 5, 6)[: len(axes)]).transpose(axes)
    dump({"a": array}, "a.pkl", 5)
    with explorer.open("a.pkl") as checkpoint:
        assert np.array_equal(checkpoint["a"].numpy(), array)
        assert isinstance(checkpoint["a"].storage.source, Slice)


@pytest.mark.parametrize("protocol", [4, 5])
def test_arrays_beside_torch_tensors_stay_arrays(protocol):
    state = np.random.RandomState(0).get_state()
    dump({"w": torch.ones(2), "rng": state}, "a.pkl", protocol)
    export_warnings("a.pkl", "a.pt")
    keys = load_whole("a.pt")["rng"][1]
    assert type(keys) is np.ndarray
    assert np.array_equal(keys, state[1])


def test_a_large_protocol_5_array_stays_writable():
    torch.save({"w": torch.ones(2), "a": np.arange(100_000.0)}, "a.pt", pickle_protocol=5)
    explorer.export("a.pt", "b.pt")
    array = torch.load("b.pt", weights_only=False)["a"]
    assert array.flags.writeable
    assert array[-1] == 99_999
    assert explorer.diff("a.pt", "b.pt").same


def save_arrays(protocol):
    saved = {"a": np.random.rand(30, 40), "b": np.asfortranarray(np.random.rand(30, 40)), "c": np.ones(999)}
    saved["c"].flags.writeable = False
    Path("in.pkl").write_bytes(pickle.dumps(saved, protocol))
    return saved


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_arrays_are_read_at_every_protocol(protocol):
    assert_usable("in.pkl", save_arrays(protocol))


@pytest.mark.parametrize("protocol", range(6))
def test_arrays_of_every_protocol_are_written_for_paddle(protocol):
    saved = save_arrays(protocol)
    explorer.export("in.pkl", "out.pdparams")
    assert all(np.array_equal(value, saved[key]) for key, value in paddle.load("out.pdparams").items())


@pytest.mark.parametrize("protocol", range(2, 6))
def test_arrays_stay_in_the_file(protocol):
    save_arrays(protocol)
    assert all(len(pickle.dumps(tensor)) < 1500 for _, tensor in explorer.open("in.pkl").tensors)


def test_the_arrays_in_a_torch_file_can_be_found():
    torch.save({"w": torch.ones(1), "norm": {"mean": np.ones(2)}, "best": np.float64(1)}, "in.pt")
    found = unlisted_arrays(explorer.open("in.pt").root)
    assert [(path, array.shape) for path, array in found] == [("norm/mean", (2,))]


def test_an_object_expects_its_arrays_back():
    scaler = Member(None)
    scaler.owner = np.ones(2)
    joblib.dump({"weight": np.ones(3), "scaler": scaler}, "in.joblib")
    checkpoint = explorer.open("in.joblib")
    expected = arrays_to_keep(checkpoint.root, beside_torch_tensors=False)
    assert [path for path, array in checkpoint.tensors if array in expected] == ["scaler/(arguments)/0"]
